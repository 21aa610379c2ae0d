"""What every search takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.jit import inlined, kernel

IDLE = -1.0  # a limit that no distance is below
SHORT = 24


class Side(NamedTuple):
    """The points at one end of the edges being sought."""

    points: Floats  # by axis for a k-d tree, and by row for cells
    core: Floats
    component: Indices


@dataclass(frozen=True)
class Lists:
    """Per point, its nearest points so far by ascending reduced distance, itself included; inf and -1 if unfilled."""

    distances: Floats
    neighbours: Indices

    @classmethod
    def empty(cls, count: int, width: int, limits: Floats | float = np.inf) -> Lists:
        return cls(np.full((count, width), limits, np.float64), np.full((count, width), -1, np.int32))

    def copy(self) -> Lists:
        return Lists(self.distances.copy(), self.neighbours.copy())


@inlined
def insert(distances: Floats, neighbours: Indices, row: int, distance: float, neighbour: int) -> float:
    """Put a neighbour into an ascending list, in place of the last. Return the new last distance."""
    one, last = np.uint64(1), np.uint64(distances.shape[1] - 1)
    rank = np.uint64(0)
    for earlier in range(last):  # counted and moved without branches, so that long lists use SIMD
        rank += np.uint64(distances[row, earlier] <= distance)
    if last < SHORT:  # a loop of one length, whose end the CPU can foresee
        for step in range(last):
            place = last - np.uint64(step)
            source = place - np.uint64(place > rank)
            distances[row, place], neighbours[row, place] = distances[row, source], neighbours[row, source]
    else:
        for step in range(last - rank):
            distances[row, last - np.uint64(step)] = distances[row, last - np.uint64(step) - one]
        for step in range(last - rank):
            neighbours[row, last - np.uint64(step)] = neighbours[row, last - np.uint64(step) - one]
    distances[row, rank], neighbours[row, rank] = distance, neighbour
    return float(distances[row, last])


@inlined
def is_listed(neighbours: Indices, row: int, neighbour: int) -> bool:
    listed = False
    for rank in range(neighbours.shape[1]):
        listed |= neighbours[row, rank] == neighbour
    return listed


@kernel
def merge_offers(distances: Floats, neighbours: Indices, rows: Indices, offered_at: Floats, offered: Indices) -> None:
    """Insert offered neighbours into the lists of these rows, unless they are there already or are -1."""
    for place, row in enumerate(rows):
        neighbour, distance = offered[place], offered_at[place]
        if neighbour >= 0 and distance < distances[row, -1] and not is_listed(neighbours, row, neighbour):
            insert(distances, neighbours, row, distance, neighbour)
