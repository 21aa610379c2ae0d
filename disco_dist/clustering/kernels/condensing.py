"""HDBSCAN's hierarchy: one order for tied merges, the condensed tree, and its selections.

Density is lambda = 1 / height, and infinite among duplicates.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.clustering.kernels.cuts import Sizes
from disco_dist.dendrogram.kernels.merges import Dendrogram, from_edges
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.edges import Edges
from disco_dist.kernels.jit import inlined, kernel

POINT_BITS = 32
POINT_MASK = 2**POINT_BITS - 1


class Condensed(NamedTuple):
    """Node 0 is all the points, and a parent precedes its children."""

    parent: Indices  # per node; -1 for the root
    size: Indices
    birth: Floats  # the density at which the node splits from its parent
    peak: Floats  # the highest density of any point under it
    stability: Floats  # the excess of mass
    last_node: Indices  # per merge: the last node that holds its points
    departure: Floats  # per merge: the density at which a point that hangs from it leaves that node


@inlined
def _splits(tree: Dendrogram, sizes: Sizes, merge: int, min_cluster_size: int) -> bool:
    # Identical points merge in an arbitrary order, which must not part them.
    return bool(sizes.smaller[merge] >= min_cluster_size and tree.height[merge] > 0)


@kernel
def condense(tree: Dendrogram, sizes: Sizes, min_cluster_size: int) -> Condensed:
    n_merges, n_nodes = len(tree.height), 1
    for merge in range(n_merges):
        n_nodes += 2 * _splits(tree, sizes, merge, min_cluster_size)
    parent, size = np.full(n_nodes, -1, np.int32), np.full(n_nodes, n_merges + 1, np.int32)
    birth, peak, stability = np.zeros(n_nodes), np.zeros(n_nodes), np.zeros(n_nodes)
    last_node, departure = np.zeros(n_merges, np.int32), np.empty(n_merges)
    newest = 0
    for merge in range(n_merges):
        whole, smaller = sizes.whole[merge], sizes.smaller[merge]
        if merge:
            above = tree.merge_slot[merge] >> 1
            last_node[merge], departure[merge] = last_node[above], departure[above]
            if whole < min_cluster_size:
                continue
            if _splits(tree, sizes, above, min_cluster_size):
                newest += 1
                parent[newest], size[newest], birth[newest] = last_node[above], whole, departure[above]
                last_node[merge] = newest
        node, density = last_node[merge], 1 / tree.height[merge]
        ends = smaller >= min_cluster_size or whole - smaller < min_cluster_size
        departure[merge] = peak[node] = density
        stability[node] += (density - birth[node]) * (whole if ends else smaller)
    for node in range(n_nodes - 1, 0, -1):
        peak[parent[node]] = max(peak[parent[node]], peak[node])
    return Condensed(parent, size, birth, peak, stability, last_node, departure)


@kernel
def stable_nodes(parent: Indices, stability: Floats) -> Mask:
    """The nodes, other than the root, that are at least as stable as the best choice among their descendants."""
    stable, below = np.zeros(len(parent), np.bool_), np.zeros(len(parent))
    for node in range(len(parent) - 1, 0, -1):
        stable[node] = stability[node] >= below[node]
        below[parent[node]] += max(stability[node], below[node])
    return stable


@kernel
def highest_marked(parent: Indices, marked: Mask) -> Indices:
    """Per node, the highest marked node among itself and its ancestors below the root, or NOISE."""
    owner = np.full(len(parent), NOISE, np.int32)
    for node in range(1, len(parent)):
        inherited = owner[parent[node]]
        owner[node] = node if inherited == NOISE and marked[node] else inherited
    return owner


def untied(tree: Dendrogram) -> Dendrogram:
    """The dendrogram with tied merges in a fixed order: the largest group first, then by first row."""
    rows = np.flatnonzero(tree.row_slot >= 0).astype(np.int32) if len(tree.height) else tree.order
    return from_edges(_ordered_edges(tree, tree.row_slot[rows]), rows, len(tree.row_slot))


@kernel
def _ordered_edges(tree: Dendrogram, point_slot: Indices) -> Edges:
    """Edges from the first group of each tie to its other groups, with every tie after those under it."""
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
    """Add a group's key, which sorts by falling size and has its first point in the low bits."""
    keys[ends[meeting]] = (-np.int64(size) << POINT_BITS) | first_point
    ends[meeting] += 1
