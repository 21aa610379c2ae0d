"""What neighbour lists say about one density level of MDCUT. Distances are reduced, and points are positions."""

import numpy as np

from disco_dist.arrays import Floats, Indices, Mask
from disco_dist.kernels.edges import find, unite
from disco_dist.kernels.jit import kernel


@kernel
def link_listed_cores(
    first: int, distances: Floats, neighbours: Indices, is_core: Mask, reach: float, parent: Indices
) -> None:
    """Unite each core point of a block, whose positions start at `first`, with the listed cores within reach."""
    for point in range(len(distances)):
        if is_core[first + point]:
            for rank in range(distances.shape[1]):
                if distances[point, rank] > reach:
                    break
                other = neighbours[point, rank]
                if is_core[other] and parent[other] != parent[first + point]:
                    unite(parent, first + point, other)


@kernel
def nearest_listed_cores(
    distances: Floats, neighbours: Indices, asking: Mask, is_core: Mask, reach: float, rows: Indices
) -> Indices:
    """Per asking point of a block, its nearest listed core within reach, or -1. Ties go to the lower input row."""
    nearest = np.full(len(distances), -1, np.int32)
    for point in range(len(distances)):
        if asking[point]:
            limit = reach
            for rank in range(distances.shape[1]):
                if distances[point, rank] > limit:
                    break
                other = neighbours[point, rank]
                if is_core[other] and (nearest[point] < 0 or rows[other] < rows[nearest[point]]):
                    nearest[point], limit = other, distances[point, rank]
    return nearest


@kernel
def unite_pairs(parent: Indices, these: Indices, those: Indices) -> None:
    """Unite the pairs, and then point every node straight at its root."""
    for pair in range(len(these)):
        unite(parent, these[pair], those[pair])
    for node in range(len(parent)):
        parent[node] = find(parent, node)
