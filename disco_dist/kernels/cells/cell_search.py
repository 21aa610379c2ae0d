"""Searching the cell index with blocked matrix products.

A float32 product of directions from the cell's centre only filters, with a margin for its rounding. Every distance
that is kept comes from float64 differences.
"""

from typing import NamedTuple, cast

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_index import (
    BATCH,
    CELL,
    SHELL_SIZE,
    START,
    STOP,
    Cells,
    as_plain,
    centre_distances,
    plain_distance,
    reduced_distance,
)
from disco_dist.kernels.jit import inlined, kernel, summing
from disco_dist.kernels.lists import insert
from disco_dist.kernels.simd import WIDTH, less, load, lowest_lane, maximum, unequal

TILE = 512  # queries per product, which then stays in the CPU's cache
NO_GROUP = -1
MUTUAL, ONE_WAY = cast(bool, np.True_), cast(bool, np.False_)  # for Python's own, Numba would compile a version each


class Targets(NamedTuple):
    points: Array
    core: Floats  # no edge to the point is lighter; zeros in a plain neighbour search
    group: Indices
    first_id: int


class Queries(NamedTuple):
    points: Array
    core: Floats
    group: Indices  # only targets outside this group count
    slot: Indices  # the query's entry in the limits, which queries may share
    distances: Floats  # (m, k): the lightest reduced weights so far, ascending; updated
    neighbours: Indices  # (m, k): their targets; updated


