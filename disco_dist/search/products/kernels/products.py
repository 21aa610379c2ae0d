"""Some queries against the points of one shell.

A product of int8 codes of their offsets from the cell's centre only filters, with a margin for what the codes lose.
Every distance that is kept comes from float64 differences.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import borrowing, inlined, kernel
from disco_dist.kernels.lists import Lists, insert, is_listed
from disco_dist.kernels.norms import Norm
from disco_dist.kernels.simd import WIDTH, less, load, lowest_lane, maximum, prefetch, unequal
from disco_dist.search.products.kernels import byte_products as product
from disco_dist.search.products.kernels.byte_products import ALLOWED, COMMON, HALF_LIMIT, PANEL, ROWS, encode, screen
from disco_dist.search.products.kernels.cell_index import SHELL_SIZE, Cells
from disco_dist.search.products.kernels.distances import as_plain, plain_distance, reduced_distance

TILE = 64  # queries whose codes stay in the CPU's first cache, beside a panel
PAIRS_PER_ENCODING = 128  # that a product gets through in the time that one point is encoded
NO_GROUP = -1
ROUNDING_32, ROUNDING_64 = 1e-6, 1e-11  # relative, and ample for the few steps in float32 and the sums in float64
RADIUS, CORE, GROUP, LIMIT = range(4)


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


def as_targets(points: Array, first_id: int) -> Targets:
    """The targets of a plain search for neighbours."""
    return Targets(points, np.zeros(len(points)), np.zeros(len(points), np.int32), first_id)


def as_queries(points: Array, lists: Lists) -> Queries:
    """The queries of a plain search for neighbours."""
    group, slot = np.full(len(points), NO_GROUP, np.int32), np.arange(len(points), dtype=np.int32)
    return Queries(points, np.zeros(len(points)), group, slot, lists.distances, lists.neighbours)


class ReverseLists(NamedTuple):
    """The targets' own lists, so that one product serves both sides. Empty if only the queries are to gain."""

    distances: Floats
    neighbours: Indices
    limits: Floats
    first_query_id: int


class ProductScratch(NamedTuple):
    """The buffers of one thread's products. `screen` describes the first five."""

    query_codes: Indices
    query_terms: Array
    panels: Indices
    terms: Array
    values: Array
    lanes: Floats  # per target: RADIUS, CORE, GROUP and LIMIT
    query_bases: Floats  # per query: COMMON before rounding
    query_radii: Floats  # from the cell's centre
    least_radii: Floats  # per ROWS queries: that of a target within their limits
    offsets: Floats


class LoadedTargets(NamedTuple):
    members: Indices
    centres: Floats
    cell: int
    unit: float  # of the terms, so that float32 holds them: the largest radius
    code_error: float  # the largest, in that unit
    scratch: ProductScratch


@kernel
def no_reverse_lists() -> ReverseLists:
    return ReverseLists(np.empty((0, 0)), np.empty((0, 0), np.int32), np.empty(0), 0)


