import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from disco_dist import predict, tune
from disco_dist.api import build_tree, open_tree
from disco_dist.clustering import prediction
from disco_dist.clustering.kmeans import fit_kmeans
from disco_dist.clustering.prediction import assign_noise
from disco_dist.report.profiles import describe_clusters
from disco_dist.result import open_result
from disco_dist.tuning import outcome
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.clustering import METRICS, clumps
from tests.support.processes import write_yaml
from tests.support.scoring import invoke

QUICK = {"algorithms": "hdbscan", "min_cluster_size": 20}


@pytest.mark.parametrize(("metric", "dimensions"), [*((metric, 2) for metric in METRICS), ("euclidean", 16)])
def test_labels_and_strengths_follow_the_definition(metric, dimensions, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "SPAN_ROWS", 64)
    points, _ = clumps(600, dimensions, metric=metric)
    tuning = tune(points[:400], metric=metric, model=tmp_path / "best.zarr", **QUICK)
    core, minimax = oracle.connectivity(points[:400], 5, metric)
    joining = pd.Series(np.sort(minimax)[:, 1]).groupby(tuning.labels)
    apart = oracle.distances(points, metric)[400:, :400]
    expected, core = tuning.labels[apart.argmin(axis=1)], np.sort(apart)[:, 3]
    middle, high = (joining.quantile(share, interpolation="lower") for share in (0.5, 0.9))
    expected[core > np.minimum(high + 3 * (high - middle), joining.max())[expected]] = -1
    labels, strengths = predict(tmp_path / "best.zarr", points[400:], block_size=90)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_allclose(strengths, np.minimum(1, joining.mean()[expected] / core) * (expected >= 0), atol=1e-7)
    np.testing.assert_array_equal(tuning.predict(points[:400]), tuning.labels)


@pytest.mark.parametrize(("dimensions", "dtype"), [(2, "f8"), (5, "f4"), (20, "f4")])
def test_held_out_rows_get_their_clusters(dimensions, dtype):
    points, truth = blobs(6000, dimensions, clusters=6)
    tuning = tune(points[:4000].astype(dtype))
    assert adjusted_rand_score(truth[4000:], tuning.predict(points[4000:])) > 0.95
    np.testing.assert_array_equal(tuning.predict(points[:4000].astype(dtype)), tuning.labels)
    assert tuning.predict(np.full((2, dimensions), [[1e9], [1e200]])).tolist() == [-1, -1]


def test_the_command_needs_only_the_store_and_finds_columns_by_name(tmp_path, client):
    frame = pd.DataFrame(clumps(600, 3)[0] * [1, 60, 1000], columns=["x", "minutes", "miles"])
    frame.loc[[3, 450], "x"] = np.nan
    tuning = tune(frame[:400], standardize=True, pca=2, nan_policy="omit", model=tmp_path / "first.zarr", **QUICK)
    store = shutil.move(tmp_path / "first.zarr", tmp_path / "moved.zarr")
    frame.assign(other=1.5).iloc[:, ::-1].to_csv(new := tmp_path / "new.csv", index=False)
    printed = invoke("predict", store, new, "--out", tmp_path / "labels.parquet").stdout
    written = pd.read_parquet(tmp_path / "labels.parquet")
    assert list(written) == ["row", "label", "strength"]
    assert f"600 rows, {sum(written['label'] == -1)} of them" in printed
    np.testing.assert_array_equal(written["label"][:400], tuning.labels)
    assert (written["label"][450], np.isnan(written["strength"][450])) == (-2, True)
    np.testing.assert_array_equal(predict(store, new, client=client, block_size=100).labels, written["label"])
    np.testing.assert_array_equal(tuning.predict(frame.to_numpy()), written["label"])
    assert "exists" in invoke("predict", store, new, "--out", tmp_path / "labels.parquet", status=2).stderr


def test_large_points_stay_in_scratch_for_as_long_as_the_tuning_lives(tmp_path, client, monkeypatch):
    monkeypatch.setattr(outcome, "MOST_VALUES_COPIED", 10)
    points, _ = clumps()
    tuning = tune(points, client=client, block_size=150, scratch=tmp_path, **QUICK)
    np.testing.assert_array_equal(tuning.predict(points, client=client), tuning.labels)
    tuning._tree.close()
    assert list(tmp_path.iterdir()) == []


def test_noise_goes_to_the_nearest_cluster_under_the_users_names(client):
    points, truth = clumps()
    names = np.array(["a", "b", "c", "d", "none"])[truth]
    clustered = np.flatnonzero(truth >= 0)
    nearest = clustered[oracle.distances(points)[:, clustered].argmin(axis=1)]
    with build_tree(points, block_size=150, client=client) as tree:
        np.testing.assert_array_equal(assign_noise(tree, names, noise_label="none"), names[nearest])
        np.testing.assert_array_equal(assign_noise(tree, np.full(400, -1)), -1)
    tuning = tune(points, **QUICK)
    assigned = assign_noise(build_tree(points), tuning.labels)
    np.testing.assert_array_equal(tuning.predict(points, allow_noise=False), assigned)


