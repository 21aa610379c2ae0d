"""HDBSCAN's condensed tree and its selections. Density is lambda = 1 / height, and infinite among duplicates."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices, Mask
from disco_dist.clustering.kernels.cuts import Sizes
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.jit import inlined, kernel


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
