import logging

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from benchmarks import accuracy, hard_cases, rare_edges
from disco_dist.api import build_tree, disco_samples, open_tree
from disco_dist.blocks import Blocks
from disco_dist.errors import InputError
from disco_dist.search.approximate import approximate_search, leaves, noise_bar, passes, pilot
from disco_dist.search.approximate.kernels import descent, leaf_join
from disco_dist.search.products import bounded_edges
from disco_dist.storage.records import MemoryRecords
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.workloads import blobs, islands, tilted
from tests import oracle
from tests.support.cases import random_case


def assert_close(actual, expected):
    errors = actual - expected
    assert abs(errors.mean()) < 0.001
    assert np.quantile(abs(errors), 0.99) < 0.02


@pytest.fixture(autouse=True)
def leaves_on_small_data(request, monkeypatch):
    """On inputs of a test's size, the pilot would rightly choose exact lists."""
    if "own_choice" not in request.fixturenames:
        monkeypatch.setattr(pilot, "is_exact_cheaper", lambda *_: False)


@pytest.fixture
def own_choice():
    """Leaves the choice to the pilot."""


@pytest.mark.parametrize("block_size", [2400, 300])
def test_islands_match_the_oracle(noisy_islands, block_size):
    points, labels, expected = noisy_islands
    result = build_tree(points, method="approximate", block_size=block_size).score(labels)
    assert result.method == "approximate"
    assert_close(result.samples, expected)


@pytest.mark.usefixtures("no_outside_search")
def test_islands_are_overrated_without_the_outside_search(noisy_islands):
    points, labels, expected = noisy_islands
    assert disco_samples(points, labels, method="approximate").mean() > expected.mean() + 0.01


@pytest.mark.parametrize("on_s3", [False, True])
def test_worker_processes_keep_to_the_tolerance(request, client, noisy_islands, pass_plans, on_s3):
    points, labels, expected = noisy_islands
    where = {"scratch": request.getfixturevalue("bucket"), "client": False} if on_s3 else {"client": client}
    assert_close(disco_samples(points, labels, method="approximate", block_size=900, **where), expected)
    assert not pass_plans[0].is_exact


@pytest.mark.slow
def test_pynndescent_searches_the_largest_leaves(noisy_islands, monkeypatch):
    points, labels, expected = noisy_islands
    sizes, refine = [], descent.refine
    monkeypatch.setattr(leaf_join, "LARGEST_JOINED", 60)
    monkeypatch.setattr(descent, "refine", lambda *given: (sizes.append(len(given[2])), refine(*given)))
    result = build_tree(points, method="approximate").score(labels)
    assert_close(result.samples, expected)
    assert (len(sizes) > 10, result.audit["extra_passes"]) == (True, 0)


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
        pytest.param(hard_cases.duplicated, {"min_points": 500}, marks=pytest.mark.slow),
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
    """A point joins only two leaves, and is not spared that by being sparse."""
    plan, poor = pilot.plan_pass, {"most_leaves": 2}
    monkeypatch.setattr(
        pilot, "plan_pass", lambda blocks, *rest: plan(blocks, *rest)._replace(**{} if blocks.audit_pass else poor)
    )
    monkeypatch.setattr(leaves, "SPARSEST", 0)
    monkeypatch.setattr(pilot, "LEADERS_PER_ROOT", 3)
    monkeypatch.setattr(approximate_search, "LIST_WIDTH", 9)


@pytest.mark.usefixtures("poor_first_pass")
def test_a_poor_audit_makes_the_run_work_harder(noisy_islands, caplog):
    with caplog.at_level(logging.INFO, "disco_dist"):
        tree = build_tree(noisy_islands[0], method="approximate")
    assert tree.audit["extra_passes"] == 1
    assert np.mean(1 - oracle.connectivity(noisy_islands[0])[0] / tree.core_distances) <= 0.001
    assert "searching on" in caplog.text


@pytest.fixture
def pass_plans(monkeypatch):
    """Those of each pass."""
    given, write = [], passes.PassPlan.write
    monkeypatch.setattr(passes.PassPlan, "write", lambda self, *rest: (given.append(self), write(self, *rest)))
    return given


