"""Exact neighbours within a block or between two, where a single product of two shells serves the lists of both."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_index import (
    CELL,
    SHELL_SIZE,
    START,
    STOP,
    Cells,
    as_plain,
    centre_distances,
    plain_distance,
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

ROUNDING = 1e-12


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
    members = np.arange(ours.cells.shells[shell, START], ours.cells.shells[shell, STOP], dtype=np.int32)
    loaded = load_targets(ours.cells, ours.cells.shells[shell, CELL], members, ours.targets, scratch, manhattan)
    our_order, their_order = np.empty(SHELL_SIZE, np.int32), np.empty(SHELL_SIZE, np.int32)
    for place, other in enumerate(others):
        start, stop, cell = theirs.cells.shells[other]
        asking, wanting = np.arange(start, stop, dtype=np.int32), 0
        if gaps[place] < theirs.balls[other]:
            # Where bounds rule out none of a few, as in text, they are not worth computing for the others.
            few = asking[:: -(-len(asking) // 16)].copy()
            wanting = len(asking)
            if _sort_out(theirs, few, ours.cells, shell, manhattan, their_order) < len(few):
                wanting = _sort_out(theirs, asking, ours.cells, shell, manhattan, their_order)
                asking = their_order[: stop - start]
        # Those of theirs that want no product may still be neighbours of ours. A few just join the others.
        count, rest = 0, asking[wanting:]
        if len(rest) > 0 and gaps[place] < ours.balls[shell]:
            count = len(members)
            if len(rest) > PAIRS_PER_ENCODING // 2:
                count = _sort_out(ours, members, theirs.cells, other, manhattan, our_order)
            if count * (len(rest) + PAIRS_PER_ENCODING) > len(members) * len(rest):
                count, wanting = 0, len(asking)
        multiply(loaded, ours.targets, theirs.queries, asking[:wanting], theirs.limits, our_mirror, manhattan)
        if count:
            remaining = load_targets(theirs.cells, cell, rest, theirs.targets, spare, manhattan)
            multiply(remaining, theirs.targets, ours.queries, our_order[:count], ours.limits, their_mirror, manhattan)
        ours.balls[shell] = as_plain(ours.limits[members[0] : members[-1] + 1].max(), manhattan)
        theirs.balls[other] = as_plain(theirs.limits[start:stop].max(), manhattan)


@kernel
def _sort_out(party: Party, asking: Indices, cells: Cells, shell: int, manhattan: bool, out: Indices) -> int:
    """Put first those whose ball reaches the shell, and return their number."""
    start, stop, cell = cells.shells[shell]
    inner, outer, centres = cells.radius[start], cells.radius[stop - 1], cells.centres
    points, limits, count, back = party.targets.points, party.limits, 0, len(asking)
    for point in asking:
        to_centre = plain_distance(points, point, centres, cell, manhattan)
        gap = max(inner - to_centre, to_centre - outer) - ROUNDING * (to_centre + outer)
        if max(gap, 0.0) < as_plain(limits[point], manhattan):
            out[count], count = point, count + 1
        else:
            out[back - 1], back = point, back - 1
    return count
