import json
import logging
import subprocess
import sys

import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from sklearn.neighbors import NearestNeighbors

from benchmarks import accuracy, hard_cases, methods, rare_edges
from disco_dist.api import build_tree, disco_samples, open_tree, plan_tree
from disco_dist.blocks import Blocks
from disco_dist.cli.main import main
from disco_dist.errors import InputError
from disco_dist.kernels.edges import take
from disco_dist.options import with_defaults
from disco_dist.reading import Input
from disco_dist.search.approximate import bounded_edges, noise_bar, pilot
from disco_dist.search.approximate.kernels import descent
from disco_dist.workloads import blobs, islands, tilted
from tests import oracle
from tests.support.cases import random_case
from tests.support.plans import plan_for

pytestmark = pytest.mark.slow  # PyNNDescent compiles for minutes


def assert_close(actual, expected):
    errors = actual - expected
    assert abs(errors.mean()) < 0.001
    assert np.quantile(abs(errors), 0.99) < 0.02


@pytest.fixture(autouse=True)
def descent_on_small_data(request, monkeypatch):
    """On inputs of a test's size, the pilot would rightly choose exact lists."""
    if "own_choice" not in request.fixturenames:
        monkeypatch.setattr(pilot, "is_exact_cheaper", lambda *_: False)


@pytest.fixture
def own_choice():
    """Leaves the choice to the pilot."""


@pytest.fixture(scope="module")
def noisy_islands():
    points, labels = islands(2400, 32, clusters=12)
    return points, labels, oracle.samples(points, labels)


@pytest.mark.parametrize("block_size", [2400, 300])
def test_islands_match_the_oracle(noisy_islands, block_size):
    points, labels, expected = noisy_islands
    result = build_tree(points, method="approximate", block_size=block_size).score(labels)
    assert result.method == "approximate"
    assert_close(result.samples, expected)


@pytest.fixture
def no_outside_search(monkeypatch):
    """The usual shortcut: trust the k-NN graph, and only bridge what it leaves disconnected."""
    scout = bounded_edges.search_by_bounds

    def bridge(search, round_, *rest):
        found, component = scout(search, round_, *rest), round_.components(0)
        stranded = np.isinf(round_.limits())
        return take(found, stranded[component[found.source]] | stranded[component[found.target]])

    monkeypatch.setattr(bounded_edges, "search_by_bounds", bridge)


@pytest.mark.usefixtures("no_outside_search")
def test_islands_are_overrated_without_the_outside_search(noisy_islands):
    points, labels, expected = noisy_islands
    assert disco_samples(points, labels, method="approximate").mean() > expected.mean() + 0.01


def test_worker_processes_give_the_scores_of_threads(client):
    points, labels = islands(300, 16, clusters=5)
    # Blocks this small skip PyNNDescent, whose result depends on the number of threads.
    options = {"method": "approximate", "block_size": 39}
    on_workers = disco_samples(points, labels, client=client, **options)
    np.testing.assert_allclose(on_workers, disco_samples(points, labels, **options), atol=1e-12)
    assert_close(on_workers, oracle.samples(points, labels))


def test_pynndescent_runs_on_worker_processes(client, noisy_islands):
    points, labels, expected = noisy_islands
    assert_close(disco_samples(points, labels, client=client, method="approximate", block_size=1300), expected)
    assert any(client.run(lambda: "pynndescent" in sys.modules).values())


@pytest.mark.parametrize("seed", [*range(40), 106])
def test_awkward_small_inputs(seed):
    points, labels, options = random_case(seed)
    expected = oracle.samples(points, labels, options["min_points"])
    assert_close(disco_samples(points, labels, method="approximate", **options), expected)


@pytest.mark.usefixtures("own_choice")
@pytest.mark.parametrize("seed", range(40, 60))
def test_awkward_small_inputs_with_exact_lists(seed):
    test_awkward_small_inputs(seed)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (hard_cases.close_clusters, {}),
        (hard_cases.tiny_islands, {}),
        (hard_cases.duplicated, {}),
        (hard_cases.far_apart, {}),
        (hard_cases.duplicated, {"min_points": 500}),
        (hard_cases.tiny_islands, {"min_points": 1}),
        (hard_cases.close_clusters, {"metric": "cosine"}),
    ],
)
def test_hard_cases_match_the_exact_method(make, options):
    for row in accuracy.measure("case", *make(3000), options):
        assert row["mean"] < 0.001
        assert row["p99"] < 0.02