def search(cells: Cells, targets: Targets, queries: Queries, limits: Floats, manhattan: bool) -> None:
    """Merge into the queries' lists every allowed target that is below its list's last entry and its limit."""

    def search_share(share: slice) -> None:
        own_limits = limits.copy()  # so that the result does not depend on the other threads' timing
        for start in range(share.start, share.stop, BATCH):
            threads.stop_if_asked()
            batch = Queries._make(field[start : min(start + BATCH, share.stop)] for field in queries)
            to_centres, centre_margin, query_margin = centre_distances(cells.centres, batch.points, manhattan)
            _search_batch(cells, targets, batch, own_limits, to_centres, centre_margin, query_margin, manhattan)

    count = len(queries.points)
    threads.each(search_share, threads.shares(count, min(BATCH, max(64, -(-count // threads.allowed())))))


@kernel
def _search_batch(
    cells: Cells,
    targets: Targets,
    queries: Queries,
    limits: Floats,
    to_centres: Floats,
    centre_margin: Floats,
    query_margin: Floats,
    manhattan: bool,
) -> None:
    count, dimensions = queries.points.shape
    home, home_distance = np.zeros(count, np.int32), np.full(count, np.inf)
    for cell in range(len(to_centres)):
        for query in range(count):
            nearer = to_centres[cell, query] < home_distance[query]
            home[query] = cell if nearer else home[query]
            home_distance[query] = to_centres[cell, query] if nearer else home_distance[query]
    query_core, query_group, slot = queries.core, queries.group, queries.slot
    ball = np.full(count, np.inf)  # a plain distance that is never below the query's limit
    wanted, chosen = np.empty(count, np.bool_), np.empty(count, np.int32)
    scratch = new_scratch(dimensions)
    # The nearest cell goes first, since it shrinks the ball most.
    for at_home in (True, False):
        for shell in range(len(cells.shells)):
            start, stop, cell = cells.shells[shell, START], cells.shells[shell, STOP], cells.shells[shell, CELL]
            inner, outer = cells.radius[start] - centre_margin[cell], cells.radius[stop - 1] + centre_margin[cell]
            hopeful = 0
            for query in range(count):
                to_centre = to_centres[cell, query]
                gap = max(inner - to_centre, to_centre - outer) - query_margin[query]
                wanted[query] = ((home[query] == cell) == at_home) & (gap < ball[query])
                hopeful += wanted[query]
            if not hopeful:
                continue
            least_core, least_group, most_group = summarise(targets.core[start:stop], targets.group[start:stop])
            hopeful = 0
            for query in range(count):
                if not wanted[query]:
                    continue
                limit, group = limits[slot[query]], query_group[query]
                ball[query] = as_plain(limit, manhattan)
                to_centre = to_centres[cell, query]
                gap = max(inner - to_centre, to_centre - outer) - query_margin[query]
                allowed = not least_group == group == most_group
                if allowed and gap < ball[query] and max(query_core[query], least_core) < limit:
                    chosen[hopeful] = query
                    hopeful += 1
            if hopeful:
                members = np.arange(start, stop, dtype=np.int32)
                multiply(cells, cell, members, targets, queries, chosen[:hopeful], limits, scratch, manhattan, ONE_WAY)


@inlined
def summarise(core: Floats, group: Indices) -> tuple[float, int, int]:
    least_core, least_group, most_group = np.inf, group[0], group[0]
    for point in range(len(core)):
        least_core = min(least_core, core[point])
        least_group, most_group = min(least_group, group[point]), max(most_group, group[point])
    return least_core, least_group, most_group


class ProductScratch(NamedTuple):
    target_directions: Array
    query_directions: Array
    cosines: Array
    target_lanes: Floats  # radius, core distance, group and limit, padded to whole vectors
    query_radius: Floats


@kernel
def new_scratch(dimensions: int) -> ProductScratch:
    return ProductScratch(
        np.zeros((SHELL_SIZE, dimensions), np.float32),
        np.zeros((TILE, dimensions), np.float32),
        np.zeros(TILE * SHELL_SIZE, np.float32),
        np.empty((4, SHELL_SIZE)),
        np.empty(TILE),
    )


@summing
def _direction(points: Array, row: int, centres: Floats, cell: int, radius: float, out: Array, out_row: int) -> None:
    scale = 1 / radius if radius > 0 else 0.0
    for axis in range(points.shape[1]):
        out[out_row, axis] = _difference(points[row, axis], centres[cell, axis]) * scale


@kernel
def _difference(value: float, origin: float) -> float:
    """Compiled apart from its caller, so that it is not reordered with the scaling."""
    return value - origin


@kernel
def multiply(
    cells: Cells,
    cell: int,
    members: Indices,
    targets: Targets,
    queries: Queries,
    chosen: Indices,
    limits: Floats,
    scratch: ProductScratch,
    manhattan: bool,
    mutual: bool,
) -> None:
    """The chosen queries against some members of one shell. If `mutual`, those are queries too, and gain as well."""
    centres, points, query_points = cells.centres, targets.points, queries.points
    distances, neighbours = queries.distances, queries.neighbours
    target_directions, query_directions, cosines, lanes, query_radius = scratch
    padded = -(-len(members) // WIDTH) * WIDTH
    lanes[0, len(members) : padded] = np.nan  # fails every comparison
    for place, point in enumerate(members):
        lanes[0, place], lanes[1, place] = cells.radius[point], targets.core[point]
        lanes[2, place], lanes[3, place] = targets.group[point], limits[point] if mutual else 0.0
        if not manhattan:
            _direction(points, point, centres, cell, cells.radius[point], target_directions, place)
    # Rounding moves a float32 product of unit vectors by less than (d + 2) / 2**24; this is twice that.
    cosine_margin = (points.shape[1] + 4) / 2**23
    for first in range(0, len(chosen), TILE):
        tile = chosen[first : first + TILE]
        for place, query in enumerate(tile):
            query_radius[place] = plain_distance(query_points, query, centres, cell, manhattan)
            if not manhattan:
                _direction(query_points, query, centres, cell, query_radius[place], query_directions, place)
        if not manhattan:
            products = cosines[: len(tile) * padded].reshape((len(tile), padded))
            np.dot(query_directions[: len(tile)], target_directions[:padded].T, products)
        for place, query in enumerate(tile):
            radius, own_core, group = query_radius[place], queries.core[query], queries.group[query]
            limit = limits[queries.slot[query]]
            for offset in range(0, padded, WIDTH):
                step = load(lanes, offset) - radius
                if manhattan:
                    at_least = maximum(step, 0.0 - step) - radius * 1e-12
                else:  # the law of cosines
                    turn = (1 - cosine_margin) - load(cosines, place * padded + offset)
                    at_least = step * step + load(lanes, offset) * (2 * radius) * turn
                either_limit = maximum(load(lanes, 3 * SHELL_SIZE + offset), limit)
                hits = np.int64(less(at_least, either_limit))
                if not hits:
                    continue
                hits &= unequal(load(lanes, 2 * SHELL_SIZE + offset), group)
                hits &= less(maximum(load(lanes, SHELL_SIZE + offset), own_core), either_limit)
                while hits:
                    lane = offset + lowest_lane(hits)
                    hits &= hits - 1
                    point = members[lane]
                    weight = max(
                        reduced_distance(query_points, query, points, point, manhattan), own_core, lanes[1, lane]
                    )
                    if weight < limit and not _listed(neighbours, query, targets.first_id + point):
                        limit = min(limit, insert(distances, neighbours, query, weight, targets.first_id + point))
                    if mutual and weight < limits[point] and not _listed(neighbours, point, targets.first_id + query):
                        lanes[3, lane] = limits[point] = insert(
                            distances, neighbours, point, weight, targets.first_id + query
                        )
            limits[queries.slot[query]] = limit


@inlined
def _listed(neighbours: Indices, row: int, neighbour: int) -> bool:
    listed = False
    for rank in range(neighbours.shape[1]):
        listed |= neighbours[row, rank] == neighbour
    return listed
