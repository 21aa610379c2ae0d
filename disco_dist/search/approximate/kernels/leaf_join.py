"""All pairs within leaves, which are small overlapping sets of points; and the leaders whose leaves a point joins."""

from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import borrowing, kernel
from disco_dist.kernels.lists import Lists, insert, is_listed
from disco_dist.kernels.norms import SQUARED, Norm
from disco_dist.kernels.simd import lowest_lane
from disco_dist.search.approximate.kernels import descent
from disco_dist.search.approximate.kernels.leaf_codes import Codes, as_panels, centre_of, encode_rows, rescale
from disco_dist.search.products.kernels.byte_products import ALLOWED, COMMON, HALF_LIMIT, PANEL, ROWS, screen
from disco_dist.search.products.kernels.distances import reduced_distance
from disco_dist.search.products.kernels.products import ROUNDING_32, TILE

LARGEST_JOINED = 150_000  # in a larger leaf, PyNNDescent is faster than all pairs
ROWS_PER_CALL = 4096
ROUGH = 0.05  # the error up to which a squared distance to a leader need not be measured
unsigned: Any = np.uint32  # an index of this type needs no test for being negative


def join(points: Array, ids: Indices, leaves: list[Indices], lists: Lists, norm: Norm) -> None:
    """Merge each leaf's points into each other's lists, under their `ids`."""
    values = np.empty((ROWS, PANEL), np.float32)
    for members in filter(len, leaves):
        centre = centre_of(points, members)
        if len(members) > LARGEST_JOINED:
            descent.refine(points, ids, members, centre, lists, norm)
            continue
        codes = encode_rows(points, members, centre)
        rescale(codes, unit := codes.radius.max() or 1.0)
        targets, limits = as_panels(codes, np.arange(len(members))), lists.distances[members, -1]
        own: Any = *targets, unit, values, members, ids[members], limits, lists.distances, lists.neighbours
        for rows in threads.slices(len(members), ROWS_PER_CALL):
            threads.stop_if_asked()
            _join(points, codes, norm, rows.start, rows.stop, *own)


