"""An index for many dimensions: k-means cells, each cut into shells by distance from its centre.

The triangle inequality rules out whole shells, and a centre keeps the dot products of its points well-conditioned.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.norms import SQUARED, Norm
from disco_dist.search.kernels import regions
from disco_dist.search.products.kernels.distances import plain_distance

CELL_SIZE = 1024  # on average
SHELL_SIZE = 1024  # at most
BATCH = 2048  # rows per matrix product
MANY_TIES = 256
START, STOP, CELL = range(3)
Assign = Callable[[Array, Floats], Array]  # such as `nearest_centres`


class Cells(NamedTuple):
    centres: Floats  # (cells, d)
    shells: Indices  # (shells, 3): START, STOP, CELL
    radius: Floats  # per point, ascending in each cell: the plain (not reduced) distance to its centre


def build(points: Array, norm: Norm, rng: np.random.Generator, nearest: Assign) -> tuple[Cells, Indices]:
    """Return the index, and the order of the rows that it describes."""
    count = -(-len(points) // CELL_SIZE)
    sample = points[rng.choice(len(points), min(len(points), 32 * count), replace=False)]
    centres = sample[:count].astype(np.float64)
    for step in range(6):
        cell = nearest(sample, centres)
        move_to_means(centres, sample, cell)
        if step < 4:
            _reseed(centres, sample, cell)
    # Cells that follow each other then lie near each other, and a batch of their points meets few others.
    centres = centres[regions.sort_by_region(centres, regions.fit(centres, -(-count // 4), along_axes=False))[0]]
    cell = nearest(points, centres)
    used = np.bincount(cell, minlength=count) > 0
    centres, cell = centres[used], (np.cumsum(used) - 1)[cell]
    radius = np.concatenate(
        threads.each(lambda rows: _radii(points[rows], centres, cell[rows], norm), threads.shares(len(cell), BATCH))
    )
    by_radius = _by_radius(points, radius)
    order = by_radius[np.argsort(cell[by_radius], kind="stable")].astype(np.int32)
    radius = radius[order]
    return Cells(centres, shells_of(np.bincount(cell), radius), radius), order


def _by_radius(points: Array, radius: Floats) -> Array:
    """The order of the radii. Where many tie, duplicates follow each other, so that a search can skip them."""
    order = np.argsort(radius)
    ascending = radius[order]
    if not (ascending[MANY_TIES:] == ascending[:-MANY_TIES]).any():
        return order
    anywhere = np.random.default_rng(0).normal(size=(1, points.shape[1])) * ascending[-1] + points[order[0]]
    return np.lexsort((_radii(points, anywhere, np.zeros(len(points), np.intp), SQUARED), radius))


def nearest_centres(points: Array, centres: Floats) -> Array:
    """Each point's nearest centre, in the points' own precision, since rounding only makes cells looser."""
    origin = np.median(centres, axis=0)
    scale = np.median(np.abs(centres - origin).max(axis=1)) or 1.0
    precision: type[np.floating] = np.float32 if points.dtype == np.float32 else np.float64
    with np.errstate(all="ignore"):
        origin, moved = origin.astype(precision), ((centres - origin) / scale).astype(precision)
        half_norms = np.einsum("ij,ij->i", moved, moved) / 2

    def nearest(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            closeness = (points[rows] - origin) / precision(scale) @ moved.T
            closeness -= half_norms
        return np.asarray(closeness.argmax(axis=1))

    return np.concatenate(threads.each(nearest, threads.slices(len(points), BATCH // 4)))


def _reseed(centres: Floats, sample: Array, cell: Array) -> None:
    """Move the least used centres into the loosest cells, which are likely to straddle clusters."""
    radius, sizes = _radii(sample, centres, cell, SQUARED), np.bincount(cell, minlength=len(centres))
    by_radius = np.lexsort((radius, cell))
    # A quantile, so that noise does not make a cell look loose.
    outer = by_radius[np.maximum(np.cumsum(sizes) - 1 - sizes // 4, 0)]
    moved = len(centres) // 6
    centres[np.argsort(sizes)[:moved]] = sample[outer[np.argsort(-radius[outer] * np.sqrt(sizes))[:moved]]]


@kernel
def move_to_means(centres: Floats, sample: Array, cell: Array) -> None:
    seen = np.zeros(len(centres))
    for row in range(len(sample)):
        own = cell[row]
        seen[own] += 1
        for axis in range(sample.shape[1]):
            centres[own, axis] += (sample[row, axis] - centres[own, axis]) / seen[own]


@kernel
def _radii(points: Array, centres: Floats, cell: Array, norm: Norm) -> Floats:
    radius = np.empty(len(points))
    for row in range(len(points)):
        radius[row] = plain_distance(points, row, centres, cell[row], norm)
    return radius


@kernel
def shells_of(sizes: Array, radius: Floats) -> Indices:
    """Cut the cells into shells. Outlying points get their own, so that they do not widen a cluster's."""
    shells = np.empty((len(radius), 3), np.int32)
    count, cell_stop = 0, 0
    for cell, size in enumerate(sizes):
        start, cell_stop = cell_stop, cell_stop + size
        typical = radius[start + size // 2]
        while start < cell_stop:
            left = cell_stop - start
            stop = start + -(-left // -(-left // SHELL_SIZE))
            widest = 2 * max(typical, radius[start])
            stop = start + np.searchsorted(radius[start:stop], widest, side="right")
            shells[count, START], shells[count, STOP], shells[count, CELL] = start, stop, cell
            count, start = count + 1, stop
    return shells[:count].copy()
