"""The single-linkage dendrogram of a spanning tree, laid out for scoring.

It is built in two levels. Each block merges its points into the subtrees that nothing outside it can touch, and
those are then merged like single points and copied in.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.edges import Edges, find
from disco_dist.kernels.jit import kernel

NUMBER, FIRST_LEAF, SLOT = range(3)


class Dendrogram(NamedTuple):
    """Merges are numbered from the root down, the larger child first.

    So a parent precedes its children, and a path through larger children is a run of consecutive numbers.
    A slot names a place under a merge: 2 * merge for the larger child, 2 * merge + 1 for the smaller.
    """

    height: Floats  # per merge
    merge_slot: Indices  # per merge; -1 for the root
    row_slot: Indices  # per input row; -1 for an omitted row, or the only one
    order: Indices  # the rows, from the first leaf to the last


class Subtrees(NamedTuple):
    """Dendrograms end to end, their merges and slots numbered throughout. One of m leaves holds m - 1 merges."""

    sizes: Indices  # per subtree: its leaves
    height: Floats
    merge_slot: Indices
    leaf_slot: Indices
    leaf_row: Indices


def subtrees(ascending: Edges, rows: Indices, leader: int = -1) -> tuple[Subtrees, Indices]:
    """The dendrograms of a forest whose point p is input row `rows[p]`, and the subtree of each point."""
    sizes, height, merge_slot, places = arrange(ascending, np.ones(len(rows), np.int32), leader)
    leaf_slot, leaf_row, subtree = _by_leaf(places, rows, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
    return Subtrees(sizes, height, merge_slot, leaf_slot, leaf_row), subtree


def from_edges(ascending: Edges, rows: Indices, n_rows: int, leader: int = -1) -> Dendrogram:
    """The dendrogram of a connected graph whose point p is row `rows[p]`."""
    whole, _ = subtrees(ascending, rows, leader)
    row_slot = np.full(n_rows, -1, np.int32)
    row_slot[whole.leaf_row] = whole.leaf_slot
    return Dendrogram(whole.height, whole.merge_slot, row_slot, whole.leaf_row)


@kernel
def edges_of(tree: Dendrogram) -> Edges:
    """Per merge an edge between rows, which together have this dendrogram."""
    first_row = np.empty(2 * len(tree.height), np.int32)  # under each slot
    for row in tree.order[: len(first_row)]:
        first_row[tree.row_slot[row]] = row
    for merge in range(len(tree.height) - 1, 0, -1):
        first_row[tree.merge_slot[merge]] = first_row[2 * merge]
    return Edges(first_row[::2].copy(), first_row[1::2].copy(), tree.height)


def arrange(ascending: Edges, sizes: Indices, leader: int = -1) -> tuple[Indices, Floats, Indices, Indices]:
    """Merge parts that have `sizes` leaves each, leaving room for their own merges.

    The side that has the part `leader` always counts as the larger, so that its way to the root is the first path.

    Returns the sizes of the trees that result, the height and slot per merge, and each part's place: the NUMBER of
    its first merge, its FIRST_LEAF and its SLOT.
    """
    # NumPy asks for huge pages and Numba does not, which matters for arrays that are accessed at random.
    count = len(sizes)
    children, merge_height = np.empty((count, 4), np.int32), np.empty(count)
    n_merges = _kruskal(ascending, sizes, leader, np.empty((count, 2), np.int32), children, merge_height)
    del ascending
    total = int(sizes.sum()) - (count - n_merges)
    height, merge_slot = np.empty(total), np.empty(total, np.int32)
    places = np.full((count + n_merges, 3), -1, np.int32)
    return _place(children, merge_height, sizes, places, height, merge_slot), height, merge_slot, places[:count]


@kernel
def _kruskal(ascending: Edges, sizes: Indices, leader: int, top: Indices, children: Indices, height: Floats) -> int:
    """Fill in each merge's larger child, smaller child and their sizes, lowest first. Returns how many there are.

    A child below `len(sizes)` is a part, and the merges count on from there.
    """
    count, merge = len(sizes), 0
    parent = np.arange(count, dtype=np.int32)
    for part in range(count):
        top[part, 0], top[part, 1] = part, sizes[part]  # per set: its last merge and its size
    for edge in range(len(ascending.weight)):
        one, other = np.uint32(find(parent, ascending.source[edge])), np.uint32(find(parent, ascending.target[edge]))
        if one == other:
            continue
        larger = one if ((top[one, 1] >= top[other, 1]) | (one == leader)) & (other != leader) else other
        smaller = np.uint32(one ^ other ^ larger)
        children[merge, 0], children[merge, 1] = top[larger, 0], top[smaller, 0]
        children[merge, 2], children[merge, 3] = top[larger, 1], top[smaller, 1]
        height[merge] = ascending.weight[edge]
        parent[smaller] = larger
        top[larger, 0], top[larger, 1] = count + merge, top[one, 1] + top[other, 1]
        merge += 1
    return merge


@kernel
def _place(
    children: Indices, merge_height: Floats, sizes: Indices, places: Indices, height: Floats, merge_slot: Indices
) -> Indices:
    """Hand places down from each root, and return the roots' sizes."""
    count = len(sizes)
    root_sizes = np.empty(2 * count - len(places), np.int32)
    roots = leaves = 0
    for node in range(len(places) - 1, -1, -1):
        merge = node - count
        if places[node, FIRST_LEAF] < 0:
            places[node, NUMBER], places[node, FIRST_LEAF] = leaves - roots, leaves
            root_sizes[roots] = sizes[node] if merge < 0 else children[merge, 2] + children[merge, 3]
            leaves += root_sizes[roots]
            roots += 1
        if merge >= 0:
            number, leaf = np.uint32(places[node, NUMBER]), places[node, FIRST_LEAF]
            height[number], merge_slot[number] = merge_height[merge], places[node, SLOT]
            larger, smaller, passed = np.uint32(children[merge, 0]), np.uint32(children[merge, 1]), children[merge, 2]
            places[larger, NUMBER], places[smaller, NUMBER] = number + 1, number + passed
            places[larger, FIRST_LEAF], places[smaller, FIRST_LEAF] = leaf, leaf + passed
            places[larger, SLOT], places[smaller, SLOT] = 2 * number, 2 * number + 1
    return root_sizes


