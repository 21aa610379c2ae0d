"""MDCUT's density levels: the places where sorted k-distance curves step from one plateau to the next."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from disco_dist.arrays import Floats

FEWEST_INTERVALS, MOST_INTERVALS = 8, 100
STEPS_PER_INTERVAL = 4
LEAST_SLOPE = 0.001
COVERAGE_GAP = 0.05

FLAT_TENSION = 15


class Level(NamedTuple):
    k: int
    eps: float


class ChangePoint(NamedTuple):
    coverage: float  # the share of points whose k-distance is within eps
    eps: float
    k: int


def change_points(k: int, ascending: Floats, steepness: float) -> list[ChangePoint]:
    """The places where the sorted distances to the k-th neighbour step from one plateau to the next."""
    positive = ascending[np.searchsorted(ascending, 0, side="right") :]
    if len(positive) < 2:
        return []
    intervals = int(np.clip(round(len(ascending) ** 0.5), FEWEST_INTERVALS, MOST_INTERVALS))
    ranks = np.linspace(0, len(positive) - 1, intervals + 1)
    below, above = positive[np.floor(ranks).astype(int)], positive[np.ceil(ranks).astype(int)]
    knots = below + (above - below) * (ranks % 1)
    # Scaled by a power of two, which is exact, so that products of differences stay in range.
    scale = 2.0 ** np.frexp(knots[intervals // 2])[1]
    places = np.arange(STEPS_PER_INTERVAL * intervals + 1) / STEPS_PER_INTERVAL
    curve = exponential_spline(knots / scale, places) * scale
    return [
        ChangePoint(int(np.searchsorted(ascending, eps, side="right")) / len(ascending), eps, k)
        for eps in _thresholds(curve, steepness)
    ]


def _thresholds(curve: Floats, steepness: float) -> list[float]:
    """The steepest place of each rise between two valleys, and then where the last valley ends."""
    slopes = np.maximum(LEAST_SLOPE, np.log(curve[STEPS_PER_INTERVAL:] / curve[:-STEPS_PER_INTERVAL]))
    thresholds: list[float] = []
    flattest, knee, steepest = np.inf, None, (0.0, 0.0)
    for slope, height in zip(slopes.tolist(), curve[STEPS_PER_INTERVAL // 2 :].tolist(), strict=False):
        if knee is None:
            flattest = min(flattest, slope)
            if slope > steepness * flattest:
                knee, steepest = height, (slope, height)
        elif slope > steepest[0]:
            steepest = slope, height
        elif slope < steepest[0] / 2:
            thresholds.append(steepest[1])
            flattest, knee = slope, None
    return [*thresholds, float(curve[-1]) if knee is None else knee]


def agreed_levels(points: Iterable[ChangePoint], n_curves: int) -> tuple[Level, ...]:
    """A level for each coverage at which at least half of the curves change, by ascending eps."""
    ordered = sorted(points)
    if not ordered:
        return ()
    groups = [[ordered[0]]]
    for before, point in pairwise(ordered):
        if point.coverage - before.coverage > COVERAGE_GAP:
            groups.append([])
        groups[-1].append(point)
    support = [len({point.k for point in group}) for group in groups]
    needed = min(n_curves / 2, max(support))
    middles = [group[len(group) // 2] for group, count in zip(groups, support, strict=True) if count >= needed]
    return tuple(Level(point.k, point.eps) for point in sorted(middles, key=lambda point: (point.eps, point.k)))


def exponential_spline(knots: Floats, places: Floats) -> Floats:
    """The spline through ascending positive `knots` at `places`, kept between the knots on either side."""
    tension = np.zeros(len(knots) - 1)
    against_the_data = np.diff(knots, 2) * _second_derivatives(knots, tension)[1:-1] <= 0
    tense = np.append(against_the_data, False) | np.append(False, against_the_data)
    rise = np.diff(knots) / knots[1:]
    tension[tense] = np.where(rise == 0, FLAT_TENSION, 4 + 1 / (0.1 + rise))[tense]
    second = _second_derivatives(knots, tension)

    left = np.minimum(places.astype(int), len(knots) - 2)
    along = places - left
    values = knots[left] * (1 - along) + knots[left + 1] * along
    values += second[left] * _bend(1 - along, tension[left]) + second[left + 1] * _bend(along, tension[left])
    return np.asarray(np.clip(values, knots[left], knots[left + 1]))


def _second_derivatives(knots: Floats, tension: Floats) -> Floats:
    u = np.where(tension > 0, tension, 1)
    own = np.where(tension > 0, (u * np.cosh(u) - np.sinh(u)) / (u**2 * np.sinh(u)), 1 / 3)
    beside = np.where(tension > 0, (np.sinh(u) - u) / (u**2 * np.sinh(u)), 1 / 6)
    bands = np.stack([beside[:-1], own[:-1] + own[1:], beside[1:]])
    return np.pad(solve_banded((1, 1), bands, np.diff(knots, 2)), 1)


def _bend(along: Floats, tension: Floats) -> Floats:
    u = np.where(tension > 0, tension, 1)
    return np.where(tension > 0, (np.sinh(u * along) / np.sinh(u) - along) / u**2, (along**3 - along) / 6)
