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
from disco_dist.search.products.kernels import cell_index, cell_join, cell_search
from disco_dist.search.products.kernels.products import Queries, Targets, as_queries, as_targets
from disco_dist.search.rounds import Round
from disco_dist.search.stages import BlockStage, run_per_block
from disco_dist.storage.records import WORK

FIRST_PARTNERS = 2


@dataclass(frozen=True)
class ProductSearch(GraphSearch):
    assign: cell_index.Assign = cell_index.nearest_centres

    description = "exact, matrix products"

    def useful_list_width(self) -> int:
        # A longer list spares most searches for edges, which smoothing does not need. It reaches hardly farther.
        min_points, is_for_tree = self.blocks.settings.min_points, not self.blocks.settings.smooth
        return min_points + is_for_tree * max(min(15, self.blocks.dimensions // 3), min_points // 4)

    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts:
        stored = value_bytes * row_values
        return RowCosts(stored, 7 * stored // 2 + 56 * self.list_width + 200, 2 * stored + 60 * self.list_width + 90)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        norm, rng = self.blocks.metric.norm, self.blocks.rng(1, block)
        cells, order = cell_index.build(points, norm, rng, self.assign)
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
        lists = Lists.empty(np.diff(self.blocks.starts)[block], min(self.list_width, self.blocks.n_points))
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
        ours, records, offers = self._side(block, lists), blocks.records, list[tuple[Array, ...]]()

        def partner(step: int) -> tuple[cell_join.JoinSide, Floats] | None:
            if 2 * step == len(blocks.numbers) and block >= step:  # the opposite block does this pair
                return None
            name = f"{_folder(wave - 1)}/{(other := (block + step) % len(blocks.numbers))}"
            cells, (balls,) = records.together(partial(self.cells, other), partial(records.read, name, "balls"))
            gaps = cell_join.shell_gaps(ours.cells, cells, norm)
            if not (gaps < np.maximum(ours.balls[:, None], balls)).any():
                return None
            theirs, points = records.together(partial(records.view, name, *vars(lists)), partial(blocks.points, other))
            return cell_join.join_side(cells, points, blocks.starts[other], Lists(*theirs).copy(), norm), gaps

        for met in blocks.each(partner, _steps(blocks, wave)):
            offers.append((np.empty(0, np.int32), np.empty(0), np.empty(0, np.int32)))
            if met:
                cell_join.join_between(ours, *met, norm)
                theirs = met[0].queries
                found = (span.start <= theirs.neighbours) & (theirs.neighbours < span.stop)
                offers[-1] = np.nonzero(found)[0].astype(np.int32), theirs.distances[found], theirs.neighbours[found]
        records.write(f"{_folder(wave)}/{block}", {"balls": ours.balls} | vars(lists), offers)

    def in_round(self, round_: Round, block: int) -> tuple[int, Side]:
        if self.blocks.records.is_remote:
            self.cells(block)  # for the cache
        return super().in_round(round_, block)

    def nearest_in_block(self, block: int, points: Array, lists: Lists) -> None:
        cells, limits, norm = self.cells(block), lists.distances[:, -1].copy(), self.blocks.metric.norm
        if cell_search.reaches(cells, points, limits, norm):
            targets = as_targets(self.blocks.points(block), self.blocks.starts[block])
            cell_search.search(cells, targets, as_queries(points, lists), limits, norm)

    def edges_to_block(self, block: int, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        lists = Lists.empty(len(slot), 1)
        core = cell_search.hide_copies(*queries, limits[slot], 1)  # they would all find the same edge
        asked = Queries(queries.points, core, queries.component, slot, lists.distances, lists.neighbours)
        self.search_cells(block, Targets(*targets, self.blocks.starts[block]), asked, limits)
        return lists

    def search_cells(self, block: int, targets: Targets, queries: Queries, limits: Floats) -> None:
        cell_search.search(self.cells(block), targets, queries, limits, self.blocks.metric.norm)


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
    senders = [f"{_folder(wave)}/{(block - step) % len(blocks.numbers)}" for step in _steps(blocks, wave)]
    places = range(len(senders))
    for offers in blocks.records.each(lambda place: blocks.records.read_part(senders[place], place), places):
        merge_offers(lists.distances, lists.neighbours, *offers)
    return lists
