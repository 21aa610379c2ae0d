import json

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import zarr
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import disco_dist
from benchmarks import sweep as sweep_benchmark
from benchmarks import tuning as tuning_benchmark
from disco_dist import tune
from disco_dist.api import build_tree, open_tree
from disco_dist.cli.main import main
from disco_dist.result import open_result
from tests import oracle
from tests.support.clustering import METRICS, clumps, touching_squares

FEW = {"eps": [0.03, 0.06], "min_cluster_size": 10, "k_range": (4, 8), "steepness": 2, "kmeans_clusters": [2, 4]}
FEW |= {"peak_k": [7, 20], "prominence": [1, 4]}


def test_every_row_can_be_reproduced_and_has_the_true_score():
    points, _ = clumps(150)
    tree = build_tree(points)
    tuning = tune(tree, **FEW)
    table = tuning.candidates
    assert set(table["algorithm"]) == {"dbscan", "hdbscan", "mdcut", "kmeans", "density_peaks"}
    assert table["rank"].tolist() == list(range(1, len(table) + 1))
    assert table["support"].is_monotonic_decreasing
    assert table["sse"].notna().equals(table["algorithm"] == "kmeans")
    made = {}
    for row in table.itertuples():
        labels = made[row.rank] = getattr(disco_dist, row.algorithm)(tree, **json.loads(row.parameters))
        assert row.disco == pytest.approx(oracle.samples(points, labels).mean())
        assert (row.n_clusters, row.noise_share) == (labels.max() + 1, np.mean(labels == -1))
        np.testing.assert_array_equal(labels, made[row.same_as])
        alike = [rank for rank in table["similar_to"].unique() if rank <= row.rank]
        assert row.similar_to == next(rank for rank in alike if adjusted_rand_score(made[rank], labels) >= 0.9)
    np.testing.assert_array_equal(tuning.labels, made[1])
    assert tuning.score == table["disco"][0]


@pytest.mark.parametrize(
    ("dimensions", "options"), [(2, {}), (2, {"on_workers": True}), (16, {}), (16, {"method": "approximate"})]
)
def test_several_min_points_equal_separate_runs(dimensions, options, client, tmp_path):
    points, _ = clumps(120, dimensions)
    options = {"client": client} if "on_workers" in options else options
    grids = {"algorithms": ["dbscan", "hdbscan", "kmeans"], "kmeans_clusters": 4, "block_size": 30}
    tuning = tune(points, [1, 4, 12], **grids, **options)
    for min_points, rows in tuning.candidates.groupby("min_points"):
        alone = tune(points, min_points, **grids).candidates
        assert sorted(rows["parameters"]) == sorted(alone["parameters"])
        np.testing.assert_allclose(np.sort(rows["disco"]), np.sort(alone["disco"]), atol=1e-12)
    assert tuning.result.settings["min_points"] == tuning.min_points == tuning.candidates["min_points"][0]
    np.testing.assert_allclose(tuning.result.samples, oracle.samples(points, tuning.labels, tuning.min_points))
    disco_dist.write_report(tuning.result, tmp_path / "page.html")


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_with_omitted_rows(metric):
    points, truth = clumps(metric=metric)
    points[::50] = np.nan
    tuning = tune(points, metric=metric, nan_policy="omit", block_size=150)
    np.testing.assert_array_equal(tuning.labels == -2, np.isnan(points[:, 0]))
    clustered = (truth >= 0) & (tuning.labels != -2)
    assert adjusted_rand_score(truth[clustered], tuning.labels[clustered]) > 0.95


@pytest.mark.parametrize(
    ("algorithm", "metric"),
    [
        *(("dbscan", metric) for metric in METRICS),
        ("hdbscan", "geographic"),
        ("mdcut", "euclidean"),
        ("kmeans", "cosine"),
    ],
)
def test_the_sklearn_call_gives_nearly_the_winner(algorithm, metric):
    points, _ = clumps(metric=metric)
    # Above two points heights tie, and scikit-learn's HDBSCAN then differs from itself on shuffled rows.
    options = {"mdcut": {"k_range": (6, 12), "steepness": 50}, "hdbscan": {"min_points": 2}}.get(algorithm, {})
    tuning = tune(points, algorithms=algorithm, metric=metric, **options)
    names = vars(sklearn.cluster) | {"X": points, "np": np, "normalize": normalize}
    assert adjusted_rand_score(tuning.labels, eval(tuning.sklearn_call, names)) > 0.95


