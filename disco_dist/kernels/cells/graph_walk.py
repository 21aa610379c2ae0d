"""Improving neighbour lists by best-first walks over one block's graph.

A walk goes on while it has a candidate within some slack of the distance that the query must beat. So it is long
exactly where many points are nearly as close as the nearest, which is where NN-descent errs. It steers by compact
codes of the points. Every distance that is kept comes from float64 differences.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_block import CellBlock
from disco_dist.kernels.cells.cell_index import reduced_distance
from disco_dist.kernels.cells.compact import Coding
from disco_dist.kernels.jit import inlined, kernel, summing
from disco_dist.kernels.lists import Lists, insert
from disco_dist.kernels.simd import prefetch

MOST_LINKS = 80  # of a point, since a hub is listed by thousands
CODE_ERROR = 0.02  # relative, of a reduced distance


class Graph(NamedTuple):
    starts: Array  # of each point's links, then their number
    links: Indices  # the points that it lists, then those that list it
    entries: Indices  # where a walk from outside begins
    codes: Array  # as uint8 where that is fine enough, and otherwise as float32


class Effort(NamedTuple):
    depth: int  # the entry of the lists that matters most
    slack: float  # a factor on reduced distances
    beam: int  # so many of the nearest points seen are followed, however far they are
    most_steps: int  # distances per walk


@kernel
def link(neighbours: Indices) -> tuple[Array, Indices]:
    """`starts` and `links`, from lists of the block's own numbers. Nearer ranks get a place first."""
    count, width = neighbours.shape
    is_back_link = np.zeros((count, width), np.bool_)
    sizes = np.zeros(count + 1, np.int64)
    for point in range(count):
        for rank in range(width):
            other = neighbours[point, rank]
            if other >= 0 and other != point:
                sizes[point + 1] += 1
                is_mutual = False
                for theirs in range(width):
                    is_mutual |= neighbours[other, theirs] == point
                is_back_link[point, rank] = not is_mutual
                sizes[other + 1] += not is_mutual
    starts = np.cumsum(np.minimum(sizes, MOST_LINKS))
    links, filled = np.empty(starts[-1], np.int32), starts[:-1].copy()
    for point in range(count):
        for other in neighbours[point]:
            if other >= 0 and other != point:
                links[filled[point]] = other
                filled[point] += 1
    for rank in range(width):
        for point in range(count):
            other = neighbours[point, rank]
            if is_back_link[point, rank] and filled[other] < starts[other + 1]:
                links[filled[other]] = point
                filled[other] += 1
    return starts, links


