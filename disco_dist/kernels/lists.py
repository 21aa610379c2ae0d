"""What every search takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices

IDLE = -1.0  # a limit that no distance is below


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
    def empty(cls, count: int, width: int) -> "Lists":
        return cls(np.full((count, width), np.inf), np.full((count, width), -1, np.int32))