def test_several_mdcut_levels_borrow_the_call_of_the_most_similar_candidate():
    points, _ = touching_squares(1500)
    tuning = tune(points, algorithms=["mdcut", "dbscan"], eps=[1e-6, 0.25, 99], min_clusters=3, max_noise=0.1)
    assert (tuning.algorithm, tuning.parameters["n_levels"] > 1) == ("mdcut", True)
    assert tuning.sklearn_call == "DBSCAN(eps=0.25, min_samples=5).fit_predict(X)"


@pytest.mark.parametrize(
    "limits", [{"max_clusters": 2}, {"min_clusters": 25, "max_clusters": 26}, {"max_noise": 0, "min_clusters": 10}]
)
def test_limits_bind_the_winner_and_keep_the_rest_in_the_table(limits):
    table = tune(clumps()[0], **limits).candidates
    within = table["n_clusters"].between(limits.get("min_clusters", 0), limits.get("max_clusters", 400))
    assert table["eligible"].equals(within & (table["noise_share"] <= limits.get("max_noise", 1)))
    assert table["eligible"].is_monotonic_decreasing
    assert table["support"][0] == table["support"][table["eligible"]].max() < table["support"].max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["optics"]}, "algorithms is 'optics'"),
        ({"algorithms": []}, "algorithms is empty"),
        ({"algorithms": "kmeans", "eps": 1}, "grid for dbscan"),
        ({"eps": [0.1, -1]}, "eps is -1"),
        ({"k_range": [(4, 8), 3]}, "k_range is 3"),
        ({"kmeans_clusters": 41}, "only 40 points"),
        ({"min_clusters": 5, "max_clusters": 4}, "max_clusters is 4"),
        ({"max_noise": 20}, "from 0 to 1"),
        ({"algorithms": "hdbscan", "min_clusters": 30}, "none of the .* candidates is within the limits"),
        ({"min_points": 7}, "tree that is built"),
        ({"min_points": [5, 7]}, "has one min_points"),
        ({"min_points": [5, 0]}, "min_points is 0"),
        ({"peak_k": 1}, "k is 1"),
        ({"metric": "cosine"}, "tree that is built"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        tune(build_tree(clumps(40)[0]), **options)


@pytest.mark.parametrize(
    ("points", "min_points"), [([[1.0]], 1), ([[0], [1]], 2), (np.eye(5), 5), (np.ones((60, 2)), 5)]
)
def test_degenerate_data_has_no_structure(points, min_points):
    tuning = tune(points, min_points)
    assert (len(tuning.labels), tuning.has_structure) == (len(points), False)


def test_an_approximate_tree_finds_the_same_clusters():
    points, _ = clumps(60, 16)
    exact, approximate = (tune(points, method=method, block_size=30) for method in ("exact", "approximate"))
    assert approximate.result.method == "approximate"
    np.testing.assert_array_equal(approximate.labels, exact.labels)


def test_a_stored_tree_on_a_cluster_equals_threads_and_is_left_alone(client, tmp_path):
    points, _ = clumps()
    store, scratch = tmp_path / "tree.zarr", tmp_path / "scratch"
    expected = tune(points, store=store, block_size=150, **FEW)

    def written():
        return {path: path.stat().st_mtime_ns for path in [store, *store.rglob("*")]}

    before = written()
    tuning = tune(open_tree(store, client=client), block_size=120, scratch=scratch, **FEW)
    pd.testing.assert_frame_equal(tuning.candidates, expected.candidates)
    assert written() == before
    assert list(scratch.iterdir()) == []


def test_out_is_checked_before_the_points_are_read(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="something other"):
        tune("absent.npy", out=tmp_path)


@pytest.fixture
def table_file(tmp_path):
    points, truth = clumps()
    pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "kind": truth}).to_csv(tmp_path / "points.csv", index=False)
    return [str(tmp_path / "points.csv"), "--label-column", "kind"]


def test_command_writes_a_result_that_the_report_draws(table_file, tmp_path):
    out, page = tmp_path / "best.zarr", tmp_path / "report.html"
    run = CliRunner().invoke(main, ["tune", *table_file, "--out", str(out), "--json"])
    assert run.exit_code == 0, run.output
    printed, stored, expected = json.loads(run.stdout), zarr.open_group(out, mode="r"), tune(clumps()[0])
    np.testing.assert_array_equal(stored["labels"][:], expected.labels)
    assert printed["score"] == open_result(out).score == pytest.approx(expected.score)
    assert stored.attrs["tuning"].items() <= printed.items()
    assert stored["candidates"].attrs["columns"] == list(expected.candidates) == list(printed["candidates"][0])
    assert stored["candidates/algorithm"][:].tolist() == expected.candidates["algorithm"].tolist()

    assert CliRunner().invoke(main, ["report", str(out), "--html", str(page)]).exit_code == 0
    assert all(f"<h3>{name}</h3>" in page.read_text() for name in ("dbscan", "hdbscan", "mdcut", "k-means elbow"))


