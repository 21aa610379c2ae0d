"""One block's cells, and the searches in them."""

from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.cells import cell_join, cell_search
from disco_dist.kernels.cells.cell_index import Cells
from disco_dist.kernels.cells.products import NO_GROUP, Queries, Targets
from disco_dist.kernels.listed_block import ListedBlock
from disco_dist.kernels.lists import Lists, Side


@dataclass(frozen=True)
class CellBlock(ListedBlock):
    cells: Cells
    manhattan: bool

    def own_neighbours(self, lists: Lists) -> None:
        """Merge the block's points into their own lists."""
        cell_join.join_within(self.as_party(lists), self.manhattan)

    def as_party(self, lists: Lists) -> cell_join.Party:
        limits = lists.distances[:, -1].copy()
        balls = cell_join.shell_balls(self.cells, limits, self.manhattan)
        return cell_join.Party(self.cells, self._as_targets(), _as_queries(self.points, lists), limits, balls)

    def improve_neighbours(self, queries: Array, lists: Lists, reach: Floats | None = None) -> None:
        """Exactly, or from the cells whose centres lie within each query's reach."""
        limits, reach = lists.distances[:, -1].copy(), np.full(len(queries), np.inf) if reach is None else reach
        cell_search.search(self.cells, self._as_targets(), _as_queries(queries, lists), limits, reach, self.manhattan)

    def _edges(self, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        lists = Lists.empty(len(slot), 1)
        core = cell_search.bar_copies(*queries, limits[slot], 1)  # they would all find the same edge
        asked = Queries(queries.points, core, queries.component, slot, lists.distances, lists.neighbours)
        cell_search.search(
            self.cells, Targets(*targets, self.first_id), asked, limits, np.full(len(slot), np.inf), self.manhattan
        )
        return lists

    def _as_targets(self) -> Targets:
        return Targets(self.points, np.zeros(len(self.points)), np.zeros(len(self.points), np.int32), self.first_id)


def _as_queries(points: Array, lists: Lists) -> Queries:
    count = len(points)
    group, slot = np.full(count, NO_GROUP, np.int32), np.arange(count, dtype=np.int32)
    return Queries(points, np.zeros(count), group, slot, lists.distances, lists.neighbours)
