"""Metrics and extreme numbers, on both kinds of index."""

import numpy as np
import pytest

from disco_dist.api import build_tree, disco_samples, disco_score
from disco_dist.errors import InputError
from tests import oracle
from tests.support.cases import awkward_points

LABELS = np.arange(300) % 4 - 1


def check(points, metric="euclidean", **options):
    expected = oracle.parts(points, LABELS, metric=metric)
    result = build_tree(points, metric=metric, block_size=110, **options).score(LABELS)
    np.testing.assert_allclose(result.samples, expected["scores"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.part("core_distance"), expected["core_distance"], rtol=1e-9)


def clumps(dimensions):
    return awkward_points(np.random.default_rng(dimensions), "clumps", 300, dimensions)


@pytest.mark.parametrize("dimensions", [3, 30])
@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_metrics(metric, dimensions):
    check(clumps(dimensions), metric)


@pytest.mark.parametrize("metric", ["haversine", "geographic"])
def test_great_circles_cross_the_date_line_and_the_poles(metric):
    degrees = np.random.default_rng(0).uniform([-90, -180], [90, 180], (300, 2))
    check(degrees if metric == "geographic" else np.radians(degrees), metric)


def test_proportional_rows_are_identical_under_cosine():
    points = np.outer(np.arange(1, 11), [1, 3, 7])
    assert not build_tree(points, metric="cosine").core_distances.any()


@pytest.mark.parametrize("dimensions", [2, 30])
@pytest.mark.parametrize("change", ["1e160", "1e-160", "moved", "outlier", "extreme outlier", "tiny beside one"])
def test_extreme_numbers(change, dimensions):
    points = clumps(dimensions)
    first = (np.arange(300) == 0)[:, None]
    check(
        {
            "1e160": points * 1e160,
            "1e-160": points * 1e-160,
            "moved": points + 1e9,
            "outlier": np.where(first, 1e12, points),
            "extreme outlier": np.where(first, 1e200, points),
            "tiny beside one": np.where(first, 1, points * 1e-170),
        }[change]
    )


def test_uint8_does_not_wrap():
    check(np.random.default_rng(0).integers(0, 256, (300, 30), dtype=np.uint8))


def test_omitted_rows_score_nan_and_change_nothing_else():
    points, labels = clumps(2), LABELS.copy()
    points[[3, 200]], labels[[3, 200]] = [[np.nan, 0], [1, np.inf]], [-3, -2]
    kept = np.isfinite(points).all(axis=1)
    scores = disco_samples(points, labels, nan_policy="omit", block_size=100)
    assert np.isnan(scores[~kept]).all()
    np.testing.assert_allclose(scores[kept], oracle.samples(points[kept], labels[kept]), atol=1e-9)
    assert disco_score(points, labels, nan_policy="omit") == pytest.approx(scores[kept].mean())


@pytest.mark.parametrize(
    ("metric", "row", "message"),
    [
        ("cosine", [0, 0], "row 5 of points is all zeros"),
        ("haversine", [48.1, 11.6], "looks like degrees"),
        ("geographic", [120, 30], "latitude beyond 90"),
        ("euclidean", [1e300, 0], "rescale"),
    ],
)
def test_rows_that_a_metric_cannot_measure(metric, row, message):
    with pytest.raises(InputError, match=message):
        build_tree([[0.1, 0.2]] * 5 + [row], metric=metric)


def test_nanosecond_timestamps_keep_every_digit():
    offsets = np.random.default_rng(0).integers(0, 1000, (300, 2))
    scores = disco_samples(offsets + 1_700_000_000_000_000_001, LABELS)
    np.testing.assert_allclose(scores, oracle.samples(offsets, LABELS), atol=1e-9)
