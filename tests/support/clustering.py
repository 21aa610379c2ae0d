"""Seeded data and comparisons for the tests of the clusterers."""

import numpy as np

from tests.support.cases import SHARED

METRICS = ("euclidean", "manhattan", "cosine", "haversine", "geographic")


def shared_set(name):
    with np.load(SHARED / f"{name}.npz") as bundle:
        return bundle["points"], bundle["labels_truth"]


def clumps(count=400, dimensions=2, seed=0, metric="euclidean"):
    """Four clumps of unequal density in noise, within the range of every metric."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(-1, 4, count)
    spread = np.array([0.01, 0.02, 0.04, 0.07, 0.4])[truth, None]
    centres = rng.uniform(-0.6, 0.6, (5, dimensions))
    centres[:, :2] = [[0.5, 0.1], [0.1, 0.5], [-0.5, 0.1], [0.1, -0.5], [0, 0]]
    points = centres[truth] + rng.uniform(-2, 2, (count, dimensions)) * spread
    return (np.degrees(points) if metric == "geographic" else points), truth


def touching_squares(count, seed=0):
    truth = np.repeat([0, 1, 2], count // 3)
    corners, sides = np.array([[0, 0], [1, 0], [4, 0]]), np.array([1, 3, 9])
    return corners[truth] + np.random.default_rng(seed).random((len(truth), 2)) * sides[truth, None], truth


def assert_same_clustering(labels, expected):
    np.testing.assert_array_equal(np.minimum(labels, 0), np.minimum(expected, 0))
    assert len(set(zip(labels, expected, strict=True))) == len(set(labels)) == len(set(expected))
