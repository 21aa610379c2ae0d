"""Exact neighbours within a block or between two, where a single product of two shells serves the lists of both."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_index import (
    CELL,
    START,
    STOP,
    Cells,
    as_plain,
    centre_distances,
    shadows,
)
from disco_dist.kernels.cells.products import (
    PAIRS_PER_ENCODING,
    Mirror,
    Queries,
    Targets,
    load_targets,
    multiply,
    new_scratch,
)
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.simd import extent

ROUNDING = 1e-10
FEW = 16


class Party(NamedTuple):
    """A block, whose points are both targets and queries."""

    cells: Cells
    targets: Targets
    queries: Queries
    limits: Floats
    balls: Floats  # per shell, a plain distance that none of its points' limits exceeds


def shell_balls(cells: Cells, limits: Floats, manhattan: bool) -> Floats:
    largest = np.maximum.reduceat(limits, cells.shells[:, START])
    return np.asarray((largest if manhattan else np.sqrt(largest)) * (1 + ROUNDING))


def shell_gaps(ours: Cells, theirs: Cells, manhattan: bool) -> Floats:
    """For each of our shells and each of theirs, a plain distance that no two of their points are nearer than."""
    apart, our_margin, their_margin = centre_distances(ours.centres, theirs.centres, manhattan)
    our_cell, their_cell = ours.shells[:, CELL, None], theirs.shells[:, CELL]
    apart, margin = apart[our_cell, their_cell], our_margin[our_cell] + their_margin[their_cell]
    our_inner, our_outer = ours.radius[ours.shells[:, START, None]], ours.radius[ours.shells[:, STOP, None] - 1]
    their_inner, their_outer = theirs.radius[theirs.shells[:, START]], theirs.radius[theirs.shells[:, STOP] - 1]
    nested = np.maximum(our_inner - their_outer, their_inner - our_outer) - apart
    gaps = np.maximum(apart - our_outer - their_outer, nested)
    return np.asarray(np.maximum(gaps - margin - ROUNDING * (apart + our_outer + their_outer), 0))


def join_within(party: Party, manhattan: bool) -> None:
    gaps, parts, cell = shell_gaps(party.cells, party.cells, manhattan), _parts(party), party.cells.shells[:, CELL]

    def within(part: Array) -> None:
        for own in np.unique(cell[part]):  # a point's own cell shrinks its ball most
            _meet(party, part[cell[part] == own], party, part[cell[part] == own], gaps, manhattan)
        _meet(party, part, party, part, np.where(cell[:, None] == cell, np.inf, gaps), manhattan)

    def between(pair: tuple[int, int]) -> None:
        for one, other in (pair, pair[::-1]):
            _meet(party, parts[one], party, parts[other], gaps, manhattan)

    threads.each(within, parts)
    # A round-robin tournament, so that no two threads write to the lists of one part.
    last = len(parts) - 1
    for turn in range(last):
        pairs = [((turn + step) % last, (turn - step) % last) for step in range(1, len(parts) // 2)]
        threads.each(between, [(turn, last), *pairs])


def join_between(ours: Party, theirs: Party, gaps: Floats, manhattan: bool) -> None:
    our_parts, their_parts = _parts(ours), _parts(theirs)

    def between(pair: tuple[Array, Array]) -> None:
        _meet(ours, pair[0], theirs, pair[1], gaps, manhattan)
        _meet(theirs, pair[1], ours, pair[0], gaps.T, manhattan)

    for turn in range(len(our_parts)):
        threads.each(between, zip(our_parts, their_parts[turn:] + their_parts[:turn], strict=True))


def _parts(party: Party) -> list[Array]:
    """The shells, dealt out by cell into one part for a single thread, or else two for each."""
    count, cell = 2 * threads.allowed() if threads.allowed() > 1 else 1, party.cells.shells[:, CELL]
    dealt = np.argsort(np.argsort(np.bincount(cell, party.cells.shells[:, STOP] - party.cells.shells[:, START])))
    return [np.flatnonzero(dealt[cell] % count == part) for part in range(count)]


def _meet(ours: Party, our_shells: Array, theirs: Party, their_shells: Array, gaps: Floats, manhattan: bool) -> None:
    """Each of our shells meets those of theirs that are not larger, since it is encoded only once for them all."""
    our_order, their_order = (
        ((shells[:, STOP] - shells[:, START]).astype(np.int64) << 32) + party.targets.first_id + shells[:, START]
        for party, shells in ((ours, ours.cells.shells[our_shells]), (theirs, theirs.cells.shells[their_shells]))
    )
    for shell, order in zip(our_shells.tolist(), our_order.tolist(), strict=True):
        threads.stop_if_asked()
        others = their_shells[their_order <= order]
        others = others[gaps[shell, others] < np.maximum(ours.balls[shell], theirs.balls[others])]
        if len(others):
            others = others[np.argsort(gaps[shell, others], kind="stable")]
            _join_shell(ours, shell, theirs, others, gaps[shell, others], manhattan)


@kernel
def _join_shell(ours: Party, shell: int, theirs: Party, others: Array, gaps: Floats, manhattan: bool) -> None:
    our_mirror = Mirror(ours.queries.distances, ours.queries.neighbours, ours.limits, theirs.targets.first_id)
    their_mirror = Mirror(theirs.queries.distances, theirs.queries.neighbours, theirs.limits, ours.targets.first_id)
    scratch, spare = new_scratch(ours.targets.points.shape[1]), new_scratch(ours.targets.points.shape[1])
    first, last, our_cell = ours.cells.shells[shell]
    members = np.arange(first, last, dtype=np.int32)
    few_members = members[:: -(-len(members) // FEW)].copy()
    loaded = load_targets(ours.cells, our_cell, members, ours.targets, scratch, manhattan)
    for place, other in enumerate(others):
        if gaps[place] >= max(ours.balls[shell], theirs.balls[other]):
            continue
        start, stop, cell = theirs.cells.shells[other]
        asking, rest, wanting_rest = np.arange(start, stop, dtype=np.int32), members[:0], members[:0]
        few = asking[:: -(-len(asking) // FEW)].copy()
        # Where bounds rule out none of a few, as in text, they are not worth computing for the others.
        if len(asking) > FEW and len(_sort_out(ours, shell, few_members, theirs, other, few, manhattan)[0]) < len(few):
            asking, rest, wanting_rest = _sort_out(ours, shell, members, theirs, other, asking, manhattan)
        if len(rest) * len(members) < len(wanting_rest) * (len(rest) + PAIRS_PER_ENCODING):
            asking = np.concatenate((asking, rest))
        elif len(rest) and len(wanting_rest):
            remaining = load_targets(theirs.cells, cell, rest, theirs.targets, spare, manhattan)
            multiply(remaining, theirs.targets, ours.queries, wanting_rest, ours.limits, their_mirror, manhattan)
        if len(asking):
            multiply(loaded, ours.targets, theirs.queries, asking, theirs.limits, our_mirror, manhattan)
        ours.balls[shell] = as_plain(extent(ours.limits[first:last])[1], manhattan)
        theirs.balls[other] = as_plain(extent(theirs.limits[start:stop])[1], manhattan)


@kernel
def _sort_out(
    ours: Party, shell: int, members: Indices, theirs: Party, other: int, asking: Indices, manhattan: bool
) -> tuple[Indices, Indices, Indices]:
    """Those asking whose balls may hold a member; the rest of them that a member's ball may hold; and such members.

    No two points are nearer than their shadows on the line through the centres, or than their distances from a
    centre differ.
    """
    (first, last, our_cell), (start, stop, cell) = ours.cells.shells[shell], theirs.cells.shells[other]
    origin, goal = ours.cells.centres[our_cell], theirs.cells.centres[cell]
    line = goal - origin
    apart = np.abs(line).sum() if manhattan else np.sqrt((line * line).sum())
    line = np.sign(line) if manhattan else line / max(apart, 1e-150)
    rounding = ROUNDING * (apart + ours.cells.radius[last - 1] + theirs.cells.radius[stop - 1])
    our_shadows, to_goal = shadows(ours.targets.points, members, origin, line, goal, manhattan)
    their_shadows, to_origin = shadows(theirs.targets.points, asking, origin, line, origin, manhattan)
    our_balls, their_balls = (
        _balls(ours.limits, members, rounding, manhattan),
        _balls(theirs.limits, asking, rounding, manhattan),
    )

    inner, outer, front = ours.cells.radius[first], ours.cells.radius[last - 1], extent(our_shadows)[1]
    wants = (
        (their_shadows - front < their_balls) & (inner - their_balls < to_origin) & (to_origin < outer + their_balls)
    )
    is_rest = ~wants & (their_shadows < extent(our_shadows + our_balls)[1]) & (to_origin < outer + extent(our_balls)[1])
    if not is_rest.any():
        return asking[wants], asking[:0], members[:0]
    inner, outer, front = theirs.cells.radius[start], theirs.cells.radius[stop - 1], extent(their_shadows[is_rest])[0]
    wants_rest = (front - our_shadows < our_balls) & (inner - our_balls < to_goal) & (to_goal < outer + our_balls)
    return asking[wants], asking[is_rest], members[wants_rest]


@kernel
def _balls(limits: Floats, rows: Indices, rounding: float, manhattan: bool) -> Floats:
    """Plain. A list that is full of its point's copies wants nothing more."""
    balls = np.empty(len(rows))
    for place in range(len(rows)):
        balls[place] = limits[np.uint32(rows[place])]
    for place, limit in enumerate(balls):  # apart, so that the roots use SIMD
        balls[place] = as_plain(limit, manhattan) + rounding if limit > 0 else -np.inf
    return balls