@kernel
def new_scratch(dimensions: int) -> ProductScratch:
    words, n_panels = -(-dimensions // 4), SHELL_SIZE // PANEL
    return ProductScratch(
        np.zeros((TILE, words), np.int32),
        np.zeros((TILE, product.SUMS + -(-dimensions // product.RUN)), np.float32),
        product.aligned_words(SHELL_SIZE * words).reshape((n_panels, words, PANEL)),
        product.aligned_words(SHELL_SIZE * 3).view(np.float32).reshape((n_panels, 3, PANEL)),
        product.aligned_words(ROWS * PANEL).view(np.float32).reshape((ROWS, PANEL)),
        np.zeros((4, SHELL_SIZE)),
        np.zeros(TILE),
        np.zeros(TILE),
        np.zeros(TILE // ROWS),
        np.empty(dimensions),
    )


@kernel
def load_targets(
    cells: Cells, cell: int, members: Indices, targets: Targets, scratch: ProductScratch, norm: Norm
) -> LoadedTargets:
    """Encode some members of one shell. They last until the scratch is loaded again."""
    points, centres, panels, terms = targets.points, cells.centres, scratch.panels, scratch.terms
    words, codes, offsets = scratch.query_codes, scratch.query_codes.view(np.int8), scratch.offsets
    sums = scratch.query_terms.view(np.int32)
    lanes, radii, core, group, code_error, unit = scratch.lanes, cells.radius, targets.core, targets.group, 0.0, 0.0
    for place, point in enumerate(members):
        lanes[RADIUS, place], lanes[CORE, place], lanes[GROUP, place] = radii[point], core[point], group[point]
        unit = max(unit, radii[point])
    unit = unit or 1.0
    for place, point in enumerate(members[: len(members) if norm.is_squared else 0]):
        radius, step, error = encode(points, point, centres, cell, offsets, codes, sums, 0)
        panel, lane = np.uint64(place // PANEL), np.uint64(place % PANEL)
        for word in range(words.shape[1]):
            panels[panel, word, lane] = words[0, word] ^ product.TARGET_BITS
        terms[panel, product.SCALE, lane] = step / unit
        terms[panel, product.HALF_SQUARE, lane] = (radius / unit) ** 2 / 2
        code_error = max(code_error, error / unit)
    return LoadedTargets(members, centres, cell, unit, code_error, scratch)


@borrowing
def multiply(
    loaded: LoadedTargets,
    targets: Targets,
    queries: Queries,
    chosen: Indices,
    limits: Floats,
    reverse_lists: ReverseLists,
    norm: Norm,
) -> None:
    """Merge the targets into the lists of the chosen queries."""
    members, unit, points, first_id = loaded.members, loaded.unit, targets.points, targets.first_id
    query_codes, query_terms, panels, terms, values, lanes, bases, radii, least_radii, _ = loaded.scratch
    query_points, query_core, query_group, slot, distances, neighbours = queries
    their_distances, their_neighbours, their_limits, first_query_id = reverse_lists
    mutual = len(their_limits) > 0

    def set_target_limit(place: int, limit: float) -> None:
        lanes[LIMIT, place] = limit
        half = limit / unit / unit * (0.5 + ROUNDING_32)
        terms[place // PANEL, HALF_LIMIT, place % PANEL] = half if limit > 0 else -np.inf

    def set_query_limit(place: int, limit: float) -> None:
        query_terms[place, ALLOWED] = limit / unit / unit / 2 - bases[place] if limit > 0 else -np.inf

    def measure(place: int, query: int, panel: int, hits: int) -> None:
        limit, own_core, first = limits[slot[query]], query_core[query], panel * PANEL
        set_query_limit(place, limit)
        wanted = 0
        for lane in range(0, PANEL, WIDTH):
            either_limit = maximum(load(lanes, LIMIT * SHELL_SIZE + first + lane), limit)
            is_light = less(maximum(load(lanes, CORE * SHELL_SIZE + first + lane), own_core), either_limit)
            wanted |= (is_light & unequal(load(lanes, GROUP * SHELL_SIZE + first + lane), query_group[query])) << lane
        hits &= wanted
        while hits and first + lowest_lane(hits) < len(members):
            lane = lowest_lane(hits)
            hits &= hits - 1
            value, point = values[place % ROWS, lane], members[first + lane]
            theirs = terms[panel, HALF_LIMIT, lane] - query_terms[place, COMMON]
            if norm.is_squared and value > query_terms[place, ALLOWED] and value > theirs:  # the limits have fallen
                continue
            is_ours, is_theirs = not is_listed(neighbours, query, first_id + point), False
            if mutual and not (norm.is_squared and value > theirs):
                is_theirs = not is_listed(their_neighbours, point, first_query_id + query)
            if not (is_ours or is_theirs):
                continue
            weight = reduced_distance(query_points, query, points, point, norm)
            weight = max(weight, own_core, lanes[CORE, first + lane])
            if is_ours and weight < limit:
                limit = limits[slot[query]] = min(limit, insert(distances, neighbours, query, weight, first_id + point))
                set_query_limit(place, limit)
            if is_theirs and first_id + point != first_query_id + query and weight < their_limits[point]:
                last = insert(their_distances, their_neighbours, point, weight, first_query_id + query)
                their_limits[point] = min(their_limits[point], last)
                set_target_limit(first + lane, their_limits[point])

    for place in range(len(members) if len(chosen) else 0):
        set_target_limit(place, their_limits[members[place]] if mutual else 0.0)
    for start in range(0, len(chosen), TILE):
        tile = chosen[start : start + TILE]
        _load_queries(loaded, query_points, tile, norm)
        for place in range(len(tile)):
            set_query_limit(place, limits[slot[tile[place]]])
            least = 0.0 if mutual else radii[place] * (1 - ROUNDING_64) - as_plain(limits[slot[tile[place]]], norm)
            least_radii[place // ROWS] = min(least, least_radii[place // ROWS]) if place % ROWS else least
        for panel in range(-(-len(members) // PANEL)):
            outer = 0.0
            for place in range(panel * PANEL, min((panel + 1) * PANEL, len(members))):
                outer = max(outer, lanes[RADIUS, place])
            for row in range(0, len(tile), ROWS):
                if least_radii[row // ROWS] > outer:
                    continue
                masks = screen(
                    query_codes, query_terms, row, panels, terms, panel, panels.shape[1] * norm.is_squared, values
                )
                if norm.is_squared and not (masks[0] | masks[1] | masks[2] | masks[3]):
                    continue
                for place in range(row, min(row + ROWS, len(tile))):
                    hits = masks[place - row]
                    if not norm.is_squared:
                        hits = _alike_in_radius(lanes, panel * PANEL, radii[place], limits[slot[tile[place]]])
                    if hits:
                        measure(place, tile[place], panel, hits)


@borrowing
def _load_queries(loaded: LoadedTargets, points: Array, tile: Indices, norm: Norm) -> None:
    centres, cell, unit, scratch = loaded.centres, loaded.cell, loaded.unit, loaded.scratch
    codes, terms, sums = scratch.query_codes.view(np.int8), scratch.query_terms, scratch.query_terms.view(np.int32)
    bases, radii, offsets = scratch.query_bases, scratch.query_radii, scratch.offsets
    for place, query in enumerate(tile):
        if not norm.is_squared:
            radii[place] = plain_distance(points, query, centres, cell, norm)
            continue
        fetch_row(points, tile[min(place + 2, len(tile) - 1)])
        radii[place], step, error = encode(points, query, centres, cell, offsets, codes, sums, place)
        radius, error = radii[place] / unit, error / unit
        # By Cauchy-Schwarz, since no target's radius exceeds 1, this is the most that a product of codes is off by.
        margin = error + (radius + error) * loaded.code_error + ROUNDING_32 * (1 + radius)
        bases[place] = radius * radius * (0.5 - ROUNDING_64) - margin
        terms[place, product.QUERY_SCALE] = step / unit
        terms[place, COMMON] = bases[place] - ROUNDING_32 * abs(bases[place])


@inlined
def fetch_row(points: Array, row: int) -> None:
    for axis in range(0, min(points.shape[1], 1024 // points.itemsize), 64 // points.itemsize):
        prefetch(points, np.int64(row) * points.shape[1] + axis)


@inlined
def _alike_in_radius(lanes: Floats, first: int, radius: float, limit: float) -> int:
    hits = 0
    for lane in range(0, PANEL, WIDTH):
        step = load(lanes, RADIUS * SHELL_SIZE + first + lane) - radius
        either_limit = maximum(load(lanes, LIMIT * SHELL_SIZE + first + lane), limit)
        hits |= less(maximum(step, 0.0 - step) - radius * ROUNDING_64, either_limit) << lane
    return hits
