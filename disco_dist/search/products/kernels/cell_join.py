"""Exact neighbours within a block or between two, where a single product of two shells serves the lists of both."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import Norm
from disco_dist.kernels.simd import extent
from disco_dist.search.products.kernels import products
from disco_dist.search.products.kernels.cell_index import CELL, START, STOP, Cells
from disco_dist.search.products.kernels.distances import as_plain, centre_distances, projections

ROUNDING = 1e-10
FEW = 16


class JoinSide(NamedTuple):
    """A block, whose points are both targets and queries."""

    cells: Cells
    targets: products.Targets
    queries: products.Queries
    limits: Floats
    balls: Floats  # per shell, a plain distance that none of its points' limits exceeds


def join_side(cells: Cells, points: Array, first_id: int, lists: Lists, norm: Norm) -> JoinSide:
    limits = lists.distances[:, -1].copy()
    balls = norm.plain(np.maximum.reduceat(limits, cells.shells[:, START])) * (1 + ROUNDING)
    return JoinSide(cells, products.as_targets(points, first_id), products.as_queries(points, lists), limits, balls)


def shell_gaps(ours: Cells, theirs: Cells, norm: Norm) -> Floats:
    """For each of our shells and each of theirs, a plain distance that no two of their points are nearer than."""
    apart, our_margin, their_margin = centre_distances(ours.centres, theirs.centres, norm)
    our_cell, their_cell = ours.shells[:, CELL, None], theirs.shells[:, CELL]
    apart, margin = apart[our_cell, their_cell], our_margin[our_cell] + their_margin[their_cell]
    our_inner, our_outer = ours.radius[ours.shells[:, START, None]], ours.radius[ours.shells[:, STOP, None] - 1]
    their_inner, their_outer = theirs.radius[theirs.shells[:, START]], theirs.radius[theirs.shells[:, STOP] - 1]
    nested = np.maximum(our_inner - their_outer, their_inner - our_outer) - apart
    gaps = np.maximum(apart - our_outer - their_outer, nested)
    return np.asarray(np.maximum(gaps - margin - ROUNDING * (apart + our_outer + their_outer), 0))


def join_within(side: JoinSide, norm: Norm) -> None:
    gaps, parts, cell = shell_gaps(side.cells, side.cells, norm), _parts(side), side.cells.shells[:, CELL]

    def within(part: Array) -> None:
        for own in np.unique(cell[part]):  # a point's own cell shrinks its ball most
            _meet(side, part[cell[part] == own], side, part[cell[part] == own], gaps, norm)
        _meet(side, part, side, part, np.where(cell[:, None] == cell, np.inf, gaps), norm)

    def between(pair: tuple[int, int]) -> None:
        for one, other in (pair, pair[::-1]):
            _meet(side, parts[one], side, parts[other], gaps, norm)

    threads.each(within, parts)
    # A round-robin tournament, so that no two threads write to the lists of one part.
    last = len(parts) - 1
    for turn in range(last):
        pairs = [((turn + step) % last, (turn - step) % last) for step in range(1, len(parts) // 2)]
        threads.each(between, [(turn, last), *pairs])


def join_between(ours: JoinSide, theirs: JoinSide, gaps: Floats, norm: Norm) -> None:
    our_parts, their_parts = _parts(ours), _parts(theirs)

    def between(pair: tuple[Array, Array]) -> None:
        _meet(ours, pair[0], theirs, pair[1], gaps, norm)
        _meet(theirs, pair[1], ours, pair[0], gaps.T, norm)

    for turn in range(len(our_parts)):
        threads.each(between, zip(our_parts, their_parts[turn:] + their_parts[:turn], strict=True))


def _parts(side: JoinSide) -> list[Array]:
    """The shells, dealt out by cell into one part for a single thread, or else two for each."""
    count, cell = 2 * threads.allowed() if threads.allowed() > 1 else 1, side.cells.shells[:, CELL]
    dealt = np.argsort(np.argsort(np.bincount(cell, side.cells.shells[:, STOP] - side.cells.shells[:, START])))
    return [np.flatnonzero(dealt[cell] % count == part) for part in range(count)]


def _meet(ours: JoinSide, our_shells: Array, theirs: JoinSide, their_shells: Array, gaps: Floats, norm: Norm) -> None:
    """Join each of our shells with those of theirs that are not larger, encoding it once for them all."""
    our_order, their_order = (
        ((shells[:, STOP] - shells[:, START]).astype(np.int64) << 32) + side.targets.first_id + shells[:, START]
        for side, shells in ((ours, ours.cells.shells[our_shells]), (theirs, theirs.cells.shells[their_shells]))
    )
    for shell, order in zip(our_shells.tolist(), our_order.tolist(), strict=True):
        threads.stop_if_asked()
        others = their_shells[their_order <= order]
        others = others[gaps[shell, others] < np.maximum(ours.balls[shell], theirs.balls[others])]
        if len(others):
            others = others[np.argsort(gaps[shell, others], kind="stable")]
            _join_shell(ours, shell, theirs, others, gaps[shell, others], norm)


@kernel
def _join_shell(ours: JoinSide, shell: int, theirs: JoinSide, others: Array, gaps: Floats, norm: Norm) -> None:
    our_lists = products.ReverseLists(
        ours.queries.distances, ours.queries.neighbours, ours.limits, theirs.targets.first_id
    )
    their_lists = products.ReverseLists(
        theirs.queries.distances, theirs.queries.neighbours, theirs.limits, ours.targets.first_id
    )
    dimensions = ours.targets.points.shape[1]
    scratch, spare = products.new_scratch(dimensions), products.new_scratch(dimensions)
    first, last, our_cell = ours.cells.shells[shell]
    members = np.arange(first, last, dtype=np.int32)
    few_members = members[:: -(-len(members) // FEW)].copy()
    loaded = products.load_targets(ours.cells, our_cell, members, ours.targets, scratch, norm)
    for place, other in enumerate(others):
        if gaps[place] >= max(ours.balls[shell], theirs.balls[other]):
            continue
        start, stop, cell = theirs.cells.shells[other]
        asking, rest, wanting_rest = np.arange(start, stop, dtype=np.int32), members[:0], members[:0]
        few = asking[:: -(-len(asking) // FEW)].copy()
        # Where bounds rule out none of a few, as in text, they are not worth computing for the others.
        if len(asking) > FEW and len(_sort_out(ours, shell, few_members, theirs, other, few, norm)[0]) < len(few):
            asking, rest, wanting_rest = _sort_out(ours, shell, members, theirs, other, asking, norm)
        if len(rest) * len(members) < len(wanting_rest) * (len(rest) + products.PAIRS_PER_ENCODING):
            asking = np.concatenate((asking, rest))
        elif len(rest) and len(wanting_rest):
            remaining = products.load_targets(theirs.cells, cell, rest, theirs.targets, spare, norm)
            products.multiply(remaining, theirs.targets, ours.queries, wanting_rest, ours.limits, their_lists, norm)
        if len(asking):
            products.multiply(loaded, ours.targets, theirs.queries, asking, theirs.limits, our_lists, norm)
        ours.balls[shell] = as_plain(extent(ours.limits[first:last])[1], norm)
        theirs.balls[other] = as_plain(extent(theirs.limits[start:stop])[1], norm)


@kernel
def _sort_out(
    ours: JoinSide, shell: int, members: Indices, theirs: JoinSide, other: int, asking: Indices, norm: Norm
) -> tuple[Indices, Indices, Indices]:
    """Split the askers: those whose balls may hold a member; others in a member's ball; and such members.

    No two points are nearer than their projections on the line through the centres, or than their distances from a
    centre differ.
    """
    (first, last, our_cell), (start, stop, cell) = ours.cells.shells[shell], theirs.cells.shells[other]
    origin, goal = ours.cells.centres[our_cell], theirs.cells.centres[cell]
    line = goal - origin
    apart = np.sqrt((line * line).sum()) if norm.is_squared else np.abs(line).sum()
    line = line / max(apart, 1e-150) if norm.is_squared else np.sign(line)
    rounding = ROUNDING * (apart + ours.cells.radius[last - 1] + theirs.cells.radius[stop - 1])
    our_projections, to_goal = projections(ours.targets.points, members, origin, line, goal, norm)
    their_projections, to_origin = projections(theirs.targets.points, asking, origin, line, origin, norm)
    our_balls = _balls(ours.limits, members, rounding, norm)
    their_balls = _balls(theirs.limits, asking, rounding, norm)

    inner, outer, front = ours.cells.radius[first], ours.cells.radius[last - 1], extent(our_projections)[1]
    wants = (
        (their_projections - front < their_balls)
        & (inner - their_balls < to_origin)
        & (to_origin < outer + their_balls)
    )
    is_rest = (
        ~wants
        & (their_projections < extent(our_projections + our_balls)[1])
        & (to_origin < outer + extent(our_balls)[1])
    )
    if not is_rest.any():
        return asking[wants], asking[:0], members[:0]
    inner, outer = theirs.cells.radius[start], theirs.cells.radius[stop - 1]
    front = extent(their_projections[is_rest])[0]
    wants_rest = (front - our_projections < our_balls) & (inner - our_balls < to_goal) & (to_goal < outer + our_balls)
    return asking[wants], asking[is_rest], members[wants_rest]


@kernel
def _balls(limits: Floats, rows: Indices, rounding: float, norm: Norm) -> Floats:
    """The plain radii of these rows' lists. A list that is full of its point's copies wants nothing more."""
    balls = np.empty(len(rows))
    for place in range(len(rows)):
        balls[place] = limits[np.uint32(rows[place])]
    for place, limit in enumerate(balls):  # apart, so that the roots use SIMD
        balls[place] = as_plain(limit, norm) + rounding if limit > 0 else -np.inf
    return balls
