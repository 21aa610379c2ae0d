"""The smoothed space, against the same steps in scikit-learn."""

import json
import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn import cluster
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.preprocessing import StandardScaler, normalize

from disco_dist import DiscoClustering, assign_noise, build_tree, compare, open_tree, predict, tune
from disco_dist.building import smoothing_stage
from disco_dist.errors import StoreError
from tests import oracle
from tests.support.scoring import invoke


def topics(count, width=60, n_topics=6, spread=0.62, seed=0):
    """Clusters that overlap too much for gaps, as those of embeddings do."""
    centres = np.random.default_rng(0).normal(size=(n_topics, width)) * spread
    rng = np.random.default_rng(seed + 1)
    truth = rng.integers(0, n_topics, count)
    return (centres[truth] + rng.normal(size=(count, width))) * np.linspace(1.3, 0.7, width), truth


def smoothed(points, metric):
    count = min(30, int(len(points) ** 0.5))
    graph = kneighbors_graph(points, count, metric=metric, include_self=True) / count
    values = PCA(min(48, points.shape[1])).fit_transform(normalize(points) if metric == "cosine" else points)
    for _ in range(4):
        values = graph @ values
    return normalize(values) if metric == "cosine" else values


POINTS, TRUTH = topics(700)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("width", "block_size"), [(60, None), (60, 200), (5, 300)])
def test_scores_are_the_oracles_on_the_smoothed_points(metric, width, block_size):
    result = build_tree(POINTS[:, :width], metric=metric, smooth=True, block_size=block_size).score(TRUTH)
    expected = smoothed(POINTS[:, :width], metric)
    # A rotation keeps Euclidean distances, which are those of the smoothed space under any metric.
    np.testing.assert_allclose(result.samples, oracle.samples(expected, TRUTH), atol=1e-7)
    np.testing.assert_allclose(result.part("core_distance"), oracle.connectivity(expected)[0], rtol=1e-6)
    assert result.summary["smooth"]


@pytest.mark.usefixtures("tiny_pieces")
def test_sparse_rows_with_omitted_ones_on_workers_and_from_a_store(client, tmp_path):
    points = np.where(abs(POINTS) > 1, POINTS, 0)
    points[::50] = 0
    options = {"metric": "cosine", "smooth": True, "nan_policy": "omit", "store": tmp_path / "tree.zarr"}
    build_tree(scipy.sparse.csr_array(points), block_size=250, client=client, **options)
    scores, is_kept = open_tree(options["store"]).score(TRUTH).samples, points.any(axis=1)
    np.testing.assert_allclose(
        scores[is_kept], oracle.samples(smoothed(points[is_kept], "cosine"), TRUTH[is_kept]), atol=1e-7
    )
    assert np.isnan(scores[~is_kept]).all()


def test_it_follows_standardize_and_serves_the_classic_indices():
    from sklearn.metrics import silhouette_score

    table = compare(POINTS * np.arange(1, 61), {"truth": TRUTH}, "silhouette", standardize=True, smooth=True)
    expected = silhouette_score(smoothed(StandardScaler().fit_transform(POINTS), "euclidean"), TRUTH)
    assert table.loc["truth", "silhouette"] == pytest.approx(expected, abs=1e-7)


def test_a_store_is_reused_only_for_the_same_space_and_a_failed_run_resumes(tmp_path, monkeypatch, written):
    options, step = {"store": tmp_path / "tree.zarr", "block_size": 300}, smoothing_stage._step

    def fail_in_the_third(blocks, kept, number, block):
        if number == 3:
            raise KeyboardInterrupt
        step(blocks, kept, number, block)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(smoothing_stage, "_step", fail_in_the_third)
        build_tree(POINTS, smooth=True, **options)
    written.clear()
    scores = build_tree(POINTS, smooth=True, **options).score(TRUTH).samples
    np.testing.assert_allclose(scores, oracle.samples(smoothed(POINTS, "euclidean"), TRUTH), atol=1e-7)
    assert {name.split("/")[1] for name in written if "step-" in name} == {"step-3", "step-4"}
    written.clear()
    assert build_tree(POINTS, smooth=True, overwrite=True, **options).settings.smooth
    assert written == []
    with pytest.raises(StoreError, match="smooth=True"):
        build_tree(POINTS, **options)


