"""One order for merges of equal height, so that what is read from a dendrogram does not depend on how it was built."""

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram, from_edges
from disco_dist.kernels.edges import Edges
from disco_dist.kernels.jit import kernel

POINT_BITS = 32
POINT_MASK = 2**POINT_BITS - 1


def untied(tree: Dendrogram) -> Dendrogram:
    """The same heights between all rows. Groups that meet at one height join largest first, then by first row."""
    rows = np.flatnonzero(tree.row_slot >= 0).astype(np.int32) if len(tree.height) else tree.order
    return from_edges(_ordered_edges(tree, tree.row_slot[rows]), rows, len(tree.row_slot))


@kernel
def _ordered_edges(tree: Dendrogram, point_slot: Indices) -> Edges:
    """From the first group of each meeting to the others, with every meeting after those under it."""
    height, merge_slot = tree.height, tree.merge_slot
    count = len(height)
    meeting = np.arange(count, dtype=np.int32)  # per merge, the highest of the tied merges that it is one of
    ends = np.zeros(count, np.int32)  # per meeting, first how many groups it has
    for merge in range(count):
        if merge and height[merge] == height[merge_slot[merge] >> 1]:
            meeting[merge] = meeting[merge_slot[merge] >> 1]
        ends[meeting[merge]] += 1 + (meeting[merge] == merge)
    starts, total = np.empty(count, np.int32), 0
    for merge in range(count):
        starts[merge], total = total, total + ends[merge]
    keys = np.empty(total, np.int64)
    ends = starts.copy()
    for point in range(len(point_slot) if count else 0):
        _enter(keys, ends, meeting[point_slot[point] >> 1], 1, point)
    edges = Edges(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))
    edge = 0
    for merge in range(count - 1, -1, -1):
        if meeting[merge] != merge:
            continue
        groups = keys[starts[merge] : ends[merge]]
        if len(groups) > 2:
            groups.sort()
        elif groups[0] > groups[1]:
            groups[0], groups[1] = groups[1], groups[0]
        size, first = 0, len(point_slot)
        for place, key in enumerate(groups):
            size, first = size - (key >> POINT_BITS), min(first, key & POINT_MASK)
            if place:
                edges.source[edge], edges.target[edge] = groups[0] & POINT_MASK, key & POINT_MASK
                edges.weight[edge] = height[merge]
                edge += 1
        if merge:
            _enter(keys, ends, meeting[merge_slot[merge] >> 1], size, first)
    return edges


@kernel
def _enter(keys: Array, ends: Indices, meeting: int, size: int, first_point: int) -> None:
    """A group's key sorts by falling size, and has its first point in the low bits."""
    keys[ends[meeting]] = (-np.int64(size) << POINT_BITS) | first_point
    ends[meeting] += 1
