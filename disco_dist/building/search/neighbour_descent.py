"""Approximate search: PyNNDescent within each block, and the nearest cells of the others."""

from dataclasses import dataclass, replace

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.approximate import audit, sampled_edges
from disco_dist.building.budget import MB, RowCosts
from disco_dist.building.rounds import Round
from disco_dist.building.search.cells import CellSearch, improve_some
from disco_dist.building.search.interface import OUTLINE
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.cells import cell_index, descent
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.tree.edges import Edges
from disco_dist.storage.tree_store import CELLS

FIRST_PROBES = 8
PROBE_GROWTH = 4
SMALLEST_DESCENT = 2 * descent.WIDTH
IDLE_WITH_DESCENT = 560 * MB


@dataclass(frozen=True)
class DescentSearch(CellSearch):
    description = "approximate"
    index_folder = CELLS  # kept, for the exact searches that each labelling needs

    @classmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts:
        exact = super().row_costs(dimensions, value_bytes, list_width)
        task = exact.task + max(0, 8 * dimensions + 1200 - 2 * exact.stored)
        return RowCosts(exact.stored, task, exact.scratch + 12 * list_width, IDLE_WITH_DESCENT)

    @property
    def lists_are_exact(self) -> bool:
        return bool(self.blocks.audit_pass) and 2 * self._probes > self.blocks.n_points / cell_index.CELL_SIZE

    @property
    def _probes(self) -> int:
        """How many of its nearest cells a point searches in this pass."""
        first = max(FIRST_PROBES, 8 * self.list_width // cell_index.CELL_SIZE)
        return int(first * PROBE_GROWTH**self.blocks.audit_pass)

    def neighbour_lists(self, block: int) -> Lists:
        blocks, own, lists = self.blocks, self.index(block), self.empty_lists(block)
        points, others = own.points, self.others_by_distance(block)
        searching = unsettled = np.arange(
            len(points)
        )  # those that search other blocks, and those that search their own
        if blocks.audit_pass:
            earlier = replace(blocks, audit_pass=blocks.audit_pass - 1).lists(block)
            lists.distances[:], lists.neighbours[:] = earlier.distances, earlier.neighbours
            del earlier
            searching = unsettled = audit.sent_back(blocks, lists.distances)
        elif len(points) >= SMALLEST_DESCENT:
            seed = int(blocks.rng(2, block).integers(2**31))
            descent.seed_lists(
                points, own.first_id, own.manhattan, lists.distances, lists.neighbours, seed, self.threads
            )
            unsettled = descent.doubtful(lists.distances, lists.neighbours, own.first_id)
        if self.lists_are_exact:
            self.search_everywhere(block, lists, searching)
            return lists
        reach, wanted = self._nearest_cells(points, searching if others else unsettled)
        improve_some(own, points, lists, unsettled, reach)
        for other in others:
            if len(asking := np.flatnonzero(wanted & np.uint64(1 << other % 64))):
                improve_some(self.index(other), points, lists, asking, reach)
        if len(unfilled := np.flatnonzero(lists.neighbours[:, -1] < 0)):
            self.search_everywhere(block, lists, unfilled)
        return lists

    def _nearest_cells(self, points: Array, asking: Array) -> tuple[Floats, Array]:
        """Per point, the distance to the last centre that it probes, and a bit for each block (modulo 64) that near."""
        centres, owner = self.blocks.records.view(OUTLINE, "shapes", "owner")
        bits = np.uint64(1) << (owner % 64).astype(np.uint64)
        reach, wanted = np.zeros(len(points)), np.zeros(len(points), np.uint64)

        def rank(part: slice) -> None:
            rows = asking[part]
            distances, _, margin = cell_index.centre_distances(centres, points[rows], self.blocks.geometry.manhattan)
            least, nearest = cell_index.nearest_cells(distances, min(self._probes, len(centres)))
            reach[rows] = least[:, -1] * (1 + 1e-6) + 2 * margin
            wanted[rows] = np.bitwise_or.reduce(bits[nearest], axis=1)

        threads.each(rank, threads.slices(len(asking), cell_index.BATCH // 4))
        return reach, wanted

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return sampled_edges.search_from_samples(self, round_, asking, runner)
