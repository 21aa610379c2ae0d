"""Make the largest clustered core distance of an approximate tree exact, since every noise score depends on it."""

import threading
from collections.abc import Callable

import numpy as np

from disco_dist.arrays import Array, Floats, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.search.approximate.audit import exact_lists
from disco_dist.search.graph_search import GraphSearch
from disco_dist.search.interface import Cores

TITLE = "Noise bar"
FIRST_COUNT, GROWTH = 2, 8  # the top one is usually exact already, and each may need other blocks


class NoiseBar:
    """Exact core distances of the sparsest clustered points. It reads few blocks, and remembers what it finds."""

    def __init__(self, search: GraphSearch, exact_from: float | None) -> None:
        self._search, self._exact_from = search, exact_from or np.inf
        self._exact: dict[int, float] = {}
        self._lock = threading.Lock()

    def corrections(self, sparsest: Callable[[int], Cores], runner: Runner) -> Cores:
        """Exact core distances from the largest down, until the top one is exact. Approximate ones only err upward.

        `sparsest` gives that many of the clustered rows with the largest core distances.
        """
        found: dict[int, float] = {}
        count, bar = FIRST_COUNT, 0.0
        while (top := sparsest(count)).cores.max() < self._exact_from:
            found |= self._exact_cores(Cores(*(values[top.cores > bar] for values in top)), runner)
            bar = max(found.values(), default=0.0)
            if len(top.rows) < count or top.cores.min() <= bar:
                break
            count *= GROWTH
        return Cores(np.array(list(found), np.int64), np.array(list(found.values())))

    def _exact_cores(self, approximate: Cores, runner: Runner) -> dict[int, float]:
        blocks = self._search.blocks
        with self._lock:
            is_new = np.array([row not in self._exact for row in approximate.rows.tolist()], bool)
            if is_new.any():
                found = runner.map(TITLE, _find_rows, (blocks, approximate.rows[is_new]), blocks.numbers)
                rows, positions, limits = end_to_end(found)
                least = exact_lists(self._search, runner, TITLE, positions, limits, blocks.settings.min_points)
                cores = blocks.metric.to_distance(np.minimum(limits, least.distances[:, -1]))
                self._exact.update(zip(rows.tolist(), cores.tolist(), strict=True))
            return {row: self._exact[row] for row in approximate.rows.tolist()}


def _find_rows(shared: tuple[Blocks, Array], block: int) -> tuple[Array, Array, Floats]:
    """The wanted rows that are in this block, their positions, and their reduced core distances."""
    blocks, wanted = shared
    places = np.flatnonzero(np.isin(rows := blocks.rows(block), wanted))
    return rows[places], blocks.starts[block] + places, blocks.core(block)[places] if len(places) else np.empty(0)
