"""Approximate search: PyNNDescent within each block, then walks over the blocks' graphs as far as the audit asks."""

from dataclasses import dataclass, replace

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.approximate import bounded_edges, pilot, walks
from disco_dist.building.approximate.audit import ORDERS, audited_depth
from disco_dist.building.approximate.walks import GRAPHS, Orders
from disco_dist.building.budget import MB, RowCosts
from disco_dist.building.rounds import Round
from disco_dist.building.search.cells import CellSearch
from disco_dist.building.search.interface import AuditSample, Forest
from disco_dist.execution.runner import Runner
from disco_dist.kernels.cells import compact, descent, graph_walk
from disco_dist.kernels.cells.cell_index import START
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.tree.edges import Edges
from disco_dist.storage.tree_store import CELLS

SMALLEST_DESCENT = 2 * descent.WIDTH
TRUSTED_RADII = 1.5  # times the plain distance at the audited depth
IDLE_WITH_DESCENT = 560 * MB
DESCENT_BYTES = 1600  # per point at the widest, for PyNNDescent's heaps and candidates


@dataclass(frozen=True)
class DescentSearch(CellSearch):
    description = "approximate"
    index_folder = CELLS  # kept, for the exact searches that a labelling may need

    @classmethod
    def list_width_for(cls, min_points: int) -> int:
        return max(descent.WIDTH, min_points + max(4, min_points // 4))

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        exact = super().row_costs(dimensions, value_bytes, list_width)
        task = max(exact.task, exact.stored + 6 * dimensions + DESCENT_BYTES + 24 * list_width)
        return RowCosts(exact.stored, task, exact.scratch + 12 * list_width + 2 * dimensions + 240, IDLE_WITH_DESCENT)

    def neighbour_lists(self, block: int) -> Lists:
        blocks, others = self.blocks, self.others_by_distance(block)
        if not blocks.audit_pass:
            return self._descend(block)
        orders = Orders.read(self, f"{ORDERS}/{blocks.audit_pass}")
        if orders == pilot.EXACT:
            return super().neighbour_lists(block)
        earlier, points = replace(blocks, audit_pass=blocks.audit_pass - 1).lists(block), blocks.points(block)
        lists = Lists(earlier.distances.copy(), earlier.neighbours.copy())
        del earlier
        radius = lists.distances[:, audited_depth(blocks) - 1]  # a view, which shrinks with the lists
        walks.walk(
            self, block, points, np.flatnonzero((radius > 0) & (radius >= orders.home_from)), lists, orders.level
        )
        visiting = walks.visits(self, points, self._trusted(lists.distances), orders.reach) if others else {}
        for other in filter(visiting.__contains__, others):
            walks.walk(self, other, points, visiting.pop(other)[0], lists, orders.level)
        doubtful = np.flatnonzero((radius >= orders.exact_from) | (lists.neighbours[:, -1] < 0))
        self.search_exactly(block, lists, doubtful, [block, *others])
        return lists

    def _descend(self, block: int) -> Lists:
        """Lists from the block alone. Its graph is stored on the way."""
        own, lists = self.index(block), self.empty_lists(block)
        coding, codes, in_bytes = compact.compact(own.points, own.manhattan)
        further = np.empty((len(codes), 0), np.int32)
        if len(codes) >= SMALLEST_DESCENT:
            seed = int(self.blocks.rng(2, block).integers(2**31))
            found = descent.descend(codes, descent.choose_width(codes), own.manhattan, in_bytes, seed, self.threads)
            descent.measure(own.points, found, own.first_id, own.manhattan, lists)
            further = found[:, descent.WIDTH + 2 : graph_walk.MOST_LINKS // 2].copy()
            del found
        self._fill(block, lists, min(descent.WIDTH, len(codes), lists.distances.shape[1]))
        starts, links = graph_walk.link(
            np.hstack([np.maximum(lists.neighbours[:, : descent.WIDTH] - own.first_id, -1), further])
        )
        entries = own.cells.shells[:, START].copy()
        graph = graph_walk.Graph(starts, links, entries, compact.as_bytes(codes) if in_bytes else codes)
        self.blocks.records.write(f"{GRAPHS}/{block}", graph._asdict() | coding._asdict())
        if (width := min(lists.distances.shape[1], len(codes))) > descent.WIDTH:
            walks.walk(self, block, own.points, np.arange(len(codes)), lists, level=0, depth=width)
            self._fill(block, lists, width)
        if len(self.blocks.numbers) == 1:  # then this pass may be the last
            radius = lists.distances[:, audited_depth(self.blocks) - 1]
            self.search_exactly(
                block, lists, np.flatnonzero(radius >= pilot.sparsest_from(radius, len(radius))), [block]
            )
        return lists

    def _fill(self, block: int, lists: Lists, width: int) -> None:
        self.search_exactly(block, lists, np.flatnonzero(lists.neighbours[:, width - 1] < 0), [block])

    def _trusted(self, distances: Floats) -> Floats:
        """Per list, the reduced distance up to which it counts as complete. Nothing checks its far end."""
        factor = TRUSTED_RADII if self.blocks.geometry.manhattan else TRUSTED_RADII**2
        return np.asarray(np.minimum(distances[:, -1], factor * distances[:, audited_depth(self.blocks) - 1]))

    def forest(self, block: int) -> Forest:
        return super().forest(block)._replace(bound=self._trusted(self.blocks.distances(block)))

    def try_harder(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        return pilot.choose_orders(self, sample, target, runner).as_record()

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return bounded_edges.search_by_bounds(self, round_, asking, runner)