@pytest.mark.usefixtures("own_choice")
@pytest.mark.parametrize("block_size", [2400, 500])
def test_lists_are_exact_where_that_is_cheaper(noisy_islands, pass_plans, block_size):
    tree = build_tree(noisy_islands[0], method="approximate", block_size=block_size)
    assert pass_plans == [passes.PassPlan()]
    np.testing.assert_allclose(tree.core_distances, oracle.connectivity(noisy_islands[0])[0], rtol=1e-12)


def cloud(count, rank):
    return hard_cases.rotated(np.random.default_rng(0).normal(size=(count, rank)), 40).astype(np.float32)


@pytest.mark.usefixtures("own_choice")
def test_the_data_and_the_tolerance_decide_the_fanout(pass_plans, monkeypatch):
    monkeypatch.setattr(pilot, "MEMBERSHIP", 0)  # as if there were many more points
    for rank, tolerance in ((3, 0.001), (10, 0.03), (10, 0.001), (40, 0.001)):
        build_tree(cloud(30_000, rank), method="approximate", tolerance=tolerance)
    flat, loose, tight, full = (plan.most_leaves for plan in pass_plans)
    assert 0 < max(flat, loose) < tight < full


@pytest.mark.parametrize(("block_size", "tolerance"), [(20_000, 0.001), (3000, 0.001), (3000, 0.01)])
def test_leaves_keep_the_core_error_within_the_tolerance_and_the_audit_sees_it(pass_plans, block_size, tolerance):
    points = cloud(20_000, 12)
    tree = build_tree(points, method="approximate", block_size=block_size, tolerance=tolerance)
    errors = 1 - NearestNeighbors(n_neighbors=5).fit(points).kneighbors(points)[0][:, -1] / tree.core_distances
    assert 1e-6 < errors.mean() < tolerance / 2
    assert tree.audit["core_error_mean"] == pytest.approx(errors.mean(), abs=4 * errors.std() / 1500**0.5)
    assert not pass_plans[-1].is_exact


def test_no_leaf_gathers_the_points_in_many_dimensions(monkeypatch):
    sizes, join = [], leaf_join.join

    def counting(points, ids, leaves, *rest):
        sizes.extend(map(len, leaves))
        join(points, ids, leaves, *rest)

    monkeypatch.setattr(leaf_join, "join", counting)
    build_tree(cloud(20_000, 24), method="approximate", tolerance=0.01)
    assert np.mean(np.square(sizes)) < 1.55 * np.mean(sizes) ** 2  # 1.66 without the discounts


def test_noise_finds_its_neighbours_in_the_clusters():
    points, labels = islands(30_000, 64, clusters=20)
    errors = (
        1
        - build_tree(points, method="exact").core_distances
        / build_tree(points, method="approximate", tolerance=0.05).core_distances
    )
    assert errors[labels < 0].mean() < 0.005


def test_the_pairs_of_a_point_do_not_grow_with_the_blocks(monkeypatch):
    pairs, join = [], leaf_join.join

    def counting(points, ids, leaves, *rest):
        pairs[-1] += sum(len(leaf) ** 2 for leaf in leaves)
        join(points, ids, leaves, *rest)

    monkeypatch.setattr(leaf_join, "join", counting)
    for block_size in (20_000, 1500):
        pairs.append(0)
        build_tree(cloud(20_000, 8), method="approximate", block_size=block_size)
    assert 0 < pairs[1] < 1.5 * pairs[0] < 20_000**2 / 3


@pytest.mark.parametrize("record", ["joined/1", "turn-0/members/1", "turn-1/offers/0", "done/1", "mended"])
def test_an_interrupted_pass_goes_on_to_the_same_lists(noisy_islands, tmp_path, monkeypatch, written, record):
    options, write = {"method": "approximate", "block_size": 900}, StoredRecords.write

    def fail_there(records, name, *rest, **hints):
        if name.endswith(record):
            raise KeyboardInterrupt
        write(records, name, *rest, **hints)

    with monkeypatch.context() as patch:
        patch.setattr(StoredRecords, "write", fail_there)
        with pytest.raises(KeyboardInterrupt):
            build_tree(noisy_islands[0], store=tmp_path, **options)
    resumed = build_tree(noisy_islands[0], store=tmp_path, **options)
    np.testing.assert_array_equal(resumed.core_distances, build_tree(noisy_islands[0], **options).core_distances)
    assert written.count("work/passes/0") == 1


