"""The minimum spanning forest of a block's neighbour lists under mutual reachability, by Borůvka."""

import numpy as np

from disco_dist.arrays import Floats, Indices, Mask
from disco_dist.kernels import threads
from disco_dist.kernels.edges import Edges, joined, lightest_per_group, merge_along, no_edges, take
from disco_dist.kernels.jit import kernel

SMALLEST_SHARE = 16_384


def spanning_forest(distances: Floats, neighbours: Indices, core: Floats) -> Edges:
    """The forest of the edges that row i lists for node i. Later nodes have a core distance but no list."""
    component = np.arange(len(core), dtype=np.int32)
    spent = np.zeros(len(distances), np.bool_)
    count, found = len(core), []

    def offer(nodes: slice) -> Edges:
        _offer_listed_edges(distances, neighbours, core, component, spent, nodes, best := no_edges(count))
        return best

    while True:
        # Each share holds an edge for every component, so there are few while those are many.
        offers = threads.each(offer, threads.shares(len(distances), max(SMALLEST_SHARE, count // 4 + 1)))
        best = lightest_per_group(joined(offers), np.tile(np.arange(count, dtype=np.int32), len(offers)), count)
        used, count = merge_along(best, component)
        found.append(take(best, np.flatnonzero(used)))
        if not used.any():
            return joined(found)


@kernel
def _offer_listed_edges(
    distances: Floats, neighbours: Indices, core: Floats, component: Indices, spent: Mask, nodes: slice, best: Edges
) -> None:
    """Offer each edge to both its ends, since only one of them may list it."""
    source, target, lightest = best
    for node in range(nodes.start, nodes.stop):
        if spent[node]:
            continue
        own, spent[node] = component[node], True
        for rank in range(neighbours.shape[1]):
            other = neighbours[node, rank]
            if other < 0 or component[other] == own:
                continue
            spent[node] = False
            weight, theirs = max(distances[node, rank], core[node], core[other]), component[other]
            if weight < lightest[own]:
                source[own], target[own], lightest[own] = node, other, weight
            if weight < lightest[theirs]:
                source[theirs], target[theirs], lightest[theirs] = other, node, weight
