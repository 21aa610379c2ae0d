"""One block's cells, and the searches in them."""

from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.cells import cell_search
from disco_dist.kernels.cells.cell_index import Cells
from disco_dist.kernels.cells.cell_search import NO_GROUP, Queries, Targets
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.tree.edges import Edges, lightest_per_group


@dataclass(frozen=True)
class CellBlock:
    points: Array
    cells: Cells
    first_id: int
    manhattan: bool

    def improve_neighbours(self, queries: Array, lists: Lists, reach: Floats | None = None) -> None:
        """With `reach`, a query only looks in cells whose centre is that near."""
        count, size = len(queries), len(self.points)
        targets = Targets(self.points, np.zeros(size), np.zeros(size, np.int32), self.first_id)
        asked = Queries(
            queries,
            np.zeros(count),
            np.full(count, NO_GROUP, np.int32),
            np.full(count, np.inf) if reach is None else reach,
            np.arange(count, dtype=np.int32),
            lists.distances,
            lists.neighbours,
        )
        cell_search.search(self.cells, targets, asked, lists.distances[:, -1].copy(), self.manhattan, False)

    def lightest_edges(self, targets: Side, queries: Side, limits: Floats, inside: bool = False) -> Lists:
        """Per query, its lightest edge under its own limit to another component (or, if `inside`, to the one named)."""
        return self._edges(targets, queries, np.arange(len(limits), dtype=np.int32), limits, inside)

    def lightest_per_component(self, targets: Side, queries: Side, limits: Floats) -> Edges:
        """Per component, its lightest edge under its limit. Sources are places among the queries."""
        lists = self._edges(targets, queries, queries.component, limits, False)
        found = Edges(np.arange(len(queries.core), dtype=np.int32), lists.neighbours[:, 0], lists.distances[:, 0])
        return lightest_per_group(found, queries.component, len(limits))

    def _edges(self, targets: Side, queries: Side, slot: Indices, limits: Floats, inside: bool) -> Lists:
        lists = Lists.empty(len(slot), 1)
        asked = Queries(*queries, np.full(len(slot), np.inf), slot, lists.distances, lists.neighbours)
        cell_search.search(self.cells, Targets(*targets, self.first_id), asked, limits, self.manhattan, inside)
        return lists
