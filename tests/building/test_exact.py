import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.neighbors import NearestNeighbors

from disco_dist.api import build_tree, disco_samples, disco_score
from disco_dist.dendrogram import boruvka
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import SQUARED
from disco_dist.search import graph_search
from disco_dist.search.kernels import list_forest
from disco_dist.search.products import bounded_edges
from disco_dist.search.products.kernels import cell_index, cell_search
from disco_dist.search.products.kernels.products import as_queries, as_targets
from disco_dist.workloads import islands
from tests import oracle
from tests.support.cases import KINDS, SHARED, SMALL_SETS, awkward_points, needs_shared, random_case


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@needs_shared
@pytest.mark.parametrize("blocks", [1, 5])
@pytest.mark.parametrize("name", SMALL_SETS)
def test_published_scores(name, blocks):
    data = np.load(SHARED / f"{name}.npz")
    tree = build_tree(data["points"], method="exact", block_size=-(-len(data["points"]) // blocks))
    assert tree.n_blocks >= blocks
    for key in data:
        if key.startswith("scores_"):
            assert_same(tree.score(data[key.replace("scores", "labels")]).samples, data[key])


@pytest.mark.parametrize("seed", range(240))
def test_every_part_matches_the_oracle(seed):
    points, labels, options = random_case(seed)
    expected = oracle.parts(points, labels, options["min_points"])
    result = build_tree(points, **options).score(labels)
    for name in ("scores", "sparse", "far"):
        assert_same(result.part(name), expected[name])
    for name in ("core_distance", "a", "b"):
        np.testing.assert_allclose(result.part(name), expected[name], rtol=1e-10)
    assert result.score == pytest.approx(expected["scores"].mean(), abs=1e-9)
    rival = result.part("rival")
    rivalled = np.flatnonzero(rival >= 0)
    assert len(rivalled) == ((labels != -1).sum() if len(set(labels) - {-1}) > 1 else 0)
    assert not (rival == result.part("cluster"))[rivalled].any()
    np.testing.assert_allclose(expected["to_cluster"][rivalled, rival[rivalled]], expected["b"][rivalled], rtol=1e-10)


@pytest.mark.parametrize("seed", range(1000, 1010))
@pytest.mark.parametrize("few_fragments", [0, boruvka.FEW_FRAGMENTS], ids=["tasks per round", "one task"])
def test_worker_processes_match_the_oracle(seed, few_fragments, client, monkeypatch):
    monkeypatch.setattr(boruvka, "FEW_FRAGMENTS", few_fragments)
    points, labels, options = random_case(seed, dimensions=(2, 5, 20))
    assert_same(
        disco_samples(points, labels, client=client, **options), oracle.samples(points, labels, options["min_points"])
    )


@pytest.mark.parametrize("kind", ["clumps", "moved", "duplicates", "heavy tails"])
@pytest.mark.parametrize("dimensions", [2, 16])
def test_blocks_with_many_cells_and_long_paths(kind, dimensions):
    rng = np.random.default_rng(dimensions)
    points = awkward_points(rng, kind, 2300, dimensions)
    labels = rng.integers(-1, 60, len(points))
    expected = oracle.samples(points, labels)
    for block_size in (2300, 1200):
        assert_same(disco_samples(points, labels, block_size=block_size), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kind", [*KINDS, "islands"])
@pytest.mark.usefixtures("costly_products")
def test_edges_that_bounds_alone_have_proven_match_the_oracle(kind, metric, monkeypatch):
    monkeypatch.setattr(cell_index, "CELL_SIZE", 25)
    monkeypatch.setattr(bounded_edges, "FIRST_PRODUCT", 2)
    rng = np.random.default_rng(2)
    points = islands(700, 17, 15)[0] if kind == "islands" else awkward_points(rng, kind, 700, 17)
    labels = rng.integers(-1, 9, 700)
    expected = oracle.samples(points, labels, 3, metric)
    for block_size in (700, 300):
        assert_same(disco_samples(points, labels, min_points=3, metric=metric, block_size=block_size), expected)


def search_cells(cells, points, queries, lists):
    limits = np.full(len(queries), np.inf)
    cell_search.search(cells, as_targets(points, 0), as_queries(queries, lists), limits, SQUARED)


def one_hot(count, seed=0):
    """Three skewed categories: heaps of hundreds of copies, rare rows, and ties between them all."""
    rng = np.random.default_rng(seed)
    return np.hstack([np.eye(6)[rng.zipf(2.2, count) % 6] for _ in range(3)])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("min_points", "block_size"), [(1, 2500), (5, 2500), (5, 900), (40, 1300)])
def test_heaps_of_duplicates_in_many_dimensions(metric, min_points, block_size):
    points, labels = one_hot(2500), np.random.default_rng(1).integers(-1, 3, 2500)
    labels[(points[:, 0] == 1) & (labels >= 0)] = 3
    assert_same(
        disco_samples(points, labels, min_points, metric=metric, block_size=block_size),
        oracle.samples(points, labels, min_points, metric=metric),
    )


def test_a_search_meets_only_as_many_copies_as_a_list_holds():
    points, queries = one_hot(6000), np.repeat(one_hot(100, seed=1) + 0.01, 2, axis=0)
    cells, order = cell_index.build(points, SQUARED, np.random.default_rng(0), cell_index.nearest_centres)
    points, lists = points[order], Lists.empty(len(queries), 4)
    core = cell_search.hide_copies(points, np.zeros(6000), np.zeros(6000, np.int32), cells.radius, 4)
    assert np.isfinite(core).sum() == np.unique(points, axis=0, return_counts=True)[1].clip(max=4).sum()

    search_cells(cells, points, queries, lists)
    assert_same(np.sqrt(lists.distances), NearestNeighbors(n_neighbors=4).fit(points).kneighbors(queries)[0])


@pytest.mark.parametrize("dimensions", [3, 20])
def test_row_order_does_not_matter(dimensions):
    rng = np.random.default_rng(0)
    points, labels = awkward_points(rng, "grid", 3000, dimensions), rng.integers(-1, 4, 3000)
    order = rng.permutation(3000)
    assert_same(disco_samples(points[order], labels[order], block_size=700), disco_samples(points, labels)[order])


def test_one_point_per_block():
    points, labels = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 3 - 1
    assert_same(disco_samples(points, labels, block_size=1), oracle.samples(points, labels))


@pytest.mark.parametrize("dimensions", [2, 20])
def test_identical_rows_respect_the_block_size(dimensions):
    tree = build_tree(np.ones((20_000, dimensions)), block_size=3000)
    assert max(np.diff(tree.blocks.starts)) <= 3000
    assert not tree.score(np.arange(20_000) % 3 - 1).samples.any()


SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
SQUARES = np.vstack([SQUARE, SQUARE + 9])
APART = 1 - 1 / np.hypot(8, 8)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 0, 0, 0, 1, 1, 1, 1], [APART] * 8),
        ([-1] * 8, [-1] * 8),
        ([4] * 8, [0] * 8),
        (range(8), [0] * 8),
        ([0, 0, 0, 0, -1, -1, -1, -1], [APART] * 4 + [0] * 4),
        ([0, 0, 0, 0, 1, -1, -1, -1], [APART] * 4 + [0] * 4),
    ],
    ids=["two clusters", "all noise", "one cluster", "singletons", "one cluster and noise", "a singleton is a rival"],
)
def test_edge_cases_by_hand(labels, expected):
    assert_same(disco_samples(SQUARES, list(labels), min_points=2), expected)