def test_manhattan_matches_the_oracle():
    points, labels = islands(600, 20, clusters=6)
    actual = disco_samples(points, labels, method="approximate", metric="manhattan", block_size=350)
    assert_close(actual, oracle.samples(points, labels, metric="manhattan"))


@pytest.fixture
def poor_first_pass(monkeypatch):
    measure = descent.fill_lists

    def measure_badly(points, graph, *rest):
        """Every third point misses its nearest neighbours."""
        graph = graph.copy()
        graph[::3, 1:6] = -1
        measure(points, graph, *rest)

    monkeypatch.setattr(descent, "fill_lists", measure_badly)


@pytest.fixture
def idle_probes(monkeypatch):
    """The first probes find nothing."""
    probe = probes.probe

    def probe_later(search, block, lists, pass_plans):
        if search.blocks.audit_pass > 1:
            probe(search, block, lists, pass_plans)
        else:
            lists.distances[:] = np.maximum.accumulate(np.nan_to_num(lists.distances, posinf=0), axis=1)
            lists.neighbours[:] = np.where(lists.neighbours < 0, lists.neighbours[:, :1], lists.neighbours)

    monkeypatch.setattr(probes, "probe", probe_later)
    monkeypatch.setattr(pilot, "SPARSEST", 0)


@pytest.mark.usefixtures("poor_first_pass")
def test_probes_mend_a_poor_descent(noisy_islands):
    points, labels, expected = noisy_islands
    result = build_tree(points, method="approximate").score(labels)
    assert result.audit["extra_passes"] == 0
    assert_close(result.samples, expected)


@pytest.mark.usefixtures("poor_first_pass", "idle_probes")
def test_a_poor_audit_makes_the_run_work_harder(noisy_islands, caplog):
    with caplog.at_level(logging.INFO, "disco_dist"):
        tree = build_tree(noisy_islands[0], method="approximate")
    assert tree.audit["extra_passes"] == 1
    assert np.mean(1 - oracle.connectivity(noisy_islands[0])[0] / tree.core_distances) <= 0.001
    assert "searching on" in caplog.text


@pytest.fixture
def pass_plans(monkeypatch):
    """Those of each pass."""
    given, write = [], probes.PassPlan.write
    monkeypatch.setattr(probes.PassPlan, "write", lambda self, *rest: (given.append(self), write(self, *rest)))
    return given


@pytest.mark.usefixtures("own_choice")
@pytest.mark.parametrize("block_size", [2400, 500])
def test_lists_are_exact_where_that_is_cheaper(noisy_islands, pass_plans, block_size):
    tree = build_tree(noisy_islands[0], method="approximate", block_size=block_size)
    assert pass_plans == [pilot.EXACT]
    np.testing.assert_allclose(tree.core_distances, oracle.connectivity(noisy_islands[0])[0], rtol=1e-12)


@pytest.mark.usefixtures("own_choice")
def test_the_data_decides_between_descent_and_the_exact_search(pass_plans, monkeypatch):
    monkeypatch.setattr(pilot, "DESCENT_WORK", pilot.DESCENT_WORK / 30)  # as if there were that many more points
    for clusters in (1, 100):
        flat, labels = blobs(30_000, 6, clusters=clusters)
        build_tree(hard_cases.rotated(flat[labels >= 0], 64), method="approximate")
    assert [given.is_exact for given in pass_plans] == [False, False, True]


def test_the_descent_widens_where_probes_would_be_dear(pass_plans, monkeypatch):
    monkeypatch.setattr(pilot, "DESCENT_WORK", pilot.DESCENT_WORK / 30)
    for rank in (2, 64):
        points = hard_cases.rotated(np.random.default_rng(0).normal(size=(20_000, rank)), 64)
        build_tree(points, method="approximate")
    low, high = (given.width for given in pass_plans if given.width)
    assert low == pilot.NARROWEST < high


AFTER_WARMUP = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher

from disco_dist.search.approximate.kernels import descent

def compiled():
    return {(kernel, len(kernel.signatures)) for kernel in gc.get_objects() if issubclass(type(kernel), Dispatcher)}

for in_bytes in (False, True):
    descent.large_descents(in_bytes)