def test_a_heap_of_copies_joins_no_leaf(monkeypatch):
    points, largest, join = cloud(6000, 4), [], leaf_join.join
    points[:3000] = points[0]
    monkeypatch.setattr(leaf_join, "join", lambda *given: (largest.append(max(map(len, given[2]))), join(*given)))
    cores = build_tree(points, method="approximate").core_distances
    assert not cores[:3000].any()
    assert max(largest) < 1000


def test_an_error_past_the_tolerance_is_warned_of(noisy_islands, monkeypatch, caplog):
    tree = build_tree(noisy_islands[0], method="approximate")
    tree.score(noisy_islands[1])
    assert not caplog.text
    monkeypatch.setitem(tree._built.manifest.errors, "edges", 0.02)
    tree.score(noisy_islands[1])
    assert "may be off by 0.02, which is past the tolerance" in caplog.text


@pytest.mark.usefixtures("costly_products")
def test_an_edge_whose_search_has_stalled_counts_towards_the_error(monkeypatch):
    """No bound proves an edge here, and with no budget the search ends at the first level that gains nothing."""
    monkeypatch.setattr(bounded_edges, "WORK_PER_POINT", 0)
    doubts, write = [], MemoryRecords.write
    monkeypatch.setattr(
        MemoryRecords,
        "write",
        lambda *given, **more: (doubts.extend(given[2].get("effect", ())), write(*given, **more)),
    )
    points = np.random.default_rng(0).normal(size=(30_000, 30)) + 1.8 * (np.arange(30_000) % 2)[:, None]
    build_tree(points, method="approximate", tolerance=0.05)
    assert 0 < doubts[-1] < 0.005


@pytest.mark.usefixtures("poor_first_pass")
def test_the_noise_bar_is_exact_on_a_reopened_tree(tmp_path, monkeypatch):
    points, truth = islands(900, 32, clusters=4, noise=0)
    core = oracle.connectivity(points)[0]
    labels = np.where(core > np.quantile(core, 0.8), -1, truth)
    built = build_tree(points, method="approximate", tolerance=0.5, store=tmp_path / "tree.zarr")

    errors = 1 - core / built.core_distances
    assert built.audit["core_error_mean"] == pytest.approx(errors.mean())
    assert built.audit["core_error_max"] == pytest.approx(errors.max())
    assert built.audit["recall"] < 0.9

    tree, bar = open_tree(tmp_path / "tree.zarr"), core[labels >= 0].max()
    assert tree.score(labels).summary["noise_bar"]["core_distance"] == pytest.approx(bar, rel=1e-12)
    assert tree.core_distances[labels >= 0].max() > 1.02 * bar

    monkeypatch.delattr(noise_bar, "exact_lists")  # a labelling with the same sparse members reads no points
    assert tree.score(np.minimum(labels, 1)).summary["noise_bar"]["core_distance"] == pytest.approx(bar, rel=1e-12)


@pytest.mark.usefixtures("poor_first_pass")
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


def test_the_closest_of_many_near_approaches_is_found():
    true, reported = rare_edges.measure("tracks", 50_000, 4, 0.001)  # cells twice as large leave an error of 0.002
    assert true <= reported <= 0.001


def test_paths_through_noise_are_right_where_a_labelling_joins_clusters():
    points, labels = tilted(150_000, 32)
    joined = labels // 3  # then a and b both depend on such paths; with the 2,500 sparsest alone the error is 0.0017
    result = build_tree(points, method="approximate").score(joined)
    exact = build_tree(blobs(150_000, 8)[0]).score(joined)
    assert abs(result.score - exact.score) <= result.summary["error"] < 0.001


def test_tight_clusters_in_many_dimensions_pass_the_first_audit():
    assert build_tree(tilted(3000, 512, clusters=2)[0], method="approximate").audit["extra_passes"] == 0


def test_the_same_seed_gives_the_same_scores():
    points, labels = hard_cases.tiny_islands(6000)
    first, second = (disco_samples(points, labels, method="approximate", block_size=3500) for _ in range(2))
    np.testing.assert_array_equal(first, second)