def improve_lists(
    graph: Graph, coding: Coding, block: CellBlock, queries: Array, asking: Array, lists: Lists, effort: Effort
) -> int:
    """Merge what the walks find into the lists of the asking queries. Returns how many distances that took."""
    unit = float(coding.step[0] if block.manhattan else coding.step[0] ** 2)

    def walk_share(share: slice) -> int:
        rows = asking[share]
        return _walk(
            graph, unit, block.points, block.first_id, queries, coding.encode(queries[rows]), rows,
            lists.distances, lists.neighbours, effort, block.manhattan,
        )  # fmt: skip

    return sum(threads.each(walk_share, threads.slices(len(asking), max(32, min(512, len(asking) // 16)))))


@summing
def _coded_distance(query: Array, codes: Array, point: int, manhattan: bool) -> float:
    total = np.float32(0)
    if manhattan:
        for axis in range(len(query)):
            total += abs(query[axis] - np.float32(codes[np.uint64(point), axis]))
    else:
        for axis in range(len(query)):
            step = query[axis] - np.float32(codes[np.uint64(point), axis])
            total += step * step
    return float(total)


@inlined
def _push(keys: Array, values: Indices, size: int, key: float, value: int) -> int:
    place = size
    while place and keys[(place - 1) >> 1] > key:
        keys[place], values[place] = keys[(place - 1) >> 1], values[(place - 1) >> 1]
        place = (place - 1) >> 1
    keys[place], values[place] = key, value
    return size + 1


@inlined
def _pop(keys: Array, values: Indices, size: int) -> int:
    size, place = size - 1, 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= keys[size]:
            break
        keys[place], values[place], place = keys[child], values[child], child
    keys[place], values[place] = keys[size], values[size]
    return size


@inlined
def _keep_least(ascending: Floats, value: float) -> None:
    place = len(ascending) - 1
    if value < ascending[place]:
        while place and ascending[place - 1] > value:
            ascending[place] = ascending[place - 1]
            place -= 1
        ascending[place] = value


@kernel
def _walk(
    graph: Graph,
    unit: float,
    points: Array,
    first_id: int,
    queries: Array,
    coded_queries: Array,
    asking: Array,
    distances: Floats,
    neighbours: Indices,
    effort: Effort,
    manhattan: bool,
) -> int:
    """`unit` is the reduced distance that is 1 between codes."""
    starts, links, entries, codes = graph
    width, (count, dimensions) = distances.shape[1], codes.shape
    fresh = np.empty(len(entries) + MOST_LINKS + 1, np.int32)
    room = effort.most_steps + 2 * len(fresh) + width
    keys, candidates = np.empty(room, np.float32), np.empty(room, np.int32)
    seen = np.zeros(count, np.uint8)
    overall, beam = np.empty(effort.depth), np.empty(effort.beam)  # the least distances: anywhere, and in this block
    found_at, found = np.empty((1, width)), np.empty((1, width), np.int32)
    all_steps = 0
    for number, query in enumerate(asking):
        stamp = number % 255 + 1
        if stamp == 1:
            seen[:] = 0
        coded = coded_queries[number]
        overall[:], beam[:] = distances[query, : effort.depth] / unit, np.inf
        wanted = distances[query, width - 1] / unit * (1 + CODE_ERROR)
        found_at[:], found[:] = wanted, -1
        size = steps = n_fresh = 0
        for rank in range(width):
            listed = neighbours[query, rank] - first_id
            if 0 <= listed < count:
                seen[listed] = stamp
                size = _push(keys, candidates, size, distances[query, rank] / unit, listed)
                _keep_least(beam, distances[query, rank] / unit)
        for entry in entries[: 0 if size >= effort.depth else len(entries)]:
            fresh[n_fresh], n_fresh, seen[entry] = entry, n_fresh + (seen[entry] != stamp), stamp
        followed = -1.0
        while True:
            for point in fresh[:n_fresh]:
                distance = _coded_distance(coded, codes, point, manhattan)
                if distance < wanted:
                    wanted = insert(found_at, found, 0, distance, point)
                    _keep_least(overall, distance)
                # Copies of the point that led here lead nowhere new, and there may be thousands.
                if distance < max(beam[-1], effort.slack * overall[-1]) and distance != followed:
                    _keep_least(beam, distance)
                    size = _push(keys, candidates, size, distance, point)
            steps += n_fresh
            if not size or keys[0] > max(beam[-1], effort.slack * overall[-1]) or steps >= effort.most_steps:
                break
            followed, source = float(keys[0]), np.uint64(candidates[0])
            size, n_fresh = _pop(keys, candidates, size), 0
            if size:
                prefetch(links, starts[np.uint64(candidates[0])])
            for place in range(np.uint64(starts[source]), np.uint64(starts[source + np.uint64(1)])):
                point = np.uint32(links[place])
                fresh[np.uint64(n_fresh)] = point
                n_fresh += seen[point] != stamp
                seen[point] = stamp
            for point in fresh[:n_fresh]:
                for axis in range(0, min(dimensions, 512 // codes.itemsize), 64 // codes.itemsize):
                    prefetch(codes, np.int64(point) * dimensions + axis)
        for point in found[0]:
            if point >= 0:
                distance = reduced_distance(queries, query, points, point, manhattan)
                if distance < distances[query, width - 1]:
                    insert(distances, neighbours, query, distance, first_id + point)
        all_steps += steps
    return all_steps
