"""Exact search by measuring every pair: for sparse rows, Hamming distances and distances that are given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.execution.budget import RowCosts
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists, Side
from disco_dist.search.all_pairs.kernels import tiles
from disco_dist.search.all_pairs.kernels.measures import MEASURES
from disco_dist.search.graph_search import GraphSearch
from disco_dist.sparse_rows import as_fields


@dataclass(frozen=True)
class _Rows:
    """Some rows of a matrix of distances, gathered a tile at a time, since they may be most of it."""

    matrix: Array
    places: Array

    def __getitem__(self, tile: tuple[slice, slice]) -> Array:
        return self.matrix[self.places[tile[0]], tile[1]]


@dataclass(frozen=True)
class PairSearch(GraphSearch):
    """The search that measures every pair. Its blocks are runs of rows, since no cut of space would spare one."""

    description = "exact, all pairs"
    cuts_space = False

    def useful_list_width(self) -> int:
        # A longer list costs next to nothing, and each point that must search again costs a whole pass.
        return self.blocks.settings.min_points + 25

    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts:
        stored = value_bytes * row_values
        return RowCosts(stored, 4 * stored + 56 * self.list_width + 200, 2 * stored + 24 * self.list_width + 90)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        return as_fields(points) | {"rows": rows}, {"outline": self.outline(block)}

    def outline(self, block: int) -> Array:
        return np.zeros((1, 1))

    def points_at(self, block: int, places: Array) -> Any:
        points = self.blocks.points(block)
        return points[places] if self.blocks.metric.keeps_points else _Rows(points, places)

    def nearest_in_block(self, block: int, points: Any, lists: Lists) -> None:
        def side(points: Any, component: int) -> Side:
            return Side(points, np.zeros(len(points)), np.full(len(points), component, np.int32))

        self._search(block, side(self.blocks.points(block), 0), side(points, 1), lists)

    def edges_to_block(self, block: int, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        lists = Lists.empty(len(slot), 1, limits[slot, None])
        self._search(block, targets, queries, lists)
        lists.distances[lists.neighbours < 0] = np.inf
        return lists

    def _search(self, block: int, targets: Side, queries: Side, lists: Lists) -> None:
        metric, rows = self.blocks.metric, self.blocks.rows(block)
        for slab in threads.slices(len(rows), tiles.SLAB_ROWS):
            measure = MEASURES[metric.measure](targets.points[slab], rows[slab], metric.norm)
            ends = targets.core[slab], targets.component[slab], self.blocks.starts[block] + slab.start
            tiles.search(measure, *ends, queries, lists)
