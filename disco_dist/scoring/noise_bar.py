"""Make the largest clustered core distance of an approximate tree exact, since every noise score depends on it."""

import threading
from collections.abc import Callable

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.approximate.exact_queries import exact_lists
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner

TITLE = "Noise bar"
FIRST_BATCH, GROWTH = 2, 8  # the top one is usually exact already, and each may need other blocks


class NoiseBar:
    """Reads only the blocks that the sparsest clustered points reach, and remembers what it has found there."""

    def __init__(self, search: Search, core: Floats, exact_from: float | None) -> None:
        self._search, self._core, self._exact_from = search, core, exact_from or np.inf
        self._exact: dict[int, float] = {}
        self._lock = threading.Lock()

    def corrected_cores(self, codes: Indices, position: Callable[[], Indices], runner: Runner) -> Floats:
        """Approximate core distances only err upward, so recompute from the top down until the top one is exact."""
        core, doubtful = self._core.copy(), np.flatnonzero(codes >= 0)
        bar, batch = 0.0, FIRST_BATCH
        if core[doubtful].max(initial=0) >= self._exact_from:
            return core
        while len(doubtful := doubtful[core[doubtful] > bar]):
            doubtful = doubtful[np.argpartition(-core[doubtful], min(batch, len(doubtful) - 1))]
            rows, doubtful = doubtful[:batch], doubtful[batch:]
            core[rows] = self._exact_cores(rows, position, runner)
            bar, batch = max(bar, core[rows].max()), GROWTH * batch
        return core

    def _exact_cores(self, rows: Array, position: Callable[[], Indices], runner: Runner) -> list[float]:
        blocks = self._search.blocks
        with self._lock:
            new = rows[[row not in self._exact for row in rows.tolist()]]
            if len(new):
                positions, rank = position()[new], blocks.settings.min_points
                (limits,) = blocks.gather(runner, TITLE, positions, Blocks.core)
                least = exact_lists(self._search, runner, TITLE, positions, limits, rank).distances
                cores = np.minimum(self._core[new], blocks.geometry.to_distance(least[:, -1]))
                self._exact.update(zip(new.tolist(), cores.tolist(), strict=True))
            return [self._exact[row] for row in rows.tolist()]
