"""Exact search by measuring every pair: for sparse rows, Hamming distances and distances that are given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.building.budget import RowCosts
from disco_dist.building.search.listed import ListedSearch
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.tiles import measures
from disco_dist.kernels.tiles.tile_block import TileBlock
from disco_dist.sparse_rows import as_fields


@dataclass(frozen=True)
class _Rows:
    """Some rows of a matrix of distances, gathered a tile at a time, since they may be most of it."""

    matrix: Array
    places: Array

    def __getitem__(self, tile: tuple[slice, slice]) -> Array:
        return self.matrix[self.places[tile[0]], tile[1]]


@dataclass(frozen=True)
class TileSearch(ListedSearch):
    """Its blocks are runs of rows, since no cut of space would spare a pair."""

    description = "exact, all pairs"
    cuts_space = False

    @classmethod
    def list_width_for(cls, min_points: int, dimensions: int) -> int:
        # A longer list costs next to nothing, and each point that must search again costs a whole pass.
        return min_points + 25

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        stored = value_bytes * dimensions
        return RowCosts(stored, 4 * stored + 56 * list_width + 200, 2 * stored + 24 * list_width + 90)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        if self.blocks.settings.metric == "hamming":  # it may be a view of the user's array, and `predict` keeps it
            points = points.copy()
        return as_fields(points) | {"rows": rows}, {"outline": self.outline(block)}

    def outline(self, block: int) -> Array:
        return np.zeros((1, 1))

    def index(self, block: int) -> TileBlock:
        blocks, points = self.blocks, self.blocks.points(block)

        def measure_to(slab: slice) -> measures.Measure:
            if blocks.is_sparse:
                return measures.sparse_measure(points[slab], blocks.geometry.manhattan)
            if blocks.geometry.is_given:
                return measures.given_measure(blocks.rows(block)[slab])
            return measures.hamming_measure(points[slab])

        return TileBlock(points, blocks.starts[block], measure_to)

    def points_at(self, block: int, places: Array) -> Any:
        return (
            _Rows(self.blocks.points(block), places)
            if self.blocks.geometry.is_given
            else super().points_at(block, places)
        )

    def neighbour_lists(self, block: int) -> Lists:
        return self.nearest(self.blocks.points(block), min(self.list_width, self.blocks.n_points))

    def nearest_in_block(self, block: int, points: Any, lists: Lists) -> None:
        self.index(block).improve_neighbours(points, lists)
