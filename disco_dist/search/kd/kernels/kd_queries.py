"""Searching a k-d tree with a whole leaf of queries at once, one query per SIMD lane.

Distances are reduced: squared for the Euclidean metric, as they are for Manhattan.
Queries are the `columns` of a tree, and `packets` is (m, 2): ranges of at most WIDTH neighbouring ones.
Most leaves concern only a few of a packet's queries. Those then go one by one, with a lane for each point of the leaf.
"""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.jit import inlined, kernel
from disco_dist.kernels.lists import IDLE, Side
from disco_dist.kernels.norms import Norm
from disco_dist.kernels.simd import (
    WIDTH,
    Lanes,
    choose,
    lane_count,
    less,
    load,
    lowest_lane,
    maximum,
    spread,
    store,
    unequal,
)
from disco_dist.search.kd.kernels.kdtree import AXIS, LEFT, START, STOP, KDTree

FEW_QUERIES = 10
MIXED = -1


@inlined
def _pack(queries: Floats, start: int, packet: Floats) -> None:
    for axis in range(len(packet)):
        store(packet, axis * WIDTH, load(queries, axis * queries.shape[1] + start))


@inlined
def _to_point(many: Floats, start: int, one: Floats, place: int, norm: Norm) -> Lanes:
    """The distances from WIDTH columns of `many` to one column of `one`."""
    total = spread(0.0)
    for axis in range(len(many)):
        step = load(many, axis * many.shape[1] + start) - one[axis, np.uint64(place)]
        total = total + (step * step if norm.is_squared else maximum(step, 0.0 - step))
    return total


@inlined
def within(
    columns: Floats, first: int, last: int, packet: Floats, lane: int, limit: float, norm: Norm, to_leaf: Floats
) -> int:
    """A bit for each point of a leaf that is nearer to one query than its limit. The distances go to `to_leaf`."""
    distances = _to_point(columns, first, packet, lane, norm)
    store(to_leaf, 0, distances)
    return np.int64(less(distances, limit)) & ((1 << (last - first)) - 1)  # type: ignore[return-value]


@inlined
def _list_in_lane(listed: Floats, listed_ids: Floats, lane: int, carried: float, carried_id: float) -> None:
    for rank in range(len(listed)):
        held, held_id = listed[rank, lane], listed_ids[rank, lane]
        nearer = carried < held
        listed[rank, lane], listed_ids[rank, lane] = min(carried, held), carried_id if nearer else held_id
        carried, carried_id = max(carried, held), held_id if nearer else carried_id


@inlined
def _to_box(packet: Floats, boxes: Floats, node: int, norm: Norm) -> Lanes:
    # Summed in the order of _to_point, so rounding cannot lift it above the distance to a point inside.
    total = spread(0.0)
    for axis in range(len(packet)):
        values = load(packet, axis * WIDTH)
        gap = maximum(maximum(boxes[node, 0, axis] - values, values - boxes[node, 1, axis]), 0.0)
        total = total + (gap * gap if norm.is_squared else gap)
    return total


@inlined
def _push_children(
    nodes: Indices, boxes: Floats, node: int, packet: Floats, lanes: int, stack: Indices, depth: int
) -> int:
    """Push a node's children, with the one nearer to the first of these lanes on top."""
    left, axis = nodes[node, LEFT], nodes[node, AXIS]
    right_first = packet[axis, lowest_lane(lanes)] > boxes[left, 1, axis]
    stack[depth] = left + 1 - right_first
    stack[depth + 1] = left + right_first
    return depth + 2


@kernel
def improve_neighbours(
    tree: KDTree, first_id: int, norm: Norm, queries: Floats, packets: Indices, distances: Floats, neighbours: Indices
) -> None:
    """Merge the tree's points, numbered from `first_id`, into the queries' ascending (m, k) lists."""
    nodes, boxes, columns = tree.nodes, tree.boxes, tree.columns
    width = distances.shape[1]
    packet, to_leaf = np.empty((len(columns), WIDTH)), np.empty(WIDTH)
    listed = np.empty((width, WIDTH))
    listed_ids = np.zeros((width, WIDTH))
    stack = np.empty(len(nodes) + 1, np.int32)
    for number in range(len(packets)):
        start, stop = packets[number, 0], packets[number, 1]
        _pack(queries, start, packet)
        for rank in range(width):
            store(listed, rank * WIDTH, spread(IDLE))
            for lane in range(stop - start):
                listed[rank, lane] = distances[start + lane, rank]
                listed_ids[rank, lane] = neighbours[start + lane, rank]
        limit = load(listed, (width - 1) * WIDTH)
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            hopeful = less(_to_box(packet, boxes, node, norm), limit)
            if not hopeful:
                continue
            if nodes[node, LEFT]:
                depth = _push_children(nodes, boxes, node, packet, hopeful, stack, depth)
                continue
            first, last = nodes[node, START], nodes[node, STOP]
            if lane_count(hopeful) <= FEW_QUERIES:
                while hopeful:
                    lane, hopeful = lowest_lane(hopeful), hopeful & (hopeful - 1)
                    hits = within(columns, first, last, packet, lane, listed[width - 1, lane], norm, to_leaf)
                    while hits:
                        hit, hits = lowest_lane(hits), hits & (hits - 1)
                        _list_in_lane(listed, listed_ids, lane, to_leaf[hit], float(first_id + first + hit))
                limit = load(listed, (width - 1) * WIDTH)
                continue
            for point in range(first, last):
                carried = _to_point(packet, 0, columns, point, norm)
                if not less(carried, limit):
                    continue
                carried_id = spread(first_id + point)
                for rank in range(width):
                    held, held_id = load(listed, rank * WIDTH), load(listed_ids, rank * WIDTH)
                    nearer = less(carried, held)
                    limit = choose(nearer, carried, held)
                    store(listed, rank * WIDTH, limit)
                    store(listed_ids, rank * WIDTH, choose(nearer, carried_id, held_id))
                    carried, carried_id = choose(nearer, held, carried), choose(nearer, held_id, carried_id)
        for lane in range(stop - start):
            for rank in range(width):
                distances[start + lane, rank] = listed[rank, lane]
                neighbours[start + lane, rank] = listed_ids[rank, lane]


