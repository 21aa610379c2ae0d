"""Peaks and saddles of a density on a neighbour graph. A point's list leaves itself out, and has the nearest first."""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.edges import Edges, find
from disco_dist.kernels.jit import kernel


@kernel
def climb(densest_first: Indices, neighbours: Indices) -> Indices:
    """Per point, the peak that it reaches by stepping to its nearest denser neighbour."""
    peak = np.full(len(neighbours), -1, np.int32)
    for point in densest_first:
        reached = point
        for other in neighbours[point]:
            if peak[other] >= 0:
                reached = peak[other]
                break
        peak[point] = reached
    return peak


@kernel
def merge_low_peaks(saddles: Edges, density: Floats, least_prominence: float) -> Indices:
    """Per peak, the one that absorbs it. `saddles` join peaks, highest first, and weigh their density."""
    parent = np.arange(len(density), dtype=np.int32)
    for edge in range(len(saddles.weight)):
        high, low = find(parent, saddles.source[edge]), find(parent, saddles.target[edge])
        if density[high] < density[low]:
            high, low = low, high
        if density[low] - saddles.weight[edge] < least_prominence:
            parent[low] = high
    for point in range(len(parent)):
        parent[point] = find(parent, point)
    return parent


@kernel
def spread_labels(labels: Indices, densest_first: Indices, neighbours: Indices) -> None:
    """Give each NOISE point the label of its nearest labelled neighbour, in place, as far as the lists reach."""
    has_spread = True
    while has_spread:
        has_spread = False
        for point in densest_first:
            if labels[point] == NOISE:
                for other in neighbours[point]:
                    if labels[other] != NOISE:
                        labels[point], has_spread = labels[other], True
                        break


@kernel
def highest_saddles(labels: Indices, n_clusters: int, density: Floats, neighbours: Indices) -> Floats:
    """Per cluster, the highest density at which it touches another; -inf if it touches none."""
    saddle = np.full(n_clusters, -np.inf)
    for point in range(len(labels)):
        own = labels[point]
        for other in neighbours[point]:
            theirs = labels[other]
            if theirs != own and theirs != NOISE and own != NOISE:
                level = min(density[point], density[other])
                saddle[own], saddle[theirs] = max(saddle[own], level), max(saddle[theirs], level)
    return saddle