def test_command_lists_distinct_runners_up(table_file):
    grids = ["--algorithms", "dbscan,mdcut", "--eps", "0.05,0.0500001,9", "--k-range", "4-8", "--max-clusters", "99"]
    printed = CliRunner().invoke(main, ["tune", *table_file, *grids, "--top", "99"]).stdout
    assert "  dbscan(eps=0.05)" in printed
    assert "  dbscan(eps=9.0)" in printed
    assert "0.0500001" not in printed
    assert "Nearest in scikit-learn: DBSCAN(" in printed


def test_command_says_when_there_is_no_structure(tmp_path):
    np.save(tmp_path / "flat.npy", np.random.default_rng(0).random((500, 2)))
    run = CliRunner().invoke(main, ["tune", str(tmp_path / "flat.npy"), "--algorithms", "hdbscan"])
    assert (run.exit_code, run.stdout.startswith("No structure")) == (0, True)


@pytest.mark.parametrize("flags", [["--eps", "wide"], ["--k-range", "4"], ["--algorithms", "optics"]])
def test_command_refuses_bad_grids(table_file, flags):
    assert CliRunner().invoke(main, ["tune", *table_file, *flags]).exit_code == 2


def test_sweep_benchmark(capsys):
    sweep_benchmark.main(["--points", "1500", "--repeats", "1"])
    score, sweep, defaults = map(json.loads, capsys.readouterr().out.splitlines())
    assert (score["n_points"], sweep["n_candidates"], defaults["run"]) == (1500, 50, "defaults")


def test_tuning_benchmark(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning_benchmark, "SHAPES", {"mixed": tuning_benchmark.SHAPES["mixed"]})
    monkeypatch.setattr(tuning_benchmark, "BUNDLED", ["iris"])
    tuning_benchmark.main(["--points", "120", "--per-group", "1"])
    points, truth = clumps(100)
    np.savez(tmp_path / "clumps.npz", points=points, labels_truth=truth)
    tuning_benchmark.main(["--data", str(tmp_path)])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if " of " in line and "|" in line]
    assert [row[0][2:] for row in rows] == ["mixed", "iris", "**Mean**", "clumps", "**Mean**"]
    assert all(float(row[1]) <= float(row[2]) for row in rows)


def test_layers_run_from_coarse_to_fine_and_nest(tmp_path):
    truth = np.arange(1800) % 9
    group, member = np.divmod(truth, 3)
    centres = np.array([[0, 0], [1, 0], [0.5, 0.9]])
    points = 60 * centres[group] + 9 * centres[member] + np.random.default_rng(0).normal(size=(1800, 2))
    points[7] = np.nan
    tuning = tune(points, nan_policy="omit", out=tmp_path / "best.zarr")
    layers, nesting = tuning.layers, tuning.nesting
    counts = [labels.max() + 1 for labels in layers]
    assert counts == sorted(counts)
    assert any(np.array_equal(labels, tuning.labels) for labels in layers)
    for expected in (group, truth):
        assert max(adjusted_rand_score(expected, labels) for labels in layers) > 0.98
    for layer, cluster, size, parent, share in nesting.query("layer > 0").drop(columns="rank").itertuples(index=False):
        above = layers[layer - 1][layers[layer] == cluster]
        assert (size, share) == (len(above), np.mean(above == parent))
        assert share == np.unique(above, return_counts=True)[1].max() / size
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "best.zarr/layers")[:].T, layers)
    disco_dist.write_report(disco_dist.open_result(tmp_path / "best.zarr"), tmp_path / "page.html")
    assert 'id="layers"' in (tmp_path / "page.html").read_text()


def test_a_winner_at_the_edge_of_its_grid_and_the_calls_agreement_are_reported():
    truth = np.arange(900) % 9
    points = 10 * np.column_stack(np.divmod(truth, 3)) + np.random.default_rng(0).normal(size=(900, 2))
    narrow, wide = (tune(points, algorithms="kmeans", kmeans_clusters=range(2, stop)) for stop in (6, 12))
    assert (narrow.summary["edge"], wide.summary["edge"]) == ("kmeans_clusters", None)
    assert wide.summary["sklearn_agreement"] == 1
    peaks = tune(points, algorithms=["density_peaks", "kmeans"], kmeans_clusters=3)
    nearest = disco_dist.kmeans(build_tree(points), 3)
    assert peaks.summary["sklearn_agreement"] == pytest.approx(adjusted_rand_score(peaks.labels, nearest))
