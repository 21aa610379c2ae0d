"""Approximate search of sparse rows: PyNNDescent, kept only if the audit finds it good enough."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.approximate.audit import are_lists_exact, audited_depth, relative_errors
from disco_dist.building.approximate.probes import Orders
from disco_dist.building.blocks import Blocks
from disco_dist.building.budget import RowCosts
from disco_dist.building.search.interface import AuditSample
from disco_dist.building.search.neighbour_descent import DESCENT_BYTES, IDLE_WITH_DESCENT, SMALLEST_DESCENT
from disco_dist.building.search.tiles import TileSearch
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.kernels.cells import descent
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.tiles.measures import measure_graph
from disco_dist.storage.tree_store import CELLS


@dataclass(frozen=True)
class SparseDescentSearch(TileSearch):
    """Edges between groups that no list joins are searched exactly."""

    description = method = "approximate"
    index_folder = CELLS

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        exact = super().row_costs(dimensions, value_bytes, list_width)
        return exact._replace(task=exact.task + DESCENT_BYTES, idle_process=IDLE_WITH_DESCENT)

    @classmethod
    def useful_block_size(cls, rows: int, resources: Resources) -> int:
        return rows

    def first_orders(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        # A descent sees one block, and these blocks share their neighbours at random.
        can_descend = len(self.blocks.numbers) == 1 and self.blocks.n_points >= SMALLEST_DESCENT
        return Orders(is_exact=not (can_descend and target)).as_record()

    def further_orders(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        blocks, rank = self.blocks, audited_depth(self.blocks) - 1
        (listed,) = blocks.gather(runner, "Audit", sample.positions, Blocks.distances)
        error = relative_errors(blocks, listed[:, rank], sample.exact.distances[:, rank]).mean()
        return Orders(is_exact=bool(blocks.audit_pass or error > target)).as_record()

    def neighbour_lists(self, block: int) -> Lists:
        blocks = self.blocks
        if are_lists_exact(blocks):
            return super().neighbour_lists(block)
        if blocks.audit_pass:  # the same again, for a sample that had no say in keeping them
            return replace(blocks, audit_pass=0).lists(block).copy()
        points: Any = blocks.points(block)
        lists, manhattan = self.empty_lists(block), blocks.geometry.manhattan
        scaled = points.with_values(points.values / np.abs(points.values).max(initial=1e-300))  # it works in float32
        seed = int(blocks.rng(2, block).integers(2**31))
        metric = "manhattan" if manhattan else "euclidean"
        graph = descent.descend(scaled.on_columns(), self.list_width, metric, False, seed, self.threads)
        measure_graph(points, graph, manhattan, lists)
        if len(short := np.flatnonzero(lists.neighbours[:, audited_depth(blocks) - 1] < 0)):
            exact = self.nearest(points[short], lists.distances.shape[1])
            lists.distances[short], lists.neighbours[short] = exact.distances, exact.neighbours
        return lists