def test_score_is_a_plain_float_and_inputs_are_unchanged():
    points, labels = SQUARES.astype(float), np.repeat([0, 1], 4)
    score = disco_score(points, labels, 2)
    assert type(score) is float
    assert score == pytest.approx(0.91161165)
    assert (points == SQUARES).all()
    assert points.flags.writeable
    assert (labels == np.repeat([0, 1], 4)).all()


def test_a_search_with_many_batches_shares_the_codes_of_its_shells():
    points = np.random.default_rng(0).normal(size=(6000, 13)).astype(np.float32)
    cells, order = cell_index.build(points, SQUARED, np.random.default_rng(0), cell_index.nearest_centres)
    points, lists = points[order], Lists.empty(len(points), 4)
    with threads.allow(2):
        search_cells(cells, points, points, lists)
    expected = NearestNeighbors(n_neighbors=4, algorithm="kd_tree").fit(points).kneighbors(points)[0]
    np.testing.assert_allclose(np.sqrt(lists.distances), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_long_lists_match_the_oracle_across_blocks(metric):
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(900, 2)).round(1), rng.integers(-1, 3, 900)
    result = build_tree(points, 250, metric=metric, block_size=200).score(labels)
    expected = oracle.parts(points, labels, 250, metric)
    for name in ("core_distance", "scores"):
        np.testing.assert_allclose(result.part(name), expected[name], atol=1e-9)


def test_the_forest_of_lists_is_the_same_in_any_shares(monkeypatch):
    rng = np.random.default_rng(0)
    neighbours = (np.arange(300)[:, None] + np.cumsum(rng.integers(1, 20, (300, 4)), axis=1)).astype(np.int32)
    distances, core = np.sort(rng.integers(1, 9, (300, 4))).astype(float), rng.integers(1, 5, 400).astype(float)
    whole = list_forest.spanning_forest(distances, neighbours, core)
    monkeypatch.setattr(list_forest, "SMALLEST_SHARE", 7)
    with threads.allow(3):
        np.testing.assert_array_equal(list_forest.spanning_forest(distances, neighbours, core), whole)
    graph = np.zeros((400, 400))
    np.put_along_axis(graph[:300], neighbours, np.maximum(distances, np.maximum(core[:300, None], core[neighbours])), 1)
    assert whole.weight.sum() == minimum_spanning_tree(graph).sum()


@pytest.mark.parametrize("batch_bytes", [1, 3000, graph_search.BATCH_BYTES])
def test_edges_are_found_whether_their_points_travel_or_not(batch_bytes, monkeypatch):
    monkeypatch.setattr(graph_search, "BATCH_BYTES", batch_bytes)
    points, labels = islands(900, 20, 9)
    actual = disco_samples(points, labels, block_size=200)
    np.testing.assert_allclose(actual, oracle.samples(points, labels), rtol=0, atol=1e-9)
