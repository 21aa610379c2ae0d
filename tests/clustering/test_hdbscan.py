import numpy as np
import pytest
from sklearn.cluster import HDBSCAN

# Private, but the only way to hand scikit-learn a tree.
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, _condense_tree, tree_to_labels

from disco_dist.api import build_tree
from disco_dist.clustering.hdbscan import condensed_tree, hdbscan
from disco_dist.clustering.kernels.condensing import untied
from tests.support.cases import KINDS, SMALL_SETS, awkward_points, needs_shared
from tests.support.clustering import METRICS, assert_same_clustering, clumps, shared_set


def as_linkage(tree):
    """The dendrogram in scikit-learn's form, where children come before their parents."""
    dendrogram, count = untied(tree.dendrogram), tree.shape[0]
    children, sizes = np.empty(2 * count - 2, int), np.ones(2 * count - 1, int)
    children[dendrogram.row_slot] = np.arange(count)
    children[dendrogram.merge_slot[1:]] = 2 * count - 2 - np.arange(1, count - 1)
    linkage = np.empty(count - 1, HIERARCHY_dtype)
    for step, pair in enumerate(children.reshape(-1, 2)[::-1]):
        sizes[count + step] = sizes[pair].sum()
        linkage[step] = (*pair, dendrogram.height[-1 - step], sizes[count + step])
    return linkage


def check_on_the_same_tree(tree, sizes):
    linkage = as_linkage(tree)
    for size in sizes:
        for selection in ("eom", "leaf"):
            expected, _ = tree_to_labels(linkage, size, selection)
            assert_same_clustering(hdbscan(tree, size, selection=selection), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_equals_sklearn_on_the_same_tree(metric):
    check_on_the_same_tree(build_tree(clumps(metric=metric)[0], metric=metric, block_size=150), [2, 3, 5, 20, 90, 250])


@needs_shared
@pytest.mark.parametrize("name", SMALL_SETS)
def test_shared_sets_equal_sklearn_on_the_same_tree(name):
    check_on_the_same_tree(build_tree(shared_set(name)[0]), [15, 60])


@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("min_points", [1, 2])
def test_equals_sklearn_from_points_where_no_heights_tie(min_points, selection):
    points, _ = clumps(600, 3)
    model = HDBSCAN(8, min_samples=min_points, cluster_selection_method=selection, copy=True)
    assert_same_clustering(hdbscan(build_tree(points, min_points), 8, selection=selection), model.fit_predict(points))


@pytest.mark.parametrize("seed", range(3))
def test_differs_from_sklearn_only_in_the_order_of_tied_merges(seed):
    points, _ = clumps(600, seed=seed)
    tree, model = build_tree(points), HDBSCAN(15, min_samples=5, copy=True).fit(points)
    np.testing.assert_allclose(np.sort(tree.dendrogram.height), model._single_linkage_tree_["value"], rtol=1e-12)
    labels, heights = hdbscan(tree, 15), np.sort(tree.dendrogram.height)
    own_merge = tree.dendrogram.height[tree.dendrogram.row_slot >> 1]
    departure = 1 / condensed_tree(tree, 15).points()["density"].to_numpy()
    tied = heights[1:][np.diff(heights) == 0]
    free = ~np.isin(own_merge, tied) & ~np.isclose(departure[:, None], tied, rtol=1e-12, atol=0).any(axis=1)
    assert free.mean() > 0.1
    assert_same_clustering(labels[free], model.labels_[free])


@pytest.mark.parametrize("dimensions", [2, 12])
@pytest.mark.parametrize("kind", KINDS)
def test_labels_do_not_depend_on_the_blocks(kind, dimensions):
    points = awkward_points(np.random.default_rng(0), kind, 900, dimensions)
    first, *others = (build_tree(points, block_size=size) for size in (900, 500, 100))
    for other in others:
        np.testing.assert_equal(untied(other.dendrogram), untied(first.dendrogram))
        np.testing.assert_array_equal(hdbscan(other, 5, selection="leaf"), hdbscan(first, 5, selection="leaf"))


def test_a_point_that_bridges_two_clusters_belongs_to_neither():
    # The middle point meets both runs at its own core distance, so it has left by the time they part.
    points = np.array([0, 1, 2, 3, 8, 13, 14, 15, 16])
    assert hdbscan(build_tree(points, 2), 3).tolist() == [0, 0, 0, 0, -1, 1, 1, 1, 1]


def test_condensed_tree_against_sklearns():
    points, _ = clumps()
    tree, count = build_tree(points), len(points)
    condensed, edges = condensed_tree(tree, 10), _condense_tree(as_linkage(tree), 10)
    birth = {count: 0.0} | {edge["child"]: edge["value"] for edge in edges if edge["child"] >= count}
    stability, peak = {}, {}
    for node in sorted(birth, reverse=True):
        own = edges[edges["parent"] == node]
        stability[node] = ((own["value"] - birth[node]) * own["cluster_size"]).sum()
        peak[node] = max(peak.get(edge["child"], edge["value"]) for edge in own)
    leaving = np.sort(edges[edges["child"] < count], order="child")
    peaks = np.array([peak[node] for node in leaving["parent"]])

    nodes, per_point = condensed.nodes(), condensed.points()
    np.testing.assert_allclose(per_point["density"], leaving["value"])
    np.testing.assert_allclose(condensed.outlier_scores(), 1 - leaving["value"] / peaks, atol=1e-12)
    np.testing.assert_allclose(sorted(nodes["stability"]), sorted(stability.values()))
    np.testing.assert_allclose(nodes["birth"][per_point["node"]], [birth[node] for node in leaving["parent"]])
    selected = nodes[nodes["label"] >= 0].sort_values("label")
    assert selected["size"].tolist() == np.bincount(condensed.labels() + 1)[1:].tolist()
    assert nodes["persistence"].between(0, 1).all()


def test_persistence_by_hand():
    # Two runs of three points, 1 apart within and 4 between: born at density 1/4, gone at 1.
    nodes = condensed_tree(build_tree([[0], [1], [2], [6], [7], [8]], 1), 3).nodes()
    assert nodes["stability"].tolist() == [1.5, 2.25, 2.25]
    assert nodes["persistence"].tolist() == [0.25, 0.75, 0.75]


@pytest.mark.parametrize("selection", ["eom", "leaf"])
def test_duplicates_stay_together(selection):
    truth = np.repeat([0, 1], 200)
    condensed = condensed_tree(build_tree(np.column_stack([truth, truth]), block_size=30), 5)
    np.testing.assert_array_equal(condensed.labels(selection), truth)
    assert not condensed.outlier_scores().any()
    assert condensed.nodes(selection)["persistence"].tolist() == [0, 1, 1]


def test_omitted_rows():
    points, _ = clumps()
    whole = condensed_tree(build_tree(points, 1), 10)
    holed = condensed_tree(build_tree(np.insert(points, 3, np.inf, axis=0), 1, nan_policy="omit"), 10)
    np.testing.assert_array_equal(holed.labels(), np.insert(whole.labels(), 3, -2))
    np.testing.assert_allclose(holed.outlier_scores(), np.insert(whole.outlier_scores(), 3, np.nan))


def test_bad_arguments():
    tree = build_tree(clumps(20)[0])
    with pytest.raises(ValueError, match="min_cluster_size is 1"):
        hdbscan(tree, 1)
    with pytest.raises(ValueError, match="eom, leaf"):
        hdbscan(tree, selection="best")
