import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.cluster import DBSCAN

from disco_dist.api import build_tree
from disco_dist.clustering.dbscan import dbscan, dbscan_roles, plot_k_distance
from tests import oracle
from tests.support.cases import SMALL_SETS, awkward_points, needs_shared
from tests.support.clustering import METRICS, assert_same_clustering, clumps, shared_set


def check_against_sklearn(tree, eps, model):
    is_core = np.isin(np.arange(tree.shape[0]), model.core_sample_indices_)
    labels = dbscan(tree, eps)
    expected_roles = np.where(is_core, "core", np.where(model.labels_ < 0, "noise", "border"))
    np.testing.assert_array_equal(np.asarray(dbscan_roles(tree, eps)), expected_roles)
    np.testing.assert_array_equal(labels == -1, model.labels_ == -1)
    assert_same_clustering(labels[is_core], model.labels_[is_core])
    return labels, is_core


def check_by_brute_force(points, radii, min_points, metric="euclidean", **options):
    distances = oracle.distances(points, metric)
    tree = build_tree(points, min_points, metric=metric, **options)
    for eps in radii(tree):
        model = DBSCAN(eps, min_samples=min_points, metric="precomputed").fit(distances)
        labels, is_core = check_against_sklearn(tree, eps, model)
        borders = (labels >= 0) & ~is_core
        nearest_core = np.where(is_core, distances[borders], np.inf).argmin(axis=1)
        np.testing.assert_array_equal(labels[borders], labels[nearest_core])


def clear_of_ties(tree):
    return np.quantile(tree.core_distances, [0.1, 0.4, 0.7, 0.9, 1]) * 1.0001 + 1e-9


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_across_blocks(metric):
    check_by_brute_force(clumps(metric=metric)[0], clear_of_ties, 5, metric, block_size=90)


@pytest.mark.parametrize(("dimensions", "min_points"), [(1, 4), (2, 1), (2, 2), (3, 30), (20, 6)])
@pytest.mark.parametrize("kind", ["clumps", "duplicates", "float32"])
def test_awkward_points(kind, dimensions, min_points):
    points = awkward_points(np.random.default_rng(1), kind, 200, dimensions)
    check_by_brute_force(points, clear_of_ties, min_points, block_size=70)


def test_eps_is_inclusive_and_tied_borders_go_to_the_lowest_row():
    points = np.random.default_rng(0).integers(0, 25, (300, 2)).astype(float)
    check_by_brute_force(points, lambda _: [1, 2, 3], 6, "manhattan", block_size=80)


@needs_shared
@pytest.mark.parametrize("name", SMALL_SETS)
def test_shared_sets_equal_sklearn(name):
    points, _ = shared_set(name)
    tree = build_tree(points)
    for eps in clear_of_ties(tree)[:-1]:
        check_against_sklearn(tree, eps, DBSCAN(eps, min_samples=5).fit(points))


def test_omitted_rows_have_no_role():
    points, _ = clumps()
    holed = np.insert(points, [0, 7], np.nan, axis=0)
    tree = build_tree(holed, nan_policy="omit")
    np.testing.assert_array_equal(dbscan(tree, 0.05), np.insert(dbscan(build_tree(points), 0.05), [0, 7], -2))
    assert np.flatnonzero(dbscan_roles(tree, 0.05).isna()).tolist() == [0, 8]


@pytest.mark.parametrize("eps", [-1, np.nan, np.inf, "0.1", None, True])
def test_bad_eps(eps):
    with pytest.raises(ValueError, match="eps is"):
        dbscan(build_tree(clumps(20)[0]), eps)


def test_points_in_place_of_a_tree():
    with pytest.raises(ValueError, match="build_tree"):
        dbscan(clumps(20)[0], 0.1)


def test_k_distance_plot_draws_the_sorted_core_distances():
    points, _ = clumps(100)
    tree, ax = build_tree(np.vstack([points, [np.nan, 0]]), nan_policy="omit"), Figure().subplots()
    assert plot_k_distance(tree, ax) is ax
    shares, heights = ax.lines[0].get_data()
    np.testing.assert_allclose(heights, np.sort(oracle.connectivity(points)[0]))
    np.testing.assert_allclose(shares, np.arange(1, 101))