@pytest.mark.parametrize("points", [np.ones((50, 70)), np.eye(6, 100), POINTS[:40] * 1e200, POINTS[:300].repeat(3, 0)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_degenerate_points_get_finite_scores_and_a_map(points, form):
    result = build_tree(form(points), smooth=True).score(np.arange(len(points)) % 2)
    assert np.isfinite(result.samples).all()
    assert np.isfinite(result.projection[:]).all()


@pytest.mark.parametrize("metric", ["hamming", "haversine"])
def test_metrics_without_means_refuse_it(metric):
    with pytest.raises(ValueError, match="smooth"):
        build_tree(POINTS[:, :2] / 10, metric=metric, smooth=True)


def test_the_map_shows_many_clusters_apart():
    points, truth = topics(3000, n_topics=30, spread=0.9)
    places = build_tree(points, smooth=True).score(truth).projection[:]
    nearest = NearestNeighbors(n_neighbors=5).fit(places).kneighbors()[1]
    assert np.mean(truth[nearest] == truth[:, None]) > 0.9


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_tune_turns_to_it_and_its_model_labels_new_points(form, tmp_path, caplog):
    caplog.set_level("INFO", "disco_dist")
    (points, truth), (new, new_truth) = topics(1500, spread=0.5), topics(300, spread=0.5, seed=1)
    tuning = tune(form(points), metric="cosine", model=tmp_path / "model.zarr", block_size=600)
    assert "smoothing the points" in caplog.text
    assert (tuning.summary["smooth"], tuning.has_structure) == (True, True)
    assert adjusted_rand_score(truth, tuning.labels) > 0.85
    np.testing.assert_array_equal(tuning.predict(points), tuning.labels)
    np.testing.assert_array_equal(labels := predict(tmp_path / "model.zarr", new).labels, tuning.predict(new))
    assert adjusted_rand_score(new_truth, labels) > 0.8


def test_tune_keeps_to_what_it_is_told_and_to_points_that_have_gaps(tmp_path):
    np.save(path := tmp_path / "points.npy", topics(600, spread=0.5)[0])
    for flag, expected in (("--smooth", True), ("--no-smooth", False)):
        assert json.loads(invoke("tune", path, flag, "--algorithms", "hdbscan", "--json").stdout)["smooth"] is expected
    assert not tune(topics(600, spread=5)[0], algorithms="hdbscan").summary["smooth"]


def test_the_nearest_call_runs_and_the_estimator_pickles():
    tuning = tune(POINTS, metric="cosine", smooth=True, algorithms="hdbscan")
    names = {"X": POINTS, "PCA": PCA, "normalize": normalize, "kneighbors_graph": kneighbors_graph, **vars(cluster)}
    assert adjusted_rand_score(eval(tuning.sklearn_call, names), tuning.labels) > 0.98
    model = pickle.loads(pickle.dumps(DiscoClustering(smooth=True, algorithms="kmeans").fit(POINTS)))
    np.testing.assert_array_equal(model.predict(POINTS), model.labels_)
    labels = np.where(np.arange(700) % 9, TRUTH, -1)
    assert np.mean(assign_noise(build_tree(POINTS, smooth=True), labels) == TRUTH) > 0.98


@pytest.mark.parametrize(("power", "width", "offset"), [(0.5, 64, 0), (1, 30, 0), (1, 6, 0), (0.9, 200, 0.1)])
def test_the_ends_of_one_elongated_cloud_are_no_structure(power, width, offset):
    points = np.random.default_rng(0).normal(size=(700, width)) * np.arange(1, width + 1) ** -float(power) + offset
    for smooth in (False, True):
        assert not tune(points, metric="cosine", smooth=smooth, algorithms=["kmeans", "density_peaks"]).has_structure


@pytest.mark.parametrize("offset", [0, 1])
def test_two_real_topics_are_structure(offset):
    points, truth = topics(1000, n_topics=2, spread=0.5)
    tuning = tune(points + offset, metric="cosine", smooth=True, algorithms=["kmeans", "density_peaks"])
    assert tuning.has_structure
    assert adjusted_rand_score(truth, tuning.labels) > 0.9
