"""Exact search in many dimensions: matrix products over the cells of each block.

Each pair of blocks meets once, and both gain. In the first wave a block meets itself, and in the later ones the blocks
that follow it round a circle. What it finds for those is left as offers, which they take up in the next wave. Each wave
is as long as all before it, and starts from their shorter lists, so its offers number a few per point however many
blocks there are.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.execution.budget import RowCosts
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists, Side, merge_offers
from disco_dist.search.graph_search import GraphSearch
from disco_dist.search.interface import BlockStage, run_per_block
from disco_dist.search.products.kernels import cell_index, cell_join, cell_search
from disco_dist.search.products.kernels.products import Queries, Targets, as_queries, as_targets
from disco_dist.storage.records import WORK

FIRST_PARTNERS = 2
OFFERS = ("offered_to", "offered_at", "offered")


@dataclass(frozen=True)
class ProductSearch(GraphSearch):
    description = "exact, matrix products"

    def useful_list_width(self) -> int:
        # A longer list spares most searches for the tree's edges. In many dimensions it reaches hardly farther.
        min_points = self.blocks.settings.min_points
        return min_points + max(min(15, self.blocks.dimensions // 3), min_points // 4)

    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts:
        stored = value_bytes * row_values
        return RowCosts(stored, 7 * stored // 2 + 56 * self.list_width + 200, 2 * stored + 60 * self.list_width + 90)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        cells, order = cell_index.build(points, self.blocks.metric.norm, self.blocks.rng(1, block))
        return {"points": threads.take_rows(points, order), "rows": np.take(rows, order)}, cells._asdict()

    def outline(self, block: int) -> Array:
        return self.blocks.records.read(f"{self.index_folder}/{block}", "centres")[0]

    def cells(self, block: int) -> cell_index.Cells:
        return cell_index.Cells(*self.blocks.records.view(f"{self.index_folder}/{block}", *cell_index.Cells._fields))

    def find_neighbours(self, runner: Runner) -> tuple[Self, list[BlockStage]]:
        for wave in range(_count_waves(self.blocks) if len(self.blocks.numbers) > 1 else 0):
            run_per_block(self.blocks, runner, BlockStage("neighbours", partial(self._run_wave, wave), _folder(wave)))
        return super().find_neighbours(runner)

    def neighbour_lists(self, block: int) -> Lists:
        if len(self.blocks.numbers) == 1:
            return self._own_lists(block)
        return _lists_after(self.blocks, _count_waves(self.blocks) - 1, block)

    def _own_lists(self, block: int) -> Lists:
        lists = self.empty_lists(block)
        cell_join.join_within(self._side(block, lists), self.blocks.metric.norm)
        return lists

    def _side(self, block: int, lists: Lists) -> cell_join.JoinSide:
        blocks = self.blocks
        return cell_join.join_side(
            self.cells(block), blocks.points(block), blocks.starts[block], lists, blocks.metric.norm
        )

    def _run_wave(self, wave: int, block: int) -> None:
        blocks, span, norm = self.blocks, self.blocks.span(block), self.blocks.metric.norm
        lists = _lists_after(blocks, wave - 1, block) if wave else self._own_lists(block)
        ours = self._side(block, lists)
        offers: list[tuple[Array, Array, Array]] = [(np.empty(0, np.int32), np.empty(0), np.empty(0, np.int32))]
        for step in _steps(blocks, wave):
            offers.append(offers[0])
            if 2 * step == len(blocks.numbers) and block >= step:  # the opposite block does this pair
                continue
            other = (block + step) % len(blocks.numbers)
            name, gaps = f"{_folder(wave - 1)}/{other}", cell_join.shell_gaps(ours.cells, self.cells(other), norm)
            if (gaps < np.maximum(ours.balls[:, None], *blocks.records.read(name, "balls"))).any():
                theirs = Lists(*blocks.records.view(name, "distances", "neighbours")).copy()
                cell_join.join_between(ours, self._side(other, theirs), gaps, norm)
                found = (span.start <= theirs.neighbours) & (theirs.neighbours < span.stop)
                offers[-1] = np.nonzero(found)[0].astype(np.int32), theirs.distances[found], theirs.neighbours[found]
        record = dict(zip(OFFERS, map(np.concatenate, zip(*offers, strict=True)), strict=True))
        record |= {"starts": np.cumsum([len(offer[0]) for offer in offers]), "balls": ours.balls}
        blocks.records.write(f"{_folder(wave)}/{block}", record | vars(lists))

    def nearest_in_block(self, block: int, points: Array, lists: Lists) -> None:
        cells, limits, norm = self.cells(block), lists.distances[:, -1].copy(), self.blocks.metric.norm
        if cell_search.reaches(cells, points, limits, norm):
            targets = as_targets(self.blocks.points(block), self.blocks.starts[block])
            cell_search.search(cells, targets, as_queries(points, lists), limits, norm)

    def edges_to_block(self, block: int, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        lists = Lists.empty(len(slot), 1)
        core = cell_search.hide_copies(*queries, limits[slot], 1)  # they would all find the same edge
        asked = Queries(queries.points, core, queries.component, slot, lists.distances, lists.neighbours)
        ends = Targets(*targets, self.blocks.starts[block]), asked
        cell_search.search(self.cells(block), *ends, limits, self.blocks.metric.norm)
        return lists


def _folder(wave: int) -> str:
    return f"{WORK}/wave-{wave}"


def _count_waves(blocks: Blocks) -> int:
    return 1 + (-(-(len(blocks.numbers) // 2) // FIRST_PARTNERS) - 1).bit_length() + (len(blocks.numbers) > 1)


def _steps(blocks: Blocks, wave: int) -> range:
    """How far round the circle a block's partners lie."""
    last = FIRST_PARTNERS * 2**wave // 2 if wave else 0
    return range(1 if wave == 1 else last // 2 + 1, min(last, len(blocks.numbers) // 2) + 1)


def _lists_after(blocks: Blocks, wave: int, block: int) -> Lists:
    lists = Lists(*blocks.records.read(f"{_folder(wave)}/{block}", "distances", "neighbours")).copy()
    for place, step in enumerate(_steps(blocks, wave)):
        name = f"{_folder(wave)}/{(block - step) % len(blocks.numbers)}"
        start, stop = blocks.records.read(name, "starts")[0][place : place + 2]
        if start < stop:
            offers = (field[start:stop].copy() for field in blocks.records.view(name, *OFFERS))
            merge_offers(lists.distances, lists.neighbours, *offers)
    return lists
