"""Approximate search: PyNNDescent within each block, then probes of cells as far as the audit asks."""

from dataclasses import dataclass, replace

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.approximate import bounded_edges, pilot, probes
from disco_dist.building.approximate.audit import are_lists_exact, audited_depth
from disco_dist.building.approximate.probes import Orders
from disco_dist.building.budget import MB, RowCosts
from disco_dist.building.rounds import Round
from disco_dist.building.search.cells import CellSearch
from disco_dist.building.search.interface import AuditSample, BlockStage, Forest
from disco_dist.execution.runner import Runner
from disco_dist.kernels.cells import compact, descent
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.tree.edges import Edges
from disco_dist.storage.tree_store import CELLS

LIST_WIDTH = 20
SMALLEST_DESCENT = 40
TRUSTED_RADII = 1.5  # times the plain distance at the audited depth
IDLE_WITH_DESCENT = 560 * MB
DESCENT_BYTES = 1600  # per point at the widest, for PyNNDescent's heaps and candidates


@dataclass(frozen=True)
class DescentSearch(CellSearch):
    description = method = "approximate"
    index_folder = CELLS  # kept, for the exact searches that a labelling may need

    @classmethod
    def list_width_for(cls, min_points: int, dimensions: int) -> int:
        return max(LIST_WIDTH, min_points + max(4, min_points // 4))

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        exact = super().row_costs(dimensions, value_bytes, list_width)
        task = max(exact.task, exact.stored + 6 * dimensions + DESCENT_BYTES + 24 * list_width)
        return RowCosts(exact.stored, task, exact.scratch, IDLE_WITH_DESCENT)

    def first_orders(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        return pilot.first_orders(self, sample, target, runner).as_record()

    def further_orders(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        return pilot.further_orders(self, sample, target, runner).as_record()

    def neighbour_stages(self) -> list[BlockStage]:
        return super().neighbour_stages() if are_lists_exact(self.blocks) else []

    def neighbour_lists(self, block: int) -> Lists:
        blocks, orders = self.blocks, Orders.of_pass(self.blocks)
        if orders.is_exact:
            return super().neighbour_lists(block)
        if not blocks.audit_pass:
            return self._descend(block, orders.width)
        lists = replace(blocks, audit_pass=blocks.audit_pass - 1).lists(block).copy()
        probes.probe(self, block, lists, orders)
        return lists

    def _descend(self, block: int, width: int) -> Lists:
        """Lists from the block alone."""
        own, lists = self.index(block), self.empty_lists(block)
        if len(own.points) >= SMALLEST_DESCENT:
            copy, in_bytes = compact.compact(own.points)
            seed = int(self.blocks.rng(2, block).integers(2**31))
            # For Manhattan too. With the probes that mend them such guesses are faster, and their kernels get cached.
            found = descent.descend(copy, width, "euclidean", in_bytes, seed, self.threads)
            descent.measure(own.points, found, own.first_id, own.manhattan, lists)
        # Probes go by a list's radius, so one that has none yet takes it from its own cell, or else the whole block.
        for reach in (own.cells.radius * (1 + 1e-9), np.full(len(own.points), np.inf)):
            short = np.flatnonzero(lists.neighbours[:, audited_depth(self.blocks) - 1] < 0)
            self.improve(block, lists, short, block, reach[short])
        return lists

    def forest(self, block: int) -> Forest:
        """Nothing checks the far end of an approximate list, so it counts as complete only some way past its radius."""
        blocks, forest = self.blocks, super().forest(block)
        if are_lists_exact(blocks):
            return forest
        factor = TRUSTED_RADII if blocks.geometry.manhattan else TRUSTED_RADII**2
        return forest._replace(
            bound=np.minimum(forest.bound, factor * blocks.distances(block)[:, audited_depth(blocks) - 1])
        )

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return bounded_edges.search_by_bounds(self, round_, asking, runner)
