"""Reduce any number of points to what a picture can show, reading them a chunk at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.kernels.codes import NOISE
from disco_dist.result import Result

GRID = 600  # cells along each axis
SAMPLE_PER_CHUNK = 4096
FAR_OUT = 10  # times the range of the middle 98% of the points
SCORE_BINS = 1001  # odd, so that a score of 0 is the middle of one


class Window(NamedTuple):
    low: Floats
    high: Floats


class Marks(NamedTuple):
    """Points to draw. Where they overlap, the lowest `order` shows. `value` decides the colour."""

    positions: Floats
    order: Floats
    value: Array


def thinned(chunks: Iterable[Marks], window: Window) -> Marks:
    """From each cell of a grid, the mark of lowest order; the highest comes first, to be painted over.

    Marks beyond the window are moved to its edge, and those with NaN are dropped.
    """
    kept = Marks(np.zeros((GRID**2, 2)), np.full(GRID**2, np.inf), np.zeros(GRID**2))
    for chunk in chunks:
        drawn = ~np.isnan(chunk.order) & ~np.isnan(chunk.positions).any(axis=1)
        positions, order = np.clip(chunk.positions[drawn], *window), chunk.order[drawn]
        column, row = np.minimum((positions - window.low) / (window.high - window.low) * GRID, GRID - 1).astype(int).T
        cells = row * GRID + column
        np.minimum.at(kept.order, cells, order)
        lowest = np.flatnonzero(order == kept.order[cells])
        kept.positions[cells[lowest]], kept.value[cells[lowest]] = positions[lowest], chunk.value[drawn][lowest]
    filled = np.flatnonzero(kept.order < np.inf)
    filled = filled[np.argsort(-kept.order[filled], kind="stable")]
    return Marks(*(array[filled] for array in kept))


def map_window(result: Result) -> tuple[Window, bool]:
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
    has_room = (reach == 0) | (result.projection.kind == "globe")
    low = np.where(has_room | (least >= low - FAR_OUT * reach), least, low - reach / 4)
    high = np.where(has_room | (most <= high + FAR_OUT * reach), most, high + reach / 4)
    # Points that share a coordinate still need an axis of some length.
    padding = np.where(high > low, 0, np.maximum((high - low).max() / 10 or 1, np.abs(high) * 1e-12))
    return Window(low - padding, high + padding), bool((least < low).any() or (most > high).any())


def score_histograms(result: Result, clusters: Array) -> Array:
    """Counts of scores in equal bins from -1 to 1, a row for each of `clusters`, which may include NOISE."""
    # Two spare slots at the end let the negative codes index this table too.
    slot_of = np.full(result.summary["n_clusters"] + 2, -1)
    slot_of[clusters] = np.arange(len(clusters))
    counts = np.zeros(len(clusters) * SCORE_BINS, np.int64)
    for chunk in result.chunks():
        slots = slot_of[result.part("cluster")[chunk]]
        bins = np.minimum((result.samples[chunk][slots >= 0] + 1) / 2 * SCORE_BINS, SCORE_BINS - 1).astype(int)
        counts += np.bincount(slots[slots >= 0] * SCORE_BINS + bins, minlength=len(counts))
    return counts.reshape(len(clusters), SCORE_BINS)


def by_label(result: Result, window: Window) -> Marks:
    """Clusters cover noise. Among them chance decides, so that clusters that overlap look mixed."""
    rng = np.random.default_rng(0)

    def marks(chunk: slice) -> Marks:
        cluster = result.part("cluster")[chunk]
        return Marks(result.projection[chunk], rng.random(len(cluster)) + (cluster == NOISE), cluster)

    return thinned(map(marks, result.chunks()), window)


def by_score(result: Result, window: Window) -> Marks:
    def marks(chunk: slice) -> Marks:
        scores = result.samples[chunk]
        return Marks(result.projection[chunk], scores, scores)

    return thinned(map(marks, result.chunks()), window)


def noise_parts(result: Result) -> Marks:
    def marks(chunk: slice) -> Marks:
        sparse = result.part("sparse")[chunk]
        return Marks(np.column_stack([sparse, result.part("far")[chunk]]), sparse, sparse)

    return thinned(map(marks, result.chunks()), Window(np.full(2, -1.0), np.full(2, 1.0)))
