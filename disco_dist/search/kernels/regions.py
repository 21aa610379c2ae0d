"""Cutting space into regions of equal size, by hyperplanes fitted to a sample."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.codes import group_by
from disco_dist.kernels.jit import summing


class Cuts(NamedTuple):
    """Regions low..high are parted by cut (low + high) // 2 - 1, so r regions need r - 1 cuts."""

    direction: Floats  # (cuts, d)
    threshold: Floats


def fit(sample: Array, regions: int, along_axes: bool) -> Cuts:
    """Fit cuts to a sample. `along_axes` gives regions that bounding boxes describe tightly."""
    cuts = Cuts(np.zeros((regions - 1, sample.shape[1])), np.zeros(regions - 1))
    pending = [(0, regions, sample)]
    while pending:
        low, high, inside = pending.pop()
        if high - low < 2 or not len(inside):
            continue
        middle = (low + high) // 2
        cuts.direction[middle - 1] = _widest_axis(inside) if along_axes else _principal_direction(inside)
        along = inside @ cuts.direction[middle - 1]
        cuts.threshold[middle - 1] = np.quantile(along, (middle - low) / (high - low))
        below = along <= cuts.threshold[middle - 1]
        pending += [(low, middle, inside[below]), (middle, high, inside[~below])]
    return cuts


def _thinned(sample: Array) -> Floats:
    return sample[:: -(-len(sample) // 2000)].astype(np.float64)


def _widest_axis(sample: Array) -> Floats:
    low, high = np.quantile(_thinned(sample), [0.05, 0.95], axis=0)
    return np.asarray(np.eye(sample.shape[1])[np.argmax(high - low)])


def _principal_direction(sample: Array) -> Floats:
    """The principal axis of the unit directions from the median, where an outlier counts like any point."""
    rays = _thinned(sample)
    rays = _unit(rays - np.median(rays, axis=0))
    direction = _unit(np.random.default_rng(0).normal(size=(1, sample.shape[1])))[0]
    for _ in range(10):
        direction = _unit(rays @ direction @ rays)
    return np.asarray(direction)


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


@summing
def _region_of(points: Array, cuts: Cuts) -> Indices:
    direction, threshold = cuts
    region = np.empty(len(points), np.int32)
    for row in range(len(points)):
        low, high = 0, len(threshold) + 1
        while high - low > 1:
            middle, along = (low + high) >> 1, 0.0
            for axis in range(points.shape[1]):
                along += points[row, axis] * direction[np.uint64(middle - 1), axis]
            above = along > threshold[np.uint64(middle - 1)]
            low, high = low + above * (middle - low), middle + above * (high - middle)
        region[row] = low
    return region


def sort_by_region(points: Array, cuts: Cuts) -> tuple[Indices, Array]:
    """The rows in the order of their regions, and the size of each region."""
    return group_by(_region_of(points, cuts), len(cuts.threshold) + 1)
