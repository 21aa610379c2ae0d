"""The lightest edges out of components, sought in the order of lower bounds and with a limited effort.

The sources are bunches: the points of one shell that share a component. Each meets a few shells, and what it does
not meet or measure leaves a floor: a plain distance that no edge of its own that was passed over is shorter than.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.lists import Lists, insert
from disco_dist.kernels.norms import Norm
from disco_dist.search.products.kernels import products
from disco_dist.search.products.kernels.cell_index import BATCH, CELL, SHELL_SIZE, START, STOP, Cells
from disco_dist.search.products.kernels.cell_search import summaries
from disco_dist.search.products.kernels.distances import as_plain, centre_distances, plain_distance, projections

ROUNDING = 1e-9
FEW_SOURCES = 4  # a product with so few costs no more than a bound on it
PAIRS_PER_DISTANCE = 48  # of a matrix product, in the time of one distance


class Bunches(NamedTuple):
    members: Indices  # places in the block, bunch after bunch
    starts: Array
    component: Indices
    centres: Floats
    radius: Floats  # plain


class Meetings(NamedTuple):
    """Per bunch, the shells that it is to meet, each named by the position of its first point."""

    by_bound: Lists  # one more than are met, whose bound is the floor
    by_distance: Lists  # where bounds say nothing, the nearest shells are the best guess


def bunch(cells: Cells, points: Array, asking: Array, component: Indices, norm: Norm) -> Bunches:
    shell = np.searchsorted(cells.shells[:, STOP], asking, side="right")
    keys = (shell << 32) + component[asking]
    order = np.argsort(keys, kind="stable")
    members = asking[order].astype(np.int32)
    starts = np.append(np.flatnonzero(np.diff(keys[order], prepend=-1)), len(members))
    centres, radius = np.empty((len(starts) - 1, points.shape[1])), np.zeros(len(starts) - 1)
    threads.each(
        lambda some: _enclose(points, members, starts[some.start : some.stop + 1], centres[some], radius[some], norm),
        threads.shares(len(radius), 64),
    )
    return Bunches(members, starts, component[members[starts[:-1]]], centres, radius)


@kernel
def _enclose(points: Array, members: Indices, starts: Array, centres: Floats, radius: Floats, norm: Norm) -> None:
    for number in range(len(radius)):
        own = members[starts[number] : starts[number + 1]]
        _mean(points, own, centres, number)
        for point in own:
            radius[number] = max(radius[number], plain_distance(points, point, centres, number, norm))


@kernel
def _mean(points: Array, rows: Indices, out: Floats, out_row: int) -> None:
    out[out_row] = 0
    for row in rows:
        for axis in range(points.shape[1]):
            out[out_row, axis] += points[row, axis]
    out[out_row] /= len(rows)


def choose_shells(
    cells: Cells,
    core: Floats,
    component: Indices,
    first_id: int,
    bunches: Bunches,
    limits: Floats,
    meetings: Meetings,
    norm: Norm,
) -> None:
    """Let one block's shells compete for the bunches' meetings."""
    least_core, sole = summaries(cells.shells, core, component)

    def choose(some: slice) -> None:
        apart, centre_margin, own_margin = centre_distances(cells.centres, bunches.centres[some], norm)
        _choose(
            cells, least_core, sole, first_id, apart, centre_margin, bunches.radius[some] + own_margin,
            bunches.component[some], limits[bunches.component[some]], norm,
            meetings.by_bound.distances[some], meetings.by_bound.neighbours[some],
            meetings.by_distance.distances[some], meetings.by_distance.neighbours[some],
        )  # fmt: skip

    threads.each(choose, threads.slices(len(bunches.radius), BATCH // 4))


@kernel
def _choose(
    cells: Cells,
    least_core: Floats,
    sole: Indices,
    first_id: int,
    apart: Floats,
    centre_margin: Floats,
    radius: Floats,
    component: Indices,
    limit: Floats,
    norm: Norm,
    bounds: Floats,
    by_bound: Indices,
    distances: Floats,
    by_distance: Indices,
) -> None:
    for shell in range(len(cells.shells)):
        start, stop, cell = cells.shells[shell, START], cells.shells[shell, STOP], cells.shells[shell, CELL]
        inner, outer = cells.radius[start] - centre_margin[cell], cells.radius[stop - 1] + centre_margin[cell]
        for own in range(len(radius)):
            if sole[shell] == component[own] or least_core[shell] >= limit[own]:
                continue
            gap = max(inner - apart[cell, own], apart[cell, own] - outer) - radius[own]
            if gap >= as_plain(limit[own], norm):
                continue
            if gap < bounds[own, -1]:
                insert(bounds, by_bound, own, gap, first_id + start)
            # In many dimensions, a shell's points lie at right angles to the way to its centre.
            typical = np.hypot(apart[cell, own], inner)
            if typical < distances[own, -1]:
                insert(distances, by_distance, own, typical, first_id + start)


def on_threads(meet_some: Callable[[Indices, Floats], int], pairs: Indices, limits: Floats) -> int:
    """Share out the pairs by bunch, for `meet` with its other arguments given."""

    def meet_share(share: int) -> tuple[int, Floats]:
        own_limits, work = limits.copy(), 0  # a copy, so that the result does not depend on the other threads' timing
        own = pairs[pairs[:, 0] % threads_used == share]
        for some in threads.slices(len(own), BATCH):
            threads.stop_if_asked()
            work += meet_some(own[some], own_limits)
        return work, own_limits

    threads_used = threads.allowed()
    work, lowered = zip(*threads.each(meet_share, range(threads_used)), strict=True)
    limits[:] = np.min(lowered, axis=0)
    return sum(work)


@kernel
def meet(
    cells: Cells,
    targets: products.Targets,
    queries: products.Queries,
    bound: Floats,
    bunches: Bunches,
    most: int,
    floor: Floats,
    norm: Norm,
    pairs: Indices,
    limits: Floats,
) -> int:
    """Search (bunch, shell) pairs of one target block, with products of at most `most` points on either side.

    Edges go to the queries' lists, and lower `limits`. Returns the work, in distances.
    """
    dimensions, work = queries.points.shape[1], 0
    scratch, middle = products.new_scratch(dimensions), np.empty((1, dimensions))
    all_ours, all_theirs = np.empty(SHELL_SIZE, np.int32), np.empty(SHELL_SIZE, np.int32)
    for own, shell in pairs:
        component, n_ours, n_theirs = bunches.component[own], 0, 0
        limit, reach = limits[component], as_plain(limits[component], norm)
        for point in bunches.members[bunches.starts[own] : bunches.starts[own + 1]]:
            all_ours[n_ours], n_ours = point, n_ours + (bound[point] < limit)
        for point in range(cells.shells[shell, START], cells.shells[shell, STOP] if n_ours else 0):
            if targets.group[point] != component and targets.core[point] < limit:
                to_centre, work = plain_distance(targets.points, point, bunches.centres, own, norm), work + 1
                all_theirs[n_theirs] = point
                n_theirs += to_centre * (1 - ROUNDING) - bunches.radius[own] < reach
        ours, theirs = all_ours[:n_ours], all_theirs[:n_theirs]
        if n_ours > FEW_SOURCES and n_theirs:
            # No two points are nearer than their projections on a line, here the one through the middles of both sides.
            _mean(targets.points, theirs, middle, 0)
            line = middle[0] - bunches.centres[own]
            line = line / max(np.sqrt((line * line).sum()), 1e-150) if norm.is_squared else np.sign(line)
            our_projections, our_distances = projections(
                queries.points, ours, bunches.centres[own], line, middle[0], norm
            )
            their_projections, their_distances = projections(
                targets.points, theirs, bunches.centres[own], line, bunches.centres[own], norm
            )
            rounding = ROUNDING * (bunches.radius[own] + np.abs(their_projections).max())
            our_gaps = their_projections.min() - our_projections - rounding
            their_gaps = their_projections - our_projections.max() - rounding
            ours, our_floor = _most_promising(ours, our_gaps, our_distances, reach, most)
            theirs, their_floor = _most_promising(theirs, their_gaps, their_distances, reach, most)
            floor[own], work = min(floor[own], our_floor, their_floor), work + n_ours + 2 * n_theirs
        if len(ours) and len(theirs):
            loaded = products.load_targets(cells, cells.shells[shell, CELL], theirs, targets, scratch, norm)
            products.multiply(loaded, targets, queries, ours, limits, products.no_reverse_lists(), norm)
            product_work = len(ours) * len(theirs) // (PAIRS_PER_DISTANCE if norm.is_squared else 1)
            work += 2 * len(ours) + len(theirs) + product_work
    return work


@kernel
def _most_promising(rows: Indices, gaps: Floats, distances: Floats, reach: float, most: int) -> tuple[Indices, float]:
    """The rows within reach that are nearest to the other side, and the least gap of the others."""
    hopeful = np.flatnonzero(gaps < reach)
    if len(hopeful) <= most:
        return rows[hopeful], np.inf
    hopeful = hopeful[np.argsort(distances[hopeful], kind="mergesort")]  # far quicker to compile than the default
    return rows[hopeful[:most]], gaps[hopeful[most:]].min()
