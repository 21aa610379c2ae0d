"""Exact search in many dimensions: matrix products over the cells of each block."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.building.budget import RowCosts
from disco_dist.building.rounds import TITLE, Round
from disco_dist.building.search import block_pairs
from disco_dist.building.search.block_sizes import AMPLE_BLOCK, LARGEST_BLOCK, even_share
from disco_dist.building.search.interface import BlockStage, Forest, Groups, Search
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.cells import cell_index, cell_search
from disco_dist.kernels.cells.cell_block import CellBlock
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.tree import list_forest
from disco_dist.kernels.tree.edges import Edges, joined, no_edges, take


@dataclass(frozen=True)
class CellSearch(Search):
    description = "exact, matrix products"

    @classmethod
    def list_width_for(cls, min_points: int, dimensions: int) -> int:
        # A longer list spares most searches for the tree's edges. In many dimensions it reaches hardly farther.
        return min_points + max(min(15, dimensions // 3), min_points // 4)

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        stored = value_bytes * dimensions
        return RowCosts(stored, 7 * stored // 2 + 56 * list_width + 200, 2 * stored + 60 * list_width + 90)

    @classmethod
    def useful_block_size(cls, rows: int, resources: Resources) -> int:
        # Our own threads share one block well. On workers, two blocks for each thread even out their times.
        if resources.total_threads == 1 or not resources.workers:
            return AMPLE_BLOCK
        return min(even_share(rows, resources, 2), LARGEST_BLOCK)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        cells, order = cell_index.build(points, self.blocks.geometry.manhattan, self.blocks.rng(1, block))
        return {"points": threads.take_rows(points, order), "rows": np.take(rows, order)}, cells._asdict()

    def outline(self, block: int) -> Array:
        return self.blocks.records.read(f"{self.index_folder}/{block}", "centres")[0]

    def index(self, block: int) -> CellBlock:
        blocks = self.blocks
        return CellBlock(blocks.points(block), self.cells(block), blocks.starts[block], blocks.geometry.manhattan)

    def cells(self, block: int) -> cell_index.Cells:
        return cell_index.Cells(*self.blocks.records.view(f"{self.index_folder}/{block}", *cell_index.Cells._fields))

    def empty_lists(self, block: int) -> Lists:
        span = self.blocks.span(block)
        return Lists.empty(span.stop - span.start, min(self.list_width, self.blocks.n_points))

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

    def nearest(self, points: Array, count: int) -> Lists:
        lists, points = Lists.empty(len(points), count), points.astype(self.blocks.points(0).dtype, copy=False)
        for block in self.blocks.numbers:
            self.nearest_in_block(block, points, lists)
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

    def forest(self, block: int) -> Forest:
        """An edge that is missing from a point's list is no shorter than the list's last."""
        blocks = self.blocks
        lists, span = blocks.lists(block), blocks.span(block)
        elsewhere = (lists.neighbours < span.start) | (lists.neighbours >= span.stop)
        remote, remote_number = np.unique(lists.neighbours[elsewhere], return_inverse=True)
        neighbours = lists.neighbours - np.int32(span.start)
        neighbours[elsewhere] = len(neighbours) + remote_number
        owner = blocks.block_of(remote)
        cores = [
            blocks.core(other)[remote[owner == other] - blocks.starts[other]] for other in np.unique(owner).tolist()
        ]
        forest = list_forest.spanning_forest(lists.distances, neighbours, np.concatenate([blocks.core(block), *cores]))
        position = np.concatenate([np.arange(span.start, span.stop, dtype=np.int32), remote])
        edges = Edges(position[forest.source], position[forest.target], forest.weight)
        return Forest(edges, lists.distances[:, -1].copy(), False, {})

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return joined(runner.map(TITLE, _search_block, (self, round_), asking))

    def outsiders(self, block: int, asking: Mask, groups: Groups, limit: float) -> Edges:
        blocks = self.blocks
        sources = np.flatnonzero(asking).astype(np.int32) + blocks.starts[block]
        queries = Side(blocks.points(block)[asking], np.zeros(len(sources)), groups.group[sources])
        found = Edges(sources, np.full(len(sources), -1, np.int32), np.full(len(sources), limit))
        for other in [block, *self.others_by_distance(block)]:
            index = self.index(other)
            lists = index.lightest_edges(
                groups.as_targets(index.points, blocks.span(other)), queries, found.weight.copy()
            )
            nearer = lists.neighbours[:, 0] >= 0
            found.target[nearer], found.weight[nearer] = lists.neighbours[nearer, 0], lists.distances[nearer, 0]
        return found


def _run_wave(wave: int, search: Search, block: int) -> None:
    assert isinstance(search, CellSearch)
    lists = block_pairs.lists_after(search.blocks, wave - 1, block) if wave else search.own_lists(block)
    block_pairs.run_wave(search.blocks, wave, block, lists, search.cells, search.index)


def _wave_folder(wave: int, _search: Search) -> str:
    return block_pairs.folder(wave)


def _search_block(shared: tuple[CellSearch, Round], block: int) -> Edges:
    """Every point whose bound is below its component's limit looks outside."""
    search, round_ = shared
    blocks, limits, component = search.blocks, round_.limits(), round_.components(block)
    asked = np.flatnonzero(round_.bounds(block) < limits[component]).astype(np.int32)
    queries = Side(blocks.points(block)[asked], blocks.core(block)[asked], component[asked])
    best = no_edges(len(limits))
    for other in [block, *search.others_by_distance(block)]:
        target = search.index(other)
        found = target.lightest_per_component(
            Side(target.points, blocks.core(other), round_.components(other)), queries, limits
        )
        lighter = found.target >= 0
        best.source[lighter] = blocks.starts[block] + asked[found.source[lighter]]
        best.target[lighter] = found.target[lighter]
        best.weight[lighter] = limits[lighter] = found.weight[lighter]
        del target
    return take(best, best.target >= 0)
