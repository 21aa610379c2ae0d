"""The single-linkage dendrogram of a spanning tree, laid out for scoring."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.edges import Edges, find
from disco_dist.kernels.jit import kernel


class Dendrogram(NamedTuple):
    """Merges are numbered from the root down, the larger child first.

    So a parent precedes its children, and a path through larger children is a run of consecutive numbers.
    A slot names a place under a merge: 2 * merge for the larger child, 2 * merge + 1 for the smaller.
    """

    height: Floats  # per merge
    merge_slot: Indices  # per merge; -1 for the root
    row_slot: Indices  # per input row; -1 for an omitted row, or the only one
    order: Indices  # the rows, from the first leaf to the last


@kernel
def merges(edges: Edges, ascending: Array, count: int) -> tuple[Indices, Floats]:
    """Kruskal's algorithm. Returns (larger child, smaller child, size) and height per merge, lowest first.

    A child below `count` is a point, and any other is merge `child - count`.
    """
    parent = np.arange(count, dtype=np.int32)
    top = np.empty((count, 2), np.int32)  # per set: its last merge and its size
    for point in range(count):
        top[point, 0], top[point, 1] = point, 1
    children = np.empty((count - 1, 3), np.int32)
    height = np.empty(count - 1)
    merge = 0
    for start in range(0, len(ascending), 4096):
        # Gathered in a loop of its own, where the cache misses overlap.
        batch = ascending[start : start + 4096]
        sources, targets, weights = edges.source[batch], edges.target[batch], edges.weight[batch]
        for edge in range(len(batch)):
            one, other = np.uint32(find(parent, sources[edge])), np.uint32(find(parent, targets[edge]))
            if one == other:
                continue
            larger = one if top[one, 1] >= top[other, 1] else other
            smaller = np.uint32(one ^ other ^ larger)
            size = top[one, 1] + top[other, 1]
            children[merge, 0], children[merge, 1], children[merge, 2] = top[larger, 0], top[smaller, 0], size
            height[merge] = weights[edge]
            parent[smaller] = larger
            top[larger, 0], top[larger, 1] = count + merge, size
            merge += 1
    return children[:merge], height[:merge]


@kernel
def lay_out(children: Indices, ascending_height: Floats, rows: Indices, n_rows: int) -> Dendrogram:
    """Renumber the result of `merges`. Point p is input row `rows[p]`."""
    count = len(rows)
    height, merge_slot = np.empty(count - 1), np.full(count - 1, -1, np.int32)
    row_slot, order = np.full(n_rows, -1, np.int32), np.empty(count, np.int32)
    placed = np.zeros((count - 1, 2), np.int32)  # per merge: its new number and its first leaf
    order[0] = rows[0]
    for merge in range(count - 2, -1, -1):
        number, first_leaf = placed[merge, 0], placed[merge, 1]
        height[number] = ascending_height[merge]
        passed = 0
        for side in range(2):
            child = children[merge, side]
            if child < count:
                row_slot[rows[child]] = 2 * number + side
                order[first_leaf + passed] = rows[child]
                passed = 1
            else:
                child_number = number + max(passed, 1)  # a subtree of m leaves holds m - 1 merges
                placed[child - count, 0], placed[child - count, 1] = child_number, first_leaf + passed
                merge_slot[child_number] = 2 * number + side
                passed = children[child - count, 2]
    return Dendrogram(height, merge_slot, row_slot, order)