@kernel
def least_core_per_node(nodes: Indices, core: Floats) -> Floats:
    least = np.full(len(nodes), np.inf)
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        if left:
            least[node] = min(least[left], least[left + 1])
        else:
            for point in range(nodes[node, START], nodes[node, STOP]):
                least[node] = min(least[node], core[point])
    return least


@kernel
def component_per_node(nodes: Indices, component: Indices) -> Indices:
    """The component that holds all of a node's points, or MIXED."""
    shared = np.empty(len(nodes), np.int32)
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        if left:
            shared[node] = shared[left] if shared[left] == shared[left + 1] else MIXED
        else:
            first, differences = component[nodes[node, START]], 0
            for point in range(nodes[node, START], nodes[node, STOP]):
                differences |= component[np.uint64(point)] ^ first
            shared[node] = MIXED if differences else first
    return shared


@kernel
def find_outsiders(
    tree: KDTree,
    targets: Side,
    node_core: Floats,
    node_component: Indices,
    first_id: int,
    norm: Norm,
    queries: Side,
    packets: Indices,
    bound: Floats,
    limits: Floats,
    weight: Floats,
    outsider: Indices,
) -> None:
    """Seek each query's lightest edge to another component, below its component's entry in `limits`.

    Queries whose `bound` is not below that limit are skipped. An edge that is found goes to `weight` and
    `outsider`, and lowers the limit. Otherwise a query with no outsider yet gets the limit as its weight.
    """
    nodes, boxes, columns = tree.nodes, tree.boxes, tree.columns
    _, core, component = targets
    query_points, query_core, query_component = queries
    packet, to_leaf = np.empty((len(columns), WIDTH)), np.empty(WIDTH)
    lane_core, lane_component = np.zeros(WIDTH), np.zeros(WIDTH)
    lane_limit, lane_found = np.empty(WIDTH), np.empty(WIDTH)
    stack = np.empty(len(nodes) + 1, np.int32)
    for number in range(len(packets)):
        start, stop = packets[number, 0], packets[number, 1]
        store(lane_limit, 0, spread(IDLE))
        for lane in range(stop - start):
            query = np.uint64(start + lane)
            allowed = limits[np.uint64(query_component[query])]
            lane_limit[lane] = allowed if bound[query] < allowed else IDLE
            lane_core[lane], lane_component[lane] = query_core[query], query_component[query]
        limit = load(lane_limit, 0)
        if not less(IDLE, limit):
            continue
        _pack(query_points, start, packet)
        store(lane_found, 0, spread(-1.0))
        own_core, own_component = load(lane_core, 0), load(lane_component, 0)
        stack[0], depth = 0, 1
        while depth:
            depth -= 1
            node = stack[depth]
            hopeful = unequal(own_component, node_component[node]) & less(maximum(own_core, node_core[node]), limit)
            if hopeful:
                hopeful &= less(_to_box(packet, boxes, node, norm), limit)
            if not hopeful:
                continue
            if nodes[node, LEFT]:
                depth = _push_children(nodes, boxes, node, packet, hopeful, stack, depth)
                continue
            first, last = nodes[node, START], nodes[node, STOP]
            if lane_count(hopeful) <= FEW_QUERIES:
                while hopeful:
                    lane, hopeful = lowest_lane(hopeful), hopeful & (hopeful - 1)
                    hits = within(columns, first, last, packet, lane, lane_limit[lane], norm, to_leaf)
                    while hits:
                        hit, hits = lowest_lane(hits), hits & (hits - 1)
                        other = np.uint64(first + hit)
                        offer = max(to_leaf[hit], core[other], lane_core[lane])
                        if (offer < lane_limit[lane]) & (component[other] != lane_component[lane]):
                            lane_limit[lane], lane_found[lane] = offer, first_id + first + hit
                limit = load(lane_limit, 0)
                continue
            found = load(lane_found, 0)
            for point in range(first, last):
                floor = maximum(own_core, core[np.uint64(point)])
                reach = maximum(_to_point(packet, 0, columns, point, norm), floor)
                reach = choose(unequal(own_component, component[np.uint64(point)]), reach, limit)
                lighter = less(reach, limit)
                limit, found = choose(lighter, reach, limit), choose(lighter, spread(first_id + point), found)
            store(lane_limit, 0, limit)
            store(lane_found, 0, found)
        for lane in range(stop - start):
            query = np.uint64(start + lane)
            if lane_found[lane] >= 0:
                weight[query], outsider[query] = lane_limit[lane], lane_found[lane]
                limits[query_component[query]] = min(limits[query_component[query]], lane_limit[lane])
            elif lane_limit[lane] != IDLE and outsider[query] < 0:
                weight[query] = lane_limit[lane]


@kernel
def leaf_limits(packets: Indices, bound: Floats, component: Indices, limits: Floats) -> Floats:
    """Per packet, how far its queries have to look; IDLE if their bounds rule out any lighter edge."""
    farthest = np.full(len(packets), IDLE)
    for number in range(len(packets)):
        for query in range(np.uint64(packets[number, 0]), np.uint64(packets[number, 1])):
            limit = limits[np.uint32(component[query])]
            farthest[number] = max(farthest[number], limit if bound[query] < limit else IDLE)
    return farthest
