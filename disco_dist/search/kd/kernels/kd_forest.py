"""The minimum spanning tree of one block under mutual reachability, by Borůvka on its k-d tree."""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.edges import Edges, joined, lightest_per_group, merge_along, take
from disco_dist.kernels.jit import borrowing, kernel
from disco_dist.kernels.lists import IDLE, Side
from disco_dist.kernels.norms import Norm
from disco_dist.search.kd.kernels.kd_queries import component_per_node, find_outsiders, least_core_per_node
from disco_dist.search.kd.kernels.kdtree import KDTree


def spanning_tree(tree: KDTree, core: Floats, neighbours: Indices, first_id: int, norm: Norm) -> Edges:
    """The block's tree. `neighbours` has the points within each core distance; its own count from `first_id`."""
    component = np.arange(len(core), dtype=np.int32)
    side = Side(tree.columns, core, component)
    node_core = least_core_per_node(tree.nodes, core)
    packets = np.ascontiguousarray(tree.nodes[tree.leaves, :2])
    # Per point: its lightest outgoing edge if that is known, and otherwise a bound on it.
    known = Edges(component.copy(), _denser_neighbours(core, neighbours, first_id), core.copy())

    def search(limits: Floats) -> None:
        node_component = component_per_node(tree.nodes, component)
        # Each thread tightens its own copy of the limits, so the result does not depend on timing.
        threads.each(
            lambda share: find_outsiders(
                tree, side, node_core, node_component, 0, norm,
                side, packets[share], known.weight, limits.copy(), known.weight, known.target,
            ),
            threads.shares(len(packets), 256),
        )  # fmt: skip

    used, count = merge_along(known, component)
    found = [take(known, np.flatnonzero(used))]
    while count > 1:
        limits, sizes = np.full(count, np.inf), np.zeros(count, np.int32)
        _start_round(known, component, limits, sizes)
        limits[largest := sizes.argmax()] = IDLE  # every other component merges, so the costliest can sit out
        search(limits)
        best = lightest_per_group(known, component, count)
        best.target[largest] = -1
        used, count = merge_along(best, component)
        found.append(take(best, np.flatnonzero(used)))
    return joined(found)


@kernel
def _denser_neighbours(core: Floats, neighbours: Indices, first_id: int) -> Indices:
    """Per point, a neighbour of no larger core distance, or -1. No edge is lighter than the one to it."""
    denser = np.empty(len(core), np.int32)
    for point in range(len(core)):
        chosen, least = -1, core[point]
        for rank in range(neighbours.shape[1]):
            other = neighbours[point, rank] - first_id
            if 0 <= other < len(core):
                better = (core[other] <= least) & (other != point)
                chosen, least = (other if better else chosen), (core[other] if better else least)
        denser[point] = chosen
    return denser


@borrowing
def _start_round(known: Edges, component: Indices, limits: Floats, sizes: Indices) -> None:
    """Forget outsiders that are now inside. Fill in each component's lightest known weight, and its size."""
    for point in range(len(component)):
        own, outsider = np.uint32(component[point]), known.target[point]
        sizes[own] += 1
        if outsider >= 0:
            inside = component[np.uint32(outsider)] == own
            known.target[point] = -1 if inside else outsider
            limits[own] = min(limits[own], np.inf if inside else known.weight[point])
