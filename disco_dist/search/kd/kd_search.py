"""Exact search in few dimensions: a k-d tree per block."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, takewhile
from typing import Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.execution.budget import RowCosts
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.edges import Edges, joined, lightest_per_group, no_edges, take
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.norms import Norm
from disco_dist.search.interface import AMPLE_BLOCK, LARGEST_BLOCK, OUTLINE, ExactSearch, Forest, Groups, even_share
from disco_dist.search.kd import halo
from disco_dist.search.kd.kernels import kd_forest, kd_queries, kdtree, long_lists
from disco_dist.search.rounds import FORESTS, TITLE, Round
from disco_dist.search.stages import BlockStage, lists_stage

MOST_BLOCKS_HELD = 8
MOST_POINTS_HELD = 1_000_000


@dataclass(frozen=True)
class TreeBlock:
    """One block's k-d tree, with its searches spread over threads."""

    tree: kdtree.KDTree
    first_id: int
    norm: Norm

    def leaf_ranges(self) -> Indices:
        return np.ascontiguousarray(np.take(self.tree.nodes, self.tree.leaves, axis=0)[:, :2])

    def gaps_to(self, box: Floats, limit: float) -> Floats:
        return kdtree.leaf_gaps(self.tree, box, self.norm, limit)

    def improve_neighbours(self, queries: Floats, packets: Indices, lists: Lists) -> None:
        search = long_lists if lists.distances.shape[1] >= long_lists.SHORTEST else kd_queries
        threads.each(
            lambda share: search.improve_neighbours(
                self.tree, self.first_id, self.norm,
                queries, packets[share], lists.distances, lists.neighbours,
            ),
            threads.shares(len(packets), max(8, 1280 // lists.distances.shape[1])),
        )  # fmt: skip


@dataclass(frozen=True)
class KdTreeSearch(ExactSearch):
    description = "exact, k-d trees"
    has_short_borders = True

    def useful_list_width(self) -> int:
        return self.blocks.settings.min_points

    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts:
        stored = 8 * row_values
        return RowCosts(stored, 4 * stored + 24 * self.list_width + 130, 3 * stored + 12 * self.list_width + 90)

    def useful_block_size(self, rows: int, resources: Resources) -> int:
        # Larger blocks are no faster, until there are so many that the pairs of them count.
        largest = min(max(AMPLE_BLOCK, rows // 64), LARGEST_BLOCK)
        # Below this, another block costs more than another worker gains.
        smallest = 200_000 if resources.is_remote else 50_000
        # A tree has serial stretches, which blocks overlap. One for each thread, since further borders cost more.
        return largest if resources.total_threads == 1 else min(even_share(rows, resources, 1, smallest), largest)

    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        points = points.astype(np.float64, copy=False)
        tree, order = kdtree.build(points)
        record = {"points": np.take(points, order, axis=0), "rows": np.take(rows, order)}
        outline = halo.page_boxes(record["points"]) if self.blocks.records.is_remote else tree.boxes[:1]
        if self.blocks.records.is_remote:  # where making them again from the points is cheaper than storing them
            tree = tree._replace(columns=tree.columns[:0].copy())
        return record, tree._asdict() | {"outline": outline}

    def outline(self, block: int) -> Array:
        return self.blocks.records.read(f"{self.index_folder}/{block}", "outline")[0]

    def index(self, block: int) -> TreeBlock:
        blocks = self.blocks
        tree = kdtree.KDTree(*blocks.records.view(f"{self.index_folder}/{block}", *kdtree.KDTree._fields))
        if not len(tree.columns):
            tree = tree._replace(columns=kdtree.by_axis(blocks.points(block)))
        return TreeBlock(tree, blocks.starts[block], blocks.metric.norm)

    def _boxes(self) -> Floats:
        shapes, owner = self.blocks.records.view(OUTLINE, "shapes", "owner")
        if len(shapes) == len(self.blocks.numbers):
            return shapes
        firsts = np.searchsorted(owner, self.blocks.numbers)  # of their pages
        return np.stack([np.minimum.reduceat(shapes[:, 0], firsts), np.maximum.reduceat(shapes[:, 1], firsts)], axis=1)

    def _by_gap(self, box: Floats) -> Iterator[tuple[int, float]]:
        """Blocks, nearest first, with the gap to the box, so that a search can stop at the first that is too far."""
        boxes = self._boxes()
        gaps = halo.gaps_between(boxes[:, 0], boxes[:, 1], box, self.blocks)
        return ((int(other), gaps[other]) for other in np.argsort(gaps, kind="stable"))

    def _others_by_gap(self, block: int) -> Iterator[tuple[int, float]]:
        return ((other, gap) for other, gap in self._by_gap(self._boxes()[block]) if other != block)

    def find_neighbours(self, runner: Runner) -> tuple[Self, list[BlockStage]]:
        # A block's forest needs no other's lists. Distances are cheaper to measure again than to upload.
        return self, [lists_stage(self.blocks, self.neighbour_lists, not self.blocks.records.is_remote)]

    def neighbour_lists(self, block: int) -> Lists:
        own, span = self.index(block), self.blocks.span(block)
        lists = Lists.empty(span.stop - span.start, self.list_width)
        own.improve_neighbours(own.tree.columns, own.leaf_ranges(), lists)
        if not self.blocks.records.is_remote:
            self._improve_from(self._others_by_gap(block), own, lists)
            return lists
        leaves, beyond = own.leaf_ranges(), self.blocks.n_points
        radii = partial(np.maximum.reduceat, lists.distances[:, -1], leaves[:, 0])
        for near in halo.halos(self.blocks, block, own.tree, radii):
            TreeBlock(near.tree, beyond, own.norm).improve_neighbours(own.tree.columns, leaves[near.reaching], lists)
            is_new = lists.neighbours >= beyond
            lists.neighbours[is_new] = near.position[lists.neighbours[is_new] - beyond]
        return lists

    def nearest(self, points: Array, count: int) -> Lists:
        tree, order = kdtree.build(points.astype(np.float64, copy=False))
        queries, lists = TreeBlock(tree, 0, self.blocks.metric.norm), Lists.empty(len(points), count)
        leaves, boxes = queries.leaf_ranges(), self._boxes()
        near = list(takewhile(lambda found: found[1] < np.inf, self._by_gap(tree.boxes[0])))
        # Each leaf begins in the block that is nearest to it, which leaves little to look for in the others.
        home, least = np.zeros(len(leaves), int), np.full(len(leaves), np.inf)
        for block, _ in near:
            gaps = queries.gaps_to(boxes[block], least.max())
            home, least = np.where(gaps < least, block, home), np.minimum(gaps, least)
        for block in np.unique(home).tolist():
            self.index(block).improve_neighbours(tree.columns, leaves[home == block], lists)
        self._improve_from(near, queries, lists, home)
        places = np.empty_like(order)
        places[order] = np.arange(len(order), dtype=np.int32)
        return Lists(np.take(lists.distances, places, axis=0), np.take(lists.neighbours, places, axis=0))

    def _improve_from(
        self, targets: Iterable[tuple[int, float]], queries: TreeBlock, lists: Lists, searched: Array | int = -1
    ) -> None:
        """Improve the lists from these blocks. `searched` has, per leaf of the queries, a block to pass over."""
        radii, leaves, boxes = None, queries.leaf_ranges(), self._boxes()
        for other, gap in targets:
            if radii is None:
                radii = np.maximum.reduceat(lists.distances[:, -1], leaves[:, 0])
                farthest = radii.max()
            if gap >= farthest:
                break
            if (reaching := (queries.gaps_to(boxes[other], farthest) < radii) & (searched != other)).any():
                self.index(other).improve_neighbours(queries.tree.columns, leaves[reaching], lists)
                radii = None

    def forest(self, block: int) -> Forest:
        """The block's own spanning tree, which has every inner edge that the global one needs."""
        own, core, others = self.index(block), self.blocks.core(block), len(self.blocks.numbers) - 1
        neighbours = np.ascontiguousarray(self.blocks.neighbours(block)[:, : self.blocks.settings.min_points])
        tree = kd_forest.spanning_tree(own.tree, core, neighbours, own.first_id, own.norm)
        gaps, boxes = np.full(len(own.tree.leaves), np.inf), self._boxes()
        for other, gap in self._others_by_gap(block):
            if gap >= (widest := gaps.max()):
                break
            np.minimum(gaps, own.gaps_to(boxes[other], widest), out=gaps)
        return Forest(
            Edges(tree.source + own.first_id, tree.target + own.first_id, tree.weight),
            np.maximum(core, np.repeat(gaps, np.diff(own.leaf_ranges())[:, 0])),
            not others,
            {"node_core": kd_queries.least_core_per_node(own.tree.nodes, core)} if others else {},
        )

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        task, bundles = _search_halos, runner.share_out(asking)
        if not self.blocks.records.is_remote:  # only the rims search, so the tasks are light
            task, bundles = _search_bundle, runner.bundles(asking, self.blocks.dimensions * self.blocks.n_points)
        found = joined(chain(*runner.map(TITLE, task, (self, round_), bundles)))
        return take(found, np.argsort(found.source))  # so that ties fall the same way however the blocks were bundled

    def outsiders(self, block: int, asking: Mask, groups: Groups, limit: float) -> Edges:
        def load(other: int) -> _Targets:
            index = self.index(other)
            side = groups.as_targets(index.tree.columns, self.blocks.span(other))
            return _Targets(index, side, kd_queries.least_core_per_node(index.tree.nodes, side.core))

        own = self.index(block)
        queries = Side(own.tree.columns, np.zeros(len(asking)), groups.group[self.blocks.span(block)])
        bound, limits = np.where(asking, 0.0, np.inf), np.full(self.blocks.n_points, limit)
        return self._search_blocks(own, queries, bound, limits, chain([(block, 0.0)], self._others_by_gap(block)), load)

    def _search_blocks(
        self,
        own: TreeBlock,
        queries: Side,
        bound: Floats,
        limits: Floats,
        targets: Iterable[tuple[int, float]],
        load: Callable[[int], "_Targets"],
    ) -> Edges:
        """Edges that beat their component's limit, from the points whose bound is below it."""
        leaves, boxes, found = own.leaf_ranges(), self._boxes(), no_edges(len(bound))
        radii = kd_queries.leaf_limits(leaves, bound, queries.component, limits)
        for other, gap in targets:
            if gap >= (farthest := radii.max()):
                break
            if (reaching := own.gaps_to(boxes[other], farthest) < radii).any():
                load(other).seek(own, queries, leaves[reaching], bound, limits, found)
                if farthest == np.inf or gap > 0:  # past the adjacent blocks, the lowered limits end the search soon
                    radii = kd_queries.leaf_limits(leaves, bound, queries.component, limits)
        return _made(found, own)


def _made(found: Edges, own: TreeBlock) -> Edges:
    """The edges that were found, from a place for each of a block's points."""
    asked = np.flatnonzero(found.target >= 0).astype(np.int32)
    return Edges(asked + own.first_id, found.target[asked], found.weight[asked])


@dataclass
class _Targets:
    index: TreeBlock
    side: Side
    node_core: Floats

    @cached_property
    def node_component(self) -> Indices:
        return kd_queries.component_per_node(self.index.tree.nodes, self.side.component)

    def lightest(self, found: Edges) -> Edges:
        """Of edges from these points, the lightest of each component."""
        components, group = np.unique(self.side.component[found.source - self.index.first_id], return_inverse=True)
        return lightest_per_group(found, group.astype(np.int32), len(components))

    def seek(self, own: TreeBlock, queries: Side, leaves: Indices, bound: Floats, limits: Floats, found: Edges) -> None:
        """Put into `found` the edges to these points from some leaves of another tree."""
        kd_queries.find_outsiders(
            self.index.tree, self.side, self.node_core, self.node_component, self.index.first_id,
            own.norm, queries, leaves, bound, limits, found.weight, found.target,
        )  # fmt: skip


def _in_round(search: KdTreeSearch, round_: Round, block: int) -> _Targets:
    index = search.index(block)
    side = Side(index.tree.columns, search.blocks.core(block), round_.components(block))
    return _Targets(index, side, *search.blocks.records.view(f"{FORESTS}/{block}", "node_core"))


def _search_bundle(shared: tuple[KdTreeSearch, Round], bundle: list[int]) -> list[Edges]:
    search, round_ = shared
    # Blocks share neighbours.
    held = min(MOST_BLOCKS_HELD, MOST_POINTS_HELD * len(search.blocks.numbers) // search.blocks.n_points)
    load = lru_cache(held if len(bundle) > 1 else 0)(partial(_in_round, search, round_))
    parts, announced = [], round_.limits()
    limits = announced.copy()
    for block in bundle:
        own, others = load(block), search._others_by_gap(block)
        found = search._search_blocks(own.index, own.side, round_.bounds(block), limits, others, load)
        parts.append(own.lightest(found))
        components = own.side.component[parts[-1].source - own.index.first_id]
        limits[components] = announced[components]  # so that ties do not depend on the bundles
    return parts


def _search_halos(shared: tuple[KdTreeSearch, Round], bundle: list[int]) -> list[Edges]:
    """Like `_search_bundle`, on object storage. The blocks wait for their requests side by side."""
    search, round_ = shared
    # Once, for the cache, or each block would ask.
    search.blocks.records.together(round_.limits, partial(round_.components, bundle[0]))
    return list(search.blocks.each(partial(_search_halo, search, round_), bundle))


def _search_halo(search: KdTreeSearch, round_: Round, block: int) -> Edges:
    blocks = search.blocks
    own, bound, limits, _ = blocks.records.together(
        partial(_in_round, search, round_, block),
        partial(round_.bounds, block),
        round_.limits,
        partial(blocks.core, block),
    )
    leaves, found = own.index.leaf_ranges(), no_edges(len(bound))
    radii = partial(kd_queries.leaf_limits, leaves, bound, own.side.component, limits)
    for near in halo.halos(blocks, block, own.index.tree, radii, (blocks.lists_folder, "core"), (FORESTS, "fragment")):
        (core, fragment), index = near.fields, TreeBlock(near.tree, blocks.n_points, own.index.norm)
        side = Side(near.tree.columns, core, round_.components_at(blocks.block_of(near.position), fragment))
        targets = _Targets(index, side, kd_queries.least_core_per_node(near.tree.nodes, core))
        targets.seek(own.index, own.side, leaves[near.reaching], bound, limits, found)
        is_new = found.target >= blocks.n_points
        found.target[is_new] = near.position[found.target[is_new] - blocks.n_points]
    lightest: Edges = own.lightest(_made(found, own.index))
    return lightest
