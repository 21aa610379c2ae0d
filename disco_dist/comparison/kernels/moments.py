"""Means and scatter of groups of points, in a form that can be merged without losing digits."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, end_to_end
from disco_dist.kernels.jit import kernel


class Moments(NamedTuple):
    """The mean, `anchor + offset`, and scatter of groups. An anchor is a member, so differences from it are small."""

    size: Array
    anchor: Floats  # (groups, dimensions)
    offset: Floats  # (groups, dimensions)
    scatter: Array  # the sum of squared distances to the mean


@kernel
def of_points(points: Array, rows: Array, group: Array, n_groups: int) -> Moments:
    """Point `rows[i]` is in group `group[i]`, and no group is empty."""
    size, scatter = np.zeros(n_groups), np.zeros(n_groups)
    anchor, offset = np.zeros((n_groups, points.shape[1])), np.zeros((n_groups, points.shape[1]))
    for member in range(len(rows)):
        point, own = points[rows[member]], group[member]
        size[own] += 1
        for axis in range(len(point)):
            if size[own] == 1:
                anchor[own, axis] = point[axis]
            # Welford's update.
            step = (point[axis] - anchor[own, axis]) - offset[own, axis]
            offset[own, axis] += step / size[own]
            scatter[own] += step * step * (1 - 1 / size[own])
    return Moments(size, anchor, offset, scatter)


def merged(parts: Moments, group: Array) -> Moments:
    """Merge the parts that have the same group. The result is in the sorted order of the groups."""
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    size, anchor = np.bincount(group, parts.size), parts.anchor[first]
    means = (parts.anchor - anchor[group]) + parts.offset
    offset = np.zeros_like(anchor)
    np.add.at(offset, group, means * (parts.size / size[group])[:, None])
    apart = np.square(means - offset[group]).sum(axis=1)
    return Moments(size, anchor, offset, np.bincount(group, parts.scatter + parts.size * apart))


def concatenated(parts: list[Moments]) -> Moments:
    return Moments(*end_to_end(parts))