@kernel
def _by_leaf(places: Indices, rows: Indices, leaf_subtree: Indices) -> tuple[Indices, Indices, Indices]:
    leaf_slot, leaf_row, subtree = np.empty_like(rows), np.empty_like(rows), np.empty_like(rows)
    for point in range(len(rows)):
        leaf = np.uint32(places[point, FIRST_LEAF])
        leaf_slot[leaf], leaf_row[leaf], subtree[point] = places[point, SLOT], rows[point], leaf_subtree[leaf]
    return leaf_slot, leaf_row, subtree


@kernel
def copy_subtrees(parts: Subtrees, places: Indices, tree: Dendrogram) -> None:
    """Copy each subtree into the room that `arrange` left for it."""
    merge = leaf = 0
    for subtree, size in enumerate(parts.sizes):
        number, first_leaf, slot = places[subtree, NUMBER], places[subtree, FIRST_LEAF], places[subtree, SLOT]
        shift = 2 * (number - merge)
        for step in range(size - 1):
            tree.height[number + step] = parts.height[merge + step]
            tree.merge_slot[number + step] = parts.merge_slot[merge + step] + shift if step else slot
        for step in range(size):
            row = parts.leaf_row[leaf + step]
            tree.order[first_leaf + step] = row
            tree.row_slot[np.uint32(row)] = parts.leaf_slot[leaf + step] + shift if size > 1 else slot
        merge, leaf = merge + size - 1, leaf + size
