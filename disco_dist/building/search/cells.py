"""Exact search in many dimensions: matrix products over the cells of each block."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.budget import RowCosts
from disco_dist.building.search import block_pairs
from disco_dist.building.search.interface import BlockStage, Search
from disco_dist.building.search.listed import ListedSearch
from disco_dist.kernels import threads
from disco_dist.kernels.cells import cell_index, cell_search
from disco_dist.kernels.cells.cell_block import CellBlock
from disco_dist.kernels.lists import Lists


@dataclass(frozen=True)
class CellSearch(ListedSearch):
    description = "exact, matrix products"

    @classmethod
    def list_width_for(cls, min_points: int, dimensions: int) -> int:
        # A longer list spares most searches for the tree's edges. In many dimensions it reaches hardly farther.
        return min_points + max(min(15, dimensions // 3), min_points // 4)

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        stored = value_bytes * dimensions
        return RowCosts(stored, 7 * stored // 2 + 56 * list_width + 200, 2 * stored + 60 * list_width + 90)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        cells, order = cell_index.build(points, self.blocks.geometry.manhattan, self.blocks.rng(1, block))
        return {"points": threads.take_rows(points, order), "rows": np.take(rows, order)}, cells._asdict()

    def outline(self, block: int) -> Array:
        return self.blocks.records.read(f"{self.index_folder}/{block}", "centres")[0]

    def index(self, block: int) -> CellBlock:
        blocks = self.blocks
        return CellBlock(blocks.points(block), blocks.starts[block], self.cells(block), blocks.geometry.manhattan)

    def cells(self, block: int) -> cell_index.Cells:
        return cell_index.Cells(*self.blocks.records.view(f"{self.index_folder}/{block}", *cell_index.Cells._fields))

    def neighbour_stages(self) -> list[BlockStage]:
        waves = range(block_pairs.count_waves(self.blocks) if len(self.blocks.numbers) > 1 else 0)
        return [BlockStage("neighbours", partial(_run_wave, wave), partial(_wave_folder, wave)) for wave in waves]

    def neighbour_lists(self, block: int) -> Lists:
        if len(self.blocks.numbers) == 1:
            return self.own_lists(block)
        return block_pairs.lists_after(self.blocks, block_pairs.count_waves(self.blocks) - 1, block)

    def own_lists(self, block: int) -> Lists:
        lists = self.empty_lists(block)
        self.index(block).own_neighbours(lists)
        return lists

    def nearest_in_block(self, block: int, points: Array, lists: Lists) -> None:
        if cell_search.reaches(self.cells(block), points, lists.distances[:, -1], self.blocks.geometry.manhattan):
            self.index(block).improve_neighbours(points, lists)

    def improve(self, block: int, lists: Lists, asking: Array, target: int, reach: Floats | None = None) -> None:
        """The lists of some of a block's points, from the target block. `reach` has an entry for each that asks."""
        if not len(asking):
            return
        points, index = self.blocks.points(block), self.index(target)
        if len(asking) == len(points):
            return index.improve_neighbours(points, lists, reach)
        for part in threads.slices(len(asking), cell_search.LARGEST_BATCH * threads.allowed()):
            rows = asking[part]
            some = Lists(lists.distances[rows], lists.neighbours[rows])
            index.improve_neighbours(points[rows], some, None if reach is None else reach[part])
            lists.distances[rows], lists.neighbours[rows] = some.distances, some.neighbours


def _run_wave(wave: int, search: Search, block: int) -> None:
    assert isinstance(search, CellSearch)
    lists = block_pairs.lists_after(search.blocks, wave - 1, block) if wave else search.own_lists(block)
    block_pairs.run_wave(search.blocks, wave, block, lists, search.cells, search.index)


def _wave_folder(wave: int, _search: Search) -> str:
    return block_pairs.folder(wave)
