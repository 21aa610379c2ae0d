"""The mean of each point's neighbours."""

from collections.abc import Iterable

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import borrowing


def neighbour_means(neighbours: Indices, width: int, parts: Iterable[tuple[int, Floats]]) -> Floats:
    """`parts` gives the values of all the points, a run at a time, each with the number of its first point."""
    totals = np.zeros((len(neighbours), width))

    def add(first: int, values: Floats) -> None:
        threads.each(
            lambda rows: _add(totals[rows], neighbours[rows], first, values), threads.shares(len(totals), 4096)
        )

    for part in parts:
        add(*part)
    totals /= neighbours.shape[1]
    return totals


@borrowing
def _add(totals: Floats, neighbours: Indices, first: int, values: Floats) -> None:
    for row in range(len(totals)):
        for other in neighbours[row]:
            if first <= other < first + len(values):
                for axis in range(totals.shape[1]):
                    totals[row, axis] += values[np.uint32(other - first), axis]
