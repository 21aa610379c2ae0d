"""The approximate method's kernels, against all distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import ABSOLUTE, SQUARED
from disco_dist.search.approximate.kernels import leaf_join
from disco_dist.workloads import islands

FORMS = {
    "plain": lambda points: points,
    "far off": lambda points: points + 1e9,
    "huge": lambda points: points * 2.0**290,
    "with an outlier": lambda points: np.vstack([points, points[:1] + 1e12]),
    "with copies": lambda points: points[np.arange(len(points)) % 40],
}


@pytest.mark.parametrize(("norm", "metric"), [(SQUARED, "sqeuclidean"), (ABSOLUTE, "cityblock")])
@pytest.mark.parametrize("form", FORMS)
def test_a_leaf_gives_nearly_all_neighbours_at_their_true_distances(form, norm, metric, monkeypatch):
    monkeypatch.setattr(leaf_join, "ROWS_PER_CALL", 256)
    points = FORMS[form](islands(701, 45, clusters=3)[0].astype(np.float64))
    lists, rows = Lists.empty(len(points), 7), np.arange(len(points), dtype=np.int32)
    lists.distances[:, 0], lists.neighbours[:, 0] = 0, rows + 1000
    leaf_join.join(points, rows + 1000, [rows[::2].copy(), rows], lists, norm)
    distances = cdist(points, points, metric)
    np.testing.assert_allclose(lists.distances, np.take_along_axis(distances, lists.neighbours - 1000, 1), rtol=1e-12)
    assert np.isclose(lists.distances, np.sort(distances)[:, :7], rtol=1e-12, atol=0).mean() > 0.999
    assert (np.diff(np.sort(lists.neighbours)) > 0).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_points_leaders_are_about_the_nearest(form):
    points = FORMS[form](islands(901, 45, clusters=3)[0].astype(np.float64))
    distances = cdist(points, leaders := points[::3].copy())
    found = leaf_join.nearest_leaders(leaders, np.zeros(len(leaders)), points, 6).neighbours
    assert (np.take_along_axis(distances, found, 1) <= 1.05 * np.sort(distances)[:, :6]).all()


def test_a_discount_comes_off_the_squared_distance():
    rng = np.random.default_rng(0)
    points, leaders, discounts = rng.normal(size=(300, 40)), rng.normal(size=(500, 40)), rng.uniform(0, 30, 500)
    squares = cdist(points, leaders, "sqeuclidean") - discounts
    found = leaf_join.nearest_leaders(leaders, discounts, points, 6)
    np.testing.assert_allclose(found.distances, np.sort(squares)[:, :6], atol=1.5)
    np.testing.assert_allclose(found.distances, np.take_along_axis(squares, found.neighbours, 1), atol=1.5)


def test_too_few_leaders_leave_gaps():
    found = leaf_join.nearest_leaders(np.array([[0.0], [5.0]]), np.zeros(2), np.array([[4.0]]), 3)
    assert found.neighbours.tolist() == [[1, 0, -1]]


def test_a_leaf_is_the_more_remote_the_farther_its_border():
    leaders, points = np.array([[0.0], [10.0], [-20.0]]), np.array([[4.0], [1.0]])
    squares, nearest = cdist(points, leaders, "sqeuclidean"), np.array([[0, 1, 2]] * 2, np.int32)
    # The borders are at 5 and -10.
    to_border = np.array([[0, 1 / 10, 14 / 20], [0, 4 / 10, 11 / 20]])
    np.testing.assert_allclose(leaf_join.remoteness(leaders, squares, nearest, 1), 2 * to_border * [0, 1, 2], 1e-6)
    assert not leaf_join.remoteness(leaders, squares, nearest, 2)[:, :2].any()
