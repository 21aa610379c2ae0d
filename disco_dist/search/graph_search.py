"""The base of the searches whose forests come from a graph of neighbours, with lists longer than min_points."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask, end_to_end
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.edges import Edges, joined, lightest_per_group, no_edges, take
from disco_dist.kernels.lists import Lists, Side
from disco_dist.search.interface import AMPLE_BLOCK, LARGEST_BLOCK, ExactSearch, Forest, Groups, even_share
from disco_dist.search.kernels import list_forest
from disco_dist.search.rounds import TITLE, Round
from disco_dist.search.stages import BlockStage, lists_stage, run_per_block

BATCH_BYTES = 8 << 20  # of the queries that travel with a task
SMALLEST_SHARED_BLOCK = 8192  # a block meets all the points, so even a small one outweighs its scheduling


@dataclass(frozen=True)
class GraphSearch(ExactSearch):
    """A search that goes over the blocks one by one. A subclass says how to search one block."""

    def useful_block_size(self, rows: int, resources: Resources) -> int:
        # Our own threads share one block well. On workers, two blocks for each thread even out their times.
        if resources.total_threads == 1 or not resources.workers:
            return AMPLE_BLOCK
        return min(even_share(rows, resources, 2, SMALLEST_SHARED_BLOCK), LARGEST_BLOCK)

    @abstractmethod
    def nearest_in_block(self, block: int, points: Array, lists: Lists) -> None:
        """Merge the block's points into the lists of some others."""

    @abstractmethod
    def edges_to_block(self, block: int, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        """Per query, its lightest edge to another component among the block's points, if that beats `limits[slot]`.

        Of queries that share a slot, and of repeated ones, only the lightest is sure to get its edge.
        """

    def find_neighbours(self, runner: Runner) -> tuple[Self, list[BlockStage]]:
        run_per_block(self.blocks, runner, lists_stage(self.blocks, self.neighbour_lists))
        return self, []  # a forest needs the core distances of other blocks

    def neighbour_lists(self, block: int) -> Lists:
        count = min(self.list_width, self.blocks.n_points)
        return self.nearest(self.blocks.points(block), count, self.by_distance(block))

    def points_at(self, block: int, places: Array) -> Any:
        return threads.take_rows(self.blocks.points(block), places)

    def nearest(self, points: Array, count: int, numbers: list[int] | None = None) -> Lists:
        lists = Lists.empty(len(points), count)
        if points.dtype != (dtype := self.blocks.points(0).dtype):
            points = points.clip(-np.finfo(dtype).max, np.finfo(dtype).max).astype(dtype)
        for block in numbers or self.blocks.numbers:
            self.nearest_in_block(block, points, lists)
        return lists

    def forest(self, block: int) -> Forest:
        """The forest of the block's lists. An edge that is missing from a list is no shorter than its last."""
        blocks = self.blocks
        lists, span = blocks.lists(block), blocks.span(block)
        elsewhere = (lists.neighbours < span.start) | (lists.neighbours >= span.stop)
        remote, remote_number = np.unique(lists.neighbours[elsewhere], return_inverse=True)
        neighbours = lists.neighbours - np.int32(span.start)
        neighbours[elsewhere] = len(neighbours) + remote_number
        owner = blocks.block_of(remote)
        cores = blocks.each(
            lambda other: blocks.core(other)[remote[owner == other] - blocks.starts[other]], np.unique(owner).tolist()
        )
        forest = list_forest.spanning_forest(lists.distances, neighbours, np.concatenate([blocks.core(block), *cores]))
        position = np.concatenate([np.arange(span.start, span.stop, dtype=np.int32), remote])
        edges = Edges(position[forest.source], position[forest.target], forest.weight)
        return Forest(edges, lists.distances[:, -1].copy(), False, {})

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        """A few points travel to the blocks, so that each block is loaded once, and not once for each that asks."""
        blocks, travels = self.blocks, len(asking) > 1 and self.blocks.metric.keeps_points
        few = max(BATCH_BYTES // (4 * blocks.row_values), 0 if runner.client else blocks.starts[1] // 8)
        answers = runner.map(TITLE, _search_unless_few, (self, round_, travels and few // len(asking)), asking)
        found = [edges for edges, _ in answers]
        if askers := end_to_end(left for _, left in answers if left):
            found += runner.map(TITLE, _lightest_from, (self, round_, askers), runner.share_out(blocks.numbers))
        return joined(found)

    def in_round(self, round_: Round, block: int) -> tuple[int, Side]:
        loads = self.blocks.points, self.blocks.core, round_.components
        return block, Side(*self.blocks.records.each(lambda load: load(block), loads))

    def outsiders(self, block: int, asking: Mask, groups: Groups, limit: float) -> Edges:
        blocks = self.blocks
        sources = np.flatnonzero(asking).astype(np.int32) + blocks.starts[block]
        queries = Side(blocks.points(block)[asking], np.zeros(len(sources)), groups.group[sources])
        found = Edges(sources, np.full(len(sources), -1, np.int32), np.full(len(sources), limit))
        for other in self.by_distance(block):
            targets = groups.as_targets(blocks.points(other), blocks.span(other))
            slot = np.arange(len(sources), dtype=np.int32)
            lists = self.edges_to_block(other, targets, queries, slot, found.weight.copy())
            nearer = lists.neighbours[:, 0] >= 0
            found.target[nearer], found.weight[nearer] = lists.neighbours[nearer, 0], lists.distances[nearer, 0]
        return found


def _search_unless_few(shared: tuple[GraphSearch, Round, int], block: int) -> tuple[Edges, list[Array]]:
    """The edges from the points whose bound is below their component's limit, and any such points that must travel."""
    search, round_, few = shared
    component = round_.components(block)
    asked = np.flatnonzero(round_.bounds(block) < round_.limits()[component]).astype(np.int32)
    side = Side(search.points_at(block, asked), search.blocks.core(block)[asked], component[asked])
    askers: list[Array] = [search.blocks.starts[block] + asked, *side]
    if len(asked) < few:
        return no_edges(), askers
    return _lightest_from((search, round_, askers), search.by_distance(block)), []


def _lightest_from(shared: tuple[GraphSearch, Round, list[Array]], numbers: list[int]) -> Edges:
    """The lightest edge out of each component, from these positions and their Side to those blocks."""
    search, round_, (positions, *side) = shared
    queries, best = Side(*side), no_edges(len(limits := round_.limits()))
    for other, targets in search.blocks.each(partial(search.in_round, round_), numbers):
        lists = search.edges_to_block(other, targets, queries, queries.component, limits)
        found = Edges(positions, lists.neighbours[:, 0], lists.distances[:, 0])
        found = lightest_per_group(found, queries.component, len(limits))
        lighter = found.target >= 0
        best.source[lighter], best.target[lighter] = found.source[lighter], found.target[lighter]
        best.weight[lighter] = limits[lighter] = found.weight[lighter]
        del targets
    return take(best, best.target >= 0)