before = compiled()
for shape in [(30_000, 33), (10_000, 128), (2000, 1100)]:
    for width, in_bytes in [(10, False), (20, True)]:
        descent.descend(np.random.default_rng(1).random(shape, np.float32), width, in_bytes, 0, 2)
print(len(before), len(compiled() - before))
"""


def test_warmup_reaches_the_descents_of_large_data():
    """Here, since the tests above have filled the cache. In a new process, where no kernel is loaded yet."""
    run = subprocess.run([sys.executable, "-c", AFTER_WARMUP], capture_output=True, text=True, check=True)
    known, new = map(int, run.stdout.split())
    assert known
    assert not new


@pytest.mark.parametrize("block_size", [30_000, 8000])
def test_probes_of_some_cells_keep_the_core_error_within_the_tolerance(pass_plans, block_size):
    points = hard_cases.rotated(np.random.default_rng(0).normal(size=(30_000, 10)), 40).astype(np.float32)
    tree = build_tree(points, method="approximate", block_size=block_size)
    exact = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(points)[0][:, -1]
    assert 0 < np.mean(1 - exact / tree.core_distances) < 0.001
    assert pass_plans[-1].home_slack < 1


@pytest.mark.usefixtures("poor_first_pass", "idle_probes")
def test_the_noise_bar_is_exact_on_a_reopened_tree(tmp_path, monkeypatch):
    points, truth = islands(900, 32, clusters=4, noise=0)
    core = oracle.connectivity(points)[0]
    labels = np.where(core > np.quantile(core, 0.8), -1, truth)
    built = build_tree(points, method="approximate", tolerance=0.5, store=tmp_path / "tree.zarr")

    errors = 1 - core / built.core_distances
    assert built.audit["core_error_mean"] == pytest.approx(errors.mean())
    assert built.audit["core_error_max"] == pytest.approx(errors.max())
    assert built.audit["recall"] < 0.8

    tree, bar = open_tree(tmp_path / "tree.zarr"), core[labels >= 0].max()
    assert tree.score(labels).summary["noise_bar"]["core_distance"] == pytest.approx(bar, rel=1e-12)
    assert tree.core_distances[labels >= 0].max() > 1.02 * bar

    monkeypatch.delattr(noise_bar, "exact_lists")  # a labelling with the same sparse members reads no points
    assert tree.score(np.minimum(labels, 1)).summary["noise_bar"]["core_distance"] == pytest.approx(bar, rel=1e-12)


@pytest.mark.usefixtures("poor_first_pass", "idle_probes")
def test_a_wide_tolerance_spares_the_second_pass_and_the_error_says_so(noisy_islands):
    points, labels, expected = noisy_islands
    result = build_tree(points, method="approximate", tolerance=0.5).score(labels)
    assert result.audit["extra_passes"] == 0
    assert 0.001 < abs(result.score - expected.mean()) <= result.summary["error"] <= 0.5


def test_scoring_a_stored_tree_reads_few_of_its_points(tmp_path, monkeypatch):
    flat, truth = blobs(12_000, 3, clusters=12)
    points, truth = hard_cases.rotated(flat[truth >= 0], 32), truth[truth >= 0]
    core = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(points)[0][:, -1]
    n_blocks = build_tree(points, method="approximate", block_size=1000, store=tmp_path / "tree.zarr").n_blocks
    read, points_of = set(), Blocks.points
    monkeypatch.setattr(Blocks, "points", lambda self, block: (read.add(block), points_of(self, block))[1])
    for share, most in ((0.99, 0), (0.6, n_blocks // 2)):
        labels = np.where(core > np.quantile(core, share), -1, truth)
        result = open_tree(tmp_path / "tree.zarr").score(labels, out=tmp_path / "out.zarr")
        assert result.summary["noise_bar"]["core_distance"] == pytest.approx(core[labels >= 0].max(), rel=1e-6)
        assert len(read) <= most
    in_memory = build_tree(points, method="approximate", block_size=1000).score(labels)
    np.testing.assert_array_equal(result.projection[:], in_memory.projection[:])


def test_an_exact_result_has_no_error(noisy_islands):
    assert build_tree(noisy_islands[0], method="exact").score(noisy_islands[1]).summary["error"] == 0.0


@pytest.mark.parametrize("tolerance", [-0.1, float("nan"), "tight"])
def test_a_senseless_tolerance_is_refused(noisy_islands, tolerance):
    with pytest.raises(InputError, match="tolerance"):
        build_tree(noisy_islands[0], tolerance=tolerance)


@pytest.mark.parametrize("name", rare_edges.CASES)
def test_rare_edges_are_found_in_one_block_and_in_several(name):
    true, reported = rare_edges.main([name, "--rows", "8000", "--seeds", "3"])[name].T
    assert (true <= reported + 1e-9).all()
    assert (reported <= 0.001).all()


def test_tight_clusters_in_many_dimensions_pass_the_first_audit():
    assert build_tree(tilted(3000, 512, clusters=2)[0], method="approximate").audit["extra_passes"] == 0


def test_the_same_seed_gives_the_same_scores():
    points, labels = hard_cases.tiny_islands(6000)
    first, second = (disco_samples(points, labels, method="approximate", block_size=3500) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("rows", "columns", "metric", "method"),
    [
        (10**8, 3, "euclidean", "exact"),
        (70_000, 784, "euclidean", "exact"),
        (70_000, 784, "manhattan", "approximate"),
        (10**6, 64, "euclidean", "approximate"),
    ],
)
def test_auto_is_exact_where_affordable(rows, columns, metric, method):
    assert plan_for((rows, columns), metric=metric).search.method == method


@pytest.mark.parametrize(
    ("rank", "columns", "rows", "description"),
    [
        (9, 9, 300_000, "matrix products"),
        (3, 9, 300_000, "k-d trees"),
        (3, 14, 10**6, "k-d trees"),
        (14, 14, 10**6, "approximate"),
    ],
)
def test_between_8_and_16_columns_the_data_chooses_the_search(rank, columns, rows, description):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(rows, rank)) @ np.linalg.qr(rng.normal(size=(columns, rank)))[0].T
    points[::1000] = np.nan
    assert description in plan_tree(Input(points), with_defaults({})).search.description


@pytest.fixture
def files(noisy_islands, tmp_path):
    np.save(tmp_path / "points.npy", noisy_islands[0])
    np.save(tmp_path / "labels.npy", noisy_islands[1])
    return [str(tmp_path / "points.npy"), str(tmp_path / "labels.npy")]


def test_the_audit_is_in_the_json_and_the_store(files, tmp_path):
    out = tmp_path / "out.zarr"
    run = CliRunner().invoke(main, ["score", *files, "--method", "approximate", "--json", "--out", str(out)])
    printed = json.loads(run.stdout)
    assert printed["method"] == "approximate"
    assert printed["audit"]["recall"] > 0.99
    assert 0 <= printed["error"] <= 0.001
    assert zarr.open_group(out, mode="r").attrs["summary"]["audit"] == printed["audit"]


def test_the_terminal_shows_the_error(files):
    assert "is likely within 0.000" in CliRunner().invoke(main, ["score", *files, "--method", "approximate"]).stdout


def test_verify_reports_both_methods(files, noisy_islands):
    run = CliRunner().invoke(main, ["verify", *files, "--json"])
    printed = json.loads(run.stdout)
    assert run.exit_code == 0
    assert printed["score"] == pytest.approx(noisy_islands[2].mean())
    assert printed["mean_error"] < 0.001


def test_verify_says_when_it_used_a_subset(files):
    run = CliRunner().invoke(main, ["verify", *files, "--sample", "500"])
    assert run.exit_code == 0
    assert "subset of 500 rows. A subset's score is not the data set's score" in run.stdout


@pytest.mark.usefixtures("no_outside_search")
def test_verify_exits_3_past_the_tolerance(files, noisy_islands):
    points, labels, expected = noisy_islands
    errors = disco_samples(points, labels, method="approximate") - expected
    run = CliRunner().invoke(main, ["verify", *files, "--json"])
    printed = json.loads(run.stdout)
    assert (printed["mean_error"], printed["max_error"]) == pytest.approx((errors.mean(), abs(errors).max()))
    assert run.exit_code == 3
    assert "past the tolerance" in run.stderr


def test_the_accuracy_benchmark_runs():
    assert len(accuracy.main(["islands", "--scale", "0.02"])) == 2


def test_the_methods_benchmark_runs():
    assert np.shape(methods.main(["300x20"])) == (1, 2)