@borrowing
def _join(
    points: Array,
    codes: Codes,
    norm: Norm,
    first_row: int,
    stop_row: int,
    panels: Indices,
    terms: Array,
    unit: float,
    values: Array,
    members: Indices,
    ids: Indices,
    limits: Floats,
    distances: Floats,
    neighbours: Indices,
) -> None:
    """Join these members with those before them."""
    words, query_terms = codes.words, codes.terms

    def set_limit(place: int, limit: float) -> None:
        limits[place] = limit
        half = limit / unit / unit * (0.5 + ROUNDING_32) if limit > 0 else -np.inf
        terms[place // PANEL, HALF_LIMIT, place % PANEL] = half
        query_terms[place, ALLOWED] = half - query_terms[place, COMMON]

    def offer(place: int, other: int, distance: float) -> None:
        row = unsigned(members[place])
        if distance < limits[place] and not is_listed(neighbours, row, ids[other]):
            set_limit(place, insert(distances, neighbours, row, distance, ids[other]))

    for place in range(first_row, stop_row):
        set_limit(place, limits[place])
    for start in range(first_row, stop_row, TILE):
        stop = min(start + TILE, stop_row)
        for panel in range((stop - 1) // PANEL, -1, -1):  # the nearest in order are the likeliest to be near
            first = panel * PANEL
            for row in range(max(start, first), stop, ROWS):
                masks = screen(words, query_terms, row, panels, terms, panel, words.shape[1] * norm.is_squared, values)
                if norm.is_squared and not (masks[0] | masks[1] | masks[2] | masks[3]):
                    continue
                for place in range(row, min(row + ROWS, stop)):
                    hits, own = masks[place - row] if norm.is_squared else -1, unsigned(members[place])
                    while hits and lowest_lane(hits) < min(PANEL, place - first):
                        lane, hits = lowest_lane(hits), hits & (hits - 1)
                        other = unsigned(members[first + lane])
                        value = values[place - row, lane] if norm.is_squared else -np.inf
                        theirs = terms[panel, HALF_LIMIT, lane] - query_terms[place, COMMON]
                        is_known = value > query_terms[place, ALLOWED] or is_listed(neighbours, own, ids[first + lane])
                        if is_known and (value > theirs or is_listed(neighbours, other, ids[place])):
                            continue
                        distance = reduced_distance(points, own, points, other, norm)
                        offer(place, first + lane, distance)
                        offer(first + lane, place, distance)


def nearest_leaders(leaders: Array, discounts: Floats, points: Array, count: int) -> Lists:
    """Per point, about the leaders of least squared distance less discount. It is fastest for points close together."""
    rows, lists = np.arange(len(points), dtype=np.int32), Lists.empty(len(points), count)
    ours = encode_rows(points, rows, centre := centre_of(points, rows))
    theirs = encode_rows(leaders, np.arange(len(leaders), dtype=np.int32), centre)
    order, unit = np.argsort(theirs.radius), max(ours.radius.max(), theirs.radius.max()) or 1.0
    for codes in (ours, theirs):
        rescale(codes, unit)
    discounts = discounts / unit / unit / 2
    theirs.terms[: len(leaders), COMMON] -= discounts
    own = *as_panels(theirs, order), unit, np.empty((ROWS, PANEL), np.float32), np.empty(len(points))
    _nearest(points, ours, leaders, theirs, discounts, order, *own, lists.distances, lists.neighbours)
    return Lists(lists.distances * 2 * unit * unit, lists.neighbours)


@kernel
def remoteness(leaders: Array, squares: Floats, nearest: Indices, first_rank: int) -> Array:
    """How little a point needs each of its nearest leaders' leaves; 0 before `first_rank`.

    It is the rank, times the point's distance from the border between that leader and its first, over the leader's.
    """
    remote = np.zeros(nearest.shape, np.float32)
    for row in range(len(nearest)):
        for rank in range(first_rank, nearest.shape[1]):
            apart = reduced_distance(leaders, nearest[row, 0], leaders, nearest[row, rank], SQUARED)
            remote[row, rank] = rank * (squares[row, rank] - squares[row, 0]) / apart if apart else np.inf
    return remote


@borrowing
def _nearest(
    points: Array,
    ours: Codes,
    leaders: Array,
    theirs: Codes,
    discounts: Floats,
    order: Array,
    panels: Indices,
    terms: Array,
    unit: float,
    values: Array,
    reach: Floats,
    halves: Floats,
    nearest: Indices,
) -> None:
    """`order` has the leaders by their distance from the centre, and `halves` are of squares in the codes' unit."""
    words, query_terms, radius = ours.words, ours.terms, ours.radius
    for start in range(0, len(points), TILE):
        stop, farthest = min(start + TILE, len(points)), np.inf
        for place in range(start, stop):
            query_terms[place, ALLOWED] = reach[place // ROWS] = np.inf
        for panel in range(len(panels)):
            if panel % 8 == 1:
                farthest = 0.0
                for place in range(start, stop):
                    own = radius[place] + np.sqrt(2 * abs(halves[place, -1] + discounts[nearest[place, -1]])) * unit
                    reach[place // ROWS] = max(own, reach[place // ROWS]) if place % ROWS else own
                    farthest = max(farthest, own)
            inner = theirs.radius[order[panel * PANEL]]
            if inner > farthest:
                break
            for row in range(start, stop, ROWS):
                if inner > reach[row // ROWS]:
                    continue
                masks = screen(words, query_terms, row, panels, terms, panel, words.shape[1], values)
                if not (masks[0] | masks[1] | masks[2] | masks[3]):
                    continue
                for place in range(row, min(row + ROWS, stop)):
                    hits = masks[place - row]
                    while hits and lowest_lane(hits) < len(order) - panel * PANEL:
                        lane, hits = lowest_lane(hits), hits & (hits - 1)
                        leader = order[panel * PANEL + lane]
                        margin = ours.margin[place] + theirs.margin[leader]
                        half = values[place - row, lane] + query_terms[place, COMMON] + margin
                        if not margin < ROUGH * (half + discounts[leader]):
                            square = reduced_distance(points, place, leaders, leader, SQUARED)
                            half = square / unit / unit / 2 - discounts[leader]
                        if half < halves[place, -1]:
                            last = insert(halves, nearest, place, half, leader)
                            query_terms[place, ALLOWED] = last - query_terms[place, COMMON]
