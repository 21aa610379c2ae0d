import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from disco_dist.api import build_tree
from disco_dist.clustering.density_levels import ChangePoint, Level, agreed_levels, change_points, exponential_spline
from disco_dist.clustering.mdcut import (
    K_RANGES,
    STEEPNESSES,
    MdcutParameters,
    find_levels,
    find_neighbourhoods,
    labels_by_level,
    mdcut,
)
from tests import oracle
from tests.support.cases import needs_shared
from tests.support.clustering import METRICS, assert_same_clustering, clumps, shared_set, touching_squares


def brute_force(distances, levels, least):
    ranked, labels, previous = np.sort(distances, axis=1), np.full(len(distances), -1), -1
    for k, eps in levels:
        free = labels == -1
        cores = np.flatnonzero(free & (previous < ranked[:, k]) & (ranked[:, k] <= eps))
        previous = eps
        if len(cores):
            count, component = connected_components(distances[np.ix_(cores, cores)] <= eps)
            joined = np.where(
                free & (distances[:, cores].min(axis=1) <= eps), component[distances[:, cores].argmin(axis=1)], -1
            )
            for group in range(count):
                if (joined == group).sum() >= (least or max(k + 1, len(labels) ** 0.5 / 2)):
                    labels[joined == group] = labels.max() + 1
        yield labels.copy()


@pytest.mark.parametrize(
    ("metric", "dimensions", "min_points"),
    [*((metric, 2, 5) for metric in METRICS), ("euclidean", 1, 1), ("euclidean", 3, 40), ("euclidean", 14, 5)],
)
@pytest.mark.parametrize("least", [None, 1, 25])
def test_levels_cluster_as_brute_force_does(metric, dimensions, min_points, least):
    # Tight knots fill each other's short lists, so most links and borders need a search.
    rng = np.random.default_rng(dimensions)
    points = np.repeat(clumps(90, max(dimensions, 2), metric=metric)[0], rng.integers(1, 8, 90), axis=0)[:, :dimensions]
    points = points + rng.normal(size=points.shape) * points.std() * rng.choice([0.002, 0.03], (len(points), 1))
    distances = oracle.distances(points, metric)
    ranked = np.sort(distances, axis=1)
    levels = [
        Level(k, np.quantile(ranked[:, 3], share) * 1.0001) for k, share in [(2, 0.3), (3, 0.6), (2, 0.85), (3, 1)]
    ]
    tree = build_tree(points, min_points, metric=metric, block_size=200)
    with find_neighbourhoods(tree, 3, {"block_size": 110}) as near:
        found = list(labels_by_level(tree, near, levels, least))
    for labels, expected in zip(found, brute_force(distances, levels, least), strict=True):
        assert_same_clustering(labels, expected)


@pytest.mark.parametrize("dimensions", [2, 14])
def test_cores_and_borders_beyond_every_list(dimensions):
    # Knots of 40 lie 1 apart, and a lone core lies 1 from a knot that is too dense for the second level.
    rng = np.random.default_rng(0)
    points = rng.normal(size=(161, dimensions)) * 1e-3
    points[:, 0] += np.repeat([0, 1, 2, 10, 11], [40, 40, 40, 40, 1])
    tree = build_tree(points)
    with find_neighbourhoods(tree, 3, {"block_size": 60}) as near:
        *_, at_once = labels_by_level(tree, near, [Level(3, 1.1)])
        *_, in_turn = labels_by_level(tree, near, [Level(3, 0.1), Level(3, 1.1)], min_cluster_size=41)
    np.testing.assert_array_equal(at_once, np.repeat([0, 1], [120, 41]))
    np.testing.assert_array_equal(in_turn, np.repeat([-1, 0], [120, 41]))


def test_spline_is_the_natural_cubic_where_nothing_rings():
    knots, places = 1.3 ** np.arange(9), np.linspace(0, 8, 33)
    expected = CubicSpline(np.arange(9), knots, bc_type="natural")(places)
    np.testing.assert_allclose(exponential_spline(knots, places), expected)


def test_spline_takes_a_step_smoothly_and_with_less_ringing():
    knots, inner = np.array([1, 2, 3, 4, 10, 11, 12, 13, 14.0]), np.arange(1, 8)
    before, at, after = (exponential_spline(knots, inner + step) for step in (-1e-7, 0, 1e-7))
    np.testing.assert_allclose(at, knots[1:-1])
    np.testing.assert_allclose(at - before, after - at, rtol=1e-4)
    cubic = CubicSpline(np.arange(9), knots, bc_type="natural")(2.5)
    assert abs(exponential_spline(knots, np.array([2.5]))[0] - 3.5) < 0.7 * abs(cubic - 3.5)


def test_change_points_lie_between_plateaus():
    curve = np.append(np.zeros(100), np.exp(np.linspace(0, 0.4, 900) + np.tanh(np.linspace(-12, 12, 900))))
    step, end = change_points(7, curve, 3)
    assert step.coverage == pytest.approx(0.55, abs=0.01)
    assert step.eps == pytest.approx(np.exp(0.2), rel=0.1)
    assert end == ChangePoint(1, curve[-1], 7)
    assert change_points(7, np.array([0, 0, 1.0]), 3) == []


def test_levels_need_half_of_the_curves():
    agreed = [ChangePoint(0.30, 1.0, 4), ChangePoint(0.33, 1.2, 5), ChangePoint(0.37, 1.1, 6)]
    lone = ChangePoint(0.7, 3.0, 4)
    assert agreed_levels([lone, *agreed], 4) == (Level(5, 1.2),)
    assert agreed_levels([lone, *agreed], 2) == (Level(5, 1.2), Level(4, 3.0))
    assert agreed_levels([lone], 9) == (Level(4, 3.0),)


def best_candidate(points, truth):
    tree, recipes = (
        build_tree(points),
        [MdcutParameters(*pair, steepness) for pair in K_RANGES for steepness in STEEPNESSES],
    )
    with find_neighbourhoods(tree, 20, {}) as near:
        return max(
            adjusted_rand_score(truth, labels)
            for levels in set(find_levels(tree, near, recipes).values())
            for labels in labels_by_level(tree, near, levels)
        )


def test_touching_squares():
    points, truth = touching_squares(9000)
    assert best_candidate(points, truth) >= 0.97
    tree = build_tree(points)
    assert adjusted_rand_score(truth, mdcut(tree)) >= 0.97
    assert np.mean((mdcut(tree, n_levels=1) >= 0) == (truth == 0)) > 0.98


@needs_shared
@pytest.mark.parametrize(
    ("name", "bar"), [("cluto-t4-8k", 0.95), ("cluto-t7-10k", 0.95), ("jain", 0.95), ("cluto-t8-8k", 0.90)]
)
def test_shared_sets(name, bar):
    assert best_candidate(*shared_set(name)) >= bar


def test_blocks_scale_and_omitted_rows_change_nothing():
    points, _ = touching_squares(900)
    expected = mdcut(build_tree(points))
    tree = build_tree(np.insert(points * 2.0**500, 5, np.nan, axis=0), 9, nan_policy="omit", block_size=250)
    np.testing.assert_array_equal(mdcut(tree, block_size=170), np.insert(expected, 5, -2))


def test_identical_points_have_no_level():
    assert (mdcut(build_tree(np.ones((30, 2)))) == -1).all()


@pytest.mark.parametrize(
    "options", [{"k_range": 5}, {"k_range": (0, 3)}, {"k_range": (8, 4)}, {"steepness": 0.5}, {"n_levels": 0}]
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mdcut(build_tree(clumps(20)[0]), **options)
