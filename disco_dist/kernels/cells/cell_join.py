"""Exact neighbours within one block, where a single product of two shells serves the lists of both."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_index import CELL, SHELL_SIZE, START, STOP, Cells, as_plain, plain_distance
from disco_dist.kernels.cells.cell_search import MUTUAL, Queries, Targets, multiply, new_scratch
from disco_dist.kernels.jit import kernel

ROUNDING = 1e-12


def join(cells: Cells, targets: Targets, queries: Queries, manhattan: bool) -> None:
    """`targets` and `queries` are both the block's own points."""
    limits, balls = queries.distances[:, -1].copy(), np.full(len(cells.shells), np.inf)
    cell = cells.shells[:, CELL]
    n_parts = 2 * threads.allowed()
    parts = [np.flatnonzero(cell % n_parts == part) for part in range(n_parts)]

    def join_shell(shell: int, others: Array) -> None:
        threads.stop_if_asked()
        _join_shell(cells, shell, others, targets, queries, limits, balls, manhattan)

    def within(part: Array) -> None:
        for same_cell in (True, False):  # a point's own cell shrinks its ball most
            for shell in part.tolist():
                join_shell(shell, part[(part >= shell) & ((cell[part] == cell[shell]) == same_cell)])

    def between(pair: tuple[int, int]) -> None:
        for shell in parts[pair[0]].tolist():
            join_shell(shell, parts[pair[1]])

    threads.each(within, parts)
    # A round-robin tournament, so that no two threads write to the lists of one part.
    last = n_parts - 1
    for turn in range(last):
        pairs = [((turn + step) % last, (turn - step) % last) for step in range(1, n_parts // 2)]
        threads.each(between, [(turn, last), *pairs])


@kernel
def _join_shell(
    cells: Cells,
    shell: int,
    others: Array,
    targets: Targets,
    queries: Queries,
    limits: Floats,
    balls: Floats,
    manhattan: bool,
) -> None:
    """`balls` has a plain distance for each shell that none of its points' limits exceeds."""
    scratch, shells = new_scratch(targets.points.shape[1]), cells.shells
    ours, theirs = np.empty(SHELL_SIZE, np.int32), np.empty(SHELL_SIZE, np.int32)
    for other in others:
        apart = plain_distance(cells.centres, shells[shell, CELL], cells.centres, shells[other, CELL], manhattan)
        gap = apart * (1 - ROUNDING) - cells.radius[shells[shell, STOP] - 1] - cells.radius[shells[other, STOP] - 1]
        if gap >= max(balls[shell], balls[other]):
            continue
        count, members = 0, np.arange(shells[other, START], shells[other, STOP], dtype=np.int32)
        rest = np.arange(shells[shell, START], shells[shell, STOP], dtype=np.int32)
        if gap < balls[shell]:
            count = _sort_out(cells, rest, other, targets.points, limits, manhattan, ours)
            rest = ours[count : len(rest)]
        if count:
            multiply(
                cells, shells[other, CELL], members, targets, queries, ours[:count], limits, scratch, manhattan, MUTUAL
            )
        # Those of ours that needed no product may still be neighbours of theirs.
        count = 0
        if len(rest) > 0 and gap < balls[other]:
            count = _sort_out(cells, members, shell, targets.points, limits, manhattan, theirs)
        if count:
            multiply(
                cells, shells[shell, CELL], rest, targets, queries, theirs[:count], limits, scratch, manhattan, MUTUAL
            )
        for changed in (shell, other):
            balls[changed] = as_plain(limits[shells[changed, START] : shells[changed, STOP]].max(), manhattan)


@kernel
def _sort_out(
    cells: Cells, asking: Indices, shell: int, points: Array, limits: Floats, manhattan: bool, out: Indices
) -> int:
    """Put first those whose ball reaches the shell, and return their number."""
    inner, outer = cells.radius[cells.shells[shell, START]], cells.radius[cells.shells[shell, STOP] - 1]
    count, back = 0, len(asking)
    for point in asking:
        to_centre = plain_distance(points, point, cells.centres, cells.shells[shell, CELL], manhattan)
        gap = max(inner - to_centre, to_centre - outer) - ROUNDING * (to_centre + outer)
        if max(gap, 0.0) < as_plain(limits[point], manhattan):
            out[count], count = point, count + 1
        else:
            out[back - 1], back = point, back - 1
    return count
