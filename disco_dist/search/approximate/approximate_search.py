"""The approximate method: neighbours from overlapping leaves, in as many passes as the audit asks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.blocks import Blocks
from disco_dist.execution.budget import RowCosts
from disco_dist.execution.runner import Runner
from disco_dist.kernels.edges import Edges
from disco_dist.search.approximate import audit, leaves, passes, pilot
from disco_dist.search.approximate.noise_bar import NoiseBar
from disco_dist.search.approximate.passes import PassPlan
from disco_dist.search.interface import CoreCorrector, Forest, Measured, Search
from disco_dist.search.products.product_search import ProductSearch
from disco_dist.search.rounds import Round
from disco_dist.search.stages import BlockStage
from disco_dist.storage.tree_store import CELLS

LIST_WIDTH = 12
TRUSTED_RADII = 1.5  # times the plain distance at the audited depth


@dataclass(frozen=True)
class ApproximateSearch(Search):
    """The approximate method. It leaves the index and every exact query to the search that it wraps."""

    wrapped: ProductSearch
    threads: int = 1  # of the process that runs a task

    description = method = "approximate"
    proves_bounds = False

    @classmethod
    def around(cls, exact: ProductSearch, threads: int = 1) -> Self:
        min_points = exact.blocks.settings.min_points
        width = max(LIST_WIDTH, min_points + max(4, min_points // 4))
        # The index is kept with the tree, for the exact queries that a labelling may need.
        return cls(replace(exact, list_width=width, index_folder=CELLS), threads)

    @property
    def exact(self) -> ProductSearch:
        return self.wrapped

    @property
    def blocks(self) -> Blocks:  # type: ignore[override]
        return self.wrapped.blocks

    def with_blocks(self, **changes: Any) -> Self:
        return replace(self, wrapped=self.wrapped.with_blocks(**changes))

    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts:
        costs = self.exact.row_costs(row_values, value_bytes)
        # A task's copies of the points take the place of those that it makes for the index.
        joined = 4 * pilot.MOST_FANOUT  # its leaves; their remoteness is freed before its lists are made
        copies = leaves.COPIES_PER_TURN * (costs.stored + 12 * self.exact.list_width)
        return costs._replace(task=costs.task + joined, scratch=costs.scratch + joined + copies)

    def find_neighbours(self, runner: Runner) -> tuple[Self, list[BlockStage]]:
        """Search in passes, until the audit accepts the lists. An interrupted run takes up its last pass."""
        records = self.blocks.records
        if not (planned := records.finished(passes.PASSES)):
            pilot.plan_pass(self.blocks, audit.first_sample(self.exact, runner), runner).write(self.blocks)
        search = self.with_blocks(audit_pass=max(map(int, planned), default=0))
        while True:
            blocks = search.blocks
            if PassPlan.read(blocks).is_exact:
                search.exact.find_neighbours(runner)
            elif len(records.finished(blocks.lists_folder)) < len(blocks.numbers):
                leaves.search_leaves(search.exact, runner, 1 if runner.client else self.threads)
            records.remove(passes.folder(blocks), replace(blocks, audit_pass=blocks.audit_pass - 1).lists_folder)
            if (sample := audit.failing_sample(search.exact, runner)) is None:
                return search, []
            search = search.with_blocks(audit_pass=blocks.audit_pass + 1)
            pilot.plan_pass(search.blocks, sample, runner).write(search.blocks)

    def forest(self, block: int) -> Forest:
        """The forest, with lower bounds: the far end of an approximate list is the least sure."""
        blocks, forest = self.blocks, self.exact.forest(block)
        if PassPlan.read(blocks).is_exact:
            return forest
        factor = blocks.metric.norm.terms(np.array(TRUSTED_RADII))
        trusted = factor * blocks.distances(block)[:, passes.audited_depth(blocks) - 1]
        return forest._replace(bound=np.minimum(forest.bound, trusted))

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return self.exact.lightest_edges(round_, asking, runner)

    def accuracy(self, runner: Runner) -> tuple[Measured, Measured]:
        return audit.summary(self.blocks), audit.known_errors(self.blocks, runner)

    def core_corrector(self, errors: Measured) -> CoreCorrector | None:
        known = errors or {}
        return None if known.get("exact_lists") else NoiseBar(self.exact, known.get("exact_from")).corrections

    def score_error(self, errors: Measured, spread: Callable[[Array], tuple[float, Floats]]) -> float | None:
        return None if errors is None else audit.estimate_error(errors, spread, self.blocks.n_points)