@pytest.mark.parametrize("kind", ["one stray", "heavy tail", "heaps"])
def test_a_new_group_is_noise_however_far_some_members_stray(kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, 2)) + np.tile([[0, 0], [500, 0]], (2000, 1))
    points = (points / 4).round() * 4 if kind == "heaps" else points
    strays = 120 if kind == "heavy tail" else 2
    points[:strays:2] = np.column_stack([np.zeros(strays // 2), 40 + 20 * np.arange(strays // 2)])
    tuning = tune(points[:3000], algorithms="kmeans", kmeans_clusters=2)
    assert set(tuning.predict(rng.normal([-15, 0], 0.3, (500, 2)))) == {-1}
    assert np.mean(tuning.predict(points[3000:]) >= 0) > 0.97


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_only_the_model_holds_the_points(tmp_path, form):
    points = clumps(200, 6)[0]
    tuning = tune(form(points), out=tmp_path / "out.zarr", model=tmp_path / "model.zarr", **QUICK)
    shared, private = ({path.name for path in (tmp_path / name).iterdir()} for name in ("out.zarr", "model.zarr"))
    assert private - shared == ({"model", "model_points"} if form is np.asarray else {"model"})
    assert open_result(tmp_path / "out.zarr").tuning == open_result(tmp_path / "model.zarr").tuning == tuning.summary
    np.testing.assert_array_equal(predict(tmp_path / "model.zarr", form(points)).labels, tuning.labels)
    with pytest.raises(ValueError, match=r"without the points.*--model"):
        predict(tmp_path / "out.zarr", points)
    for model in ("out.zarr", "out.zarr/model"):
        with pytest.raises(ValueError, match="a place of its own"):
            tune(points, out=tmp_path / "out.zarr", model=tmp_path / model)
    tune(form(points), out=tmp_path / "model.zarr", **QUICK)
    assert {path.name for path in (tmp_path / "model.zarr").iterdir()} == shared


def test_a_job_stores_a_model_only_where_it_is_told_to(tmp_path):
    np.save(tmp_path / "points.npy", clumps(200, 6)[0])
    found = {"tune": QUICK | {"model": "model.zarr"}}
    invoke("run", write_yaml(tmp_path / "a.yaml", points="points.npy", labellings={"found": found}, out="a"))
    assert not list((tmp_path / "a" / "scores").rglob("model*"))
    kept = {"predict": "model.zarr"}
    invoke("run", write_yaml(tmp_path / "b.yaml", points="points.npy", labellings={"kept": kept}, out="b"))
    assert open_result(tmp_path / "b/scores/kept.zarr").score == open_result(tmp_path / "a/scores/found.zarr").score
    both = write_yaml(tmp_path / "c.yaml", points="points.npy", labellings={"found": found, "kept": kept}, out="c")
    assert "replaces the store that it predicts from" in invoke("run", both, "--check", status=2).stderr


@pytest.mark.parametrize(
    "form", [np.asarray, lambda times: pd.DataFrame(times, columns=["time"])], ids=["array", "table"]
)
def test_large_whole_numbers_are_shifted_as_the_tuned_ones_were(tmp_path, form):
    bursts = np.repeat([0, 10**7, 3 * 10**7, 7 * 10**7], 250)
    times = (1_700_000_000_000_000_001 + bursts + np.random.default_rng(0).integers(0, 10**5, 1000))[:, None]
    tree = build_tree(form(times), store=tmp_path / "tree.zarr")
    tuning = tune(
        open_tree(tmp_path / "tree.zarr"), model=tmp_path / "model.zarr", algorithms="kmeans", kmeans_clusters=4
    )
    expected = np.repeat([2, 3], 250)
    np.testing.assert_array_equal(tuning.predict(form(times[500:])), expected)
    np.testing.assert_array_equal(predict(tmp_path / "model.zarr", form(times[500:] + 1)).labels, expected)
    np.testing.assert_array_equal(tuning.predict(form(times[500:].astype(float))), expected)
    middles = times.reshape(4, 250).astype(float).mean(axis=1)
    np.testing.assert_allclose(fit_kmeans(tree, 4).centres[:, 0], middles, rtol=0, atol=2000)
    np.testing.assert_allclose(describe_clusters(tuning.result, form(times)).iloc[:4, 0], middles, rtol=0, atol=20_000)


def test_columns_keep_the_tuned_order():
    points, _ = clumps(200, 3)
    tuning = tune(points, columns=[2, 0, 1], **QUICK)
    np.testing.assert_array_equal(tuning.predict(points), tuning.labels)
    tuning = tune(frame := pd.DataFrame(points, columns=list("abc")), **QUICK)
    np.testing.assert_array_equal(tuning.predict(frame, columns=list("cab")), tuning.labels)


def test_refusals(tmp_path):
    points, truth = clumps(100)
    tuning = tune(pd.DataFrame(points, columns=["x", "y"]), **QUICK)
    for new, message in [
        (pd.DataFrame(points, columns=["x", "z"]), "'y'"),
        (np.ones((4, 3)), "3 columns, but the clustered points had 2"),
        ([[0, 0], [np.nan, 0]], "NaN or inf in row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            tuning.predict(new)
    with pytest.raises(TypeError, match="'metric'"):
        tuning.predict(points, metric="cosine")
    build_tree(points).score(truth, out=tmp_path / "plain.zarr")
    with pytest.raises(ValueError, match="not from tune"):
        predict(tmp_path / "plain.zarr", points)
