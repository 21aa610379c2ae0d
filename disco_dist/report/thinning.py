"""Reduce any number of points to what a picture can show, reading them a chunk at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.report.shown import Shown

GRID = 600  # cells along each axis
SAMPLE_PER_CHUNK = 4096
FAR_OUT = 10  # times the range of the middle 98% of the points
SCORE_BINS = 1001  # odd, so that a score of 0 is the middle of one


class Window(NamedTuple):
    """The corners of the rectangle that a plot shows."""

    low: Floats
    high: Floats


def thinned(
    result: Shown,
    part: str,
    window: Window,
    place: Callable[[slice], Floats],
    priority: Callable[[Array], Floats] = np.negative,
) -> tuple[Floats, Floats]:
    """The position and the `part` of one point per cell of a grid, in the order in which to paint them.

    `place` gives the positions of some rows. A cell keeps the point whose part has the highest `priority`, by default
    the lowest part. Points beyond the window are moved to its edge, and those with NaN are dropped.
    """
    kept_positions, kept_values, highest = np.zeros((GRID**2, 2)), np.zeros(GRID**2), np.full(GRID**2, -np.inf)
    for rows in result.chunks():
        positions, values = place(rows), result.part(part)[rows]
        priorities = priority(values)
        drawn = np.flatnonzero(~np.isnan(priorities) & ~np.isnan(positions).any(axis=1))
        positions, priorities = np.clip(positions[drawn], *window), priorities[drawn]
        column, row = np.minimum((positions - window.low) / (window.high - window.low) * GRID, GRID - 1).astype(int).T
        cells = row * GRID + column
        np.maximum.at(highest, cells, priorities)
        winners = np.flatnonzero(priorities == highest[cells])
        kept_positions[cells[winners]], kept_values[cells[winners]] = positions[winners], values[drawn[winners]]
    filled = np.flatnonzero(highest > -np.inf)
    filled = filled[np.argsort(highest[filled], kind="stable")]
    return kept_positions[filled], kept_values[filled]


def map_window(result: Shown) -> tuple[Window, bool]:
    """What the maps show, and whether points lie beyond it: a few remote ones must not shrink the rest to a dot."""
    rng, extremes, samples = np.random.default_rng(0), [], []
    for chunk in result.chunks():
        positions = result.projection[chunk]
        if len(positions := positions[~np.isnan(positions[:, 0])]):
            extremes += [positions.min(axis=0), positions.max(axis=0)]
            samples.append(rng.choice(positions, min(len(positions), SAMPLE_PER_CHUNK), replace=False))
    least, most = np.min(extremes, axis=0), np.max(extremes, axis=0)
    low, high = np.quantile(np.concatenate(samples), [0.01, 0.99], axis=0)
    reach = high - low if result.projection.kind == "line" else np.full(2, (high - low).max())
    shows_all = (reach == 0) | (result.projection.kind == "globe")
    low = np.where(shows_all | (least >= low - FAR_OUT * reach), least, low - reach / 4)
    high = np.where(shows_all | (most <= high + FAR_OUT * reach), most, high + reach / 4)
    # Points that share a coordinate still need an axis of some length.
    padding = np.where(high > low, 0, np.maximum((high - low).max() / 10 or 1, np.abs(high) * 1e-12))
    return Window(low - padding, high + padding), bool((least < low).any() or (most > high).any())


def score_histograms(result: Shown, clusters: Array) -> Array:
    """Counts of scores in equal bins from -1 to 1, a row for each of `clusters`, which may include NOISE."""
    # Two spare slots at the end let the negative codes index this table too.
    slot_of = np.full(result.summary["n_clusters"] + 2, -1)
    slot_of[clusters] = np.arange(len(clusters))
    counts = np.zeros(len(clusters) * SCORE_BINS, np.int64)
    for chunk in result.chunks():
        slots = slot_of[result.part("cluster")[chunk]]
        bins = np.minimum((result.part("scores")[chunk][slots >= 0] + 1) / 2 * SCORE_BINS, SCORE_BINS - 1).astype(int)
        counts += np.bincount(slots[slots >= 0] * SCORE_BINS + bins, minlength=len(counts))
    return counts.reshape(len(clusters), SCORE_BINS)
