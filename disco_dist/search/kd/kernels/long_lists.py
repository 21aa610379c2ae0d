"""Searching a k-d tree for many neighbours, one query at a time. A heap takes one in log k steps, and a list in k."""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.jit import inlined, kernel
from disco_dist.kernels.norms import Norm
from disco_dist.kernels.simd import WIDTH, lowest_lane
from disco_dist.search.kd.kernels.kd_queries import within
from disco_dist.search.kd.kernels.kdtree import AXIS, LEFT, START, STOP, KDTree

SHORTEST = 200


@inlined
def _replace_top(heap: Floats, ids: Indices, size: int, distance: float, neighbour: int) -> None:
    place, child = np.uint64(0), np.uint64(1)
    while child < size:
        child += np.uint64(heap[min(child + np.uint64(1), np.uint64(size - 1))] > heap[child])
        if heap[child] <= distance:
            break
        heap[place], ids[place] = heap[child], ids[child]
        place, child = child, child + child + np.uint64(1)
    heap[place], ids[place] = distance, neighbour


@inlined
def _to_box(queries: Floats, query: int, boxes: Floats, node: int, norm: Norm) -> float:
    total = 0.0
    for axis in range(len(queries)):
        gap = max(boxes[node, 0, axis] - queries[axis, query], queries[axis, query] - boxes[node, 1, axis], 0.0)
        total += gap * gap if norm.is_squared else gap
    return total


@kernel
def improve_neighbours(
    tree: KDTree, first_id: int, norm: Norm, queries: Floats, packets: Indices, distances: Floats, neighbours: Indices
) -> None:
    """The same as `kd_queries.improve_neighbours`, for long lists."""
    nodes, boxes, width = tree.nodes, tree.boxes, distances.shape[1]
    heap, ids = np.empty(width), np.empty(width, np.int32)
    to_leaf, stack = np.empty(WIDTH), np.empty(len(nodes) + 1, np.int32)
    for number in range(len(packets)):
        for query in range(packets[number, 0], packets[number, 1]):
            for rank in range(width):  # in descending order, a list is a heap
                heap[rank], ids[rank] = distances[query, width - 1 - rank], neighbours[query, width - 1 - rank]
            stack[0], depth, has_changed = 0, 1, False
            while depth:
                depth -= 1
                node = stack[depth]
                if _to_box(queries, query, boxes, node, norm) >= heap[0]:
                    continue
                left, axis, first = nodes[node, LEFT], nodes[node, AXIS], nodes[node, START]
                if left:
                    right_first = queries[axis, query] > boxes[left, 1, axis]
                    stack[depth], stack[depth + 1], depth = left + 1 - right_first, left + right_first, depth + 2
                    continue
                hits = within(tree.columns, first, nodes[node, STOP], queries, query, heap[0], norm, to_leaf)
                while hits:
                    hit, hits = lowest_lane(hits), hits & (hits - 1)
                    if to_leaf[hit] < heap[0]:
                        _replace_top(heap, ids, width, to_leaf[hit], first_id + first + hit)
                        has_changed = True
            for last in range(width - 1 if has_changed else -1, -1, -1):
                distances[query, last], neighbours[query, last] = heap[0], ids[0]
                _replace_top(heap, ids, last, heap[last], ids[last])
