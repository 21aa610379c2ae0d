"""The approximate method: PyNNDescent within each block, then probes of cells as far as the audit asks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.blocks import Blocks
from disco_dist.execution.budget import MB, RowCosts
from disco_dist.execution.runner import Runner
from disco_dist.kernels.edges import Edges
from disco_dist.kernels.lists import Lists
from disco_dist.search.approximate import audit, bounded_edges, pilot, probes
from disco_dist.search.approximate.kernels import compact, descent
from disco_dist.search.approximate.noise_bar import NoiseBar
from disco_dist.search.approximate.probes import PassPlan
from disco_dist.search.interface import BlockStage, CoreCorrector, Forest, Measured, Search, lists_stage, run_per_block
from disco_dist.search.products.product_search import ProductSearch
from disco_dist.search.rounds import Round
from disco_dist.storage.tree_store import CELLS

LIST_WIDTH = 20
SMALLEST_DESCENT = 40
TRUSTED_RADII = 1.5  # times the plain distance at the audited depth
IDLE_WITH_DESCENT = 560 * MB
DESCENT_BYTES = 1600  # per point at the widest, for PyNNDescent's heaps and candidates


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
        descending = costs.stored + 6 * row_values + DESCENT_BYTES + 24 * self.exact.list_width
        return costs._replace(task=max(costs.task, descending), idle_process=IDLE_WITH_DESCENT)

    def find_neighbours(self, runner: Runner) -> tuple[Self, list[BlockStage]]:
        """Search in passes, until the audit accepts the lists. An interrupted run takes up its last pass."""
        if not self.blocks.records.finished(probes.PASSES):
            pilot.plan_first_pass(self.exact, audit.first_sample(self.exact, runner), runner).write(self.blocks, 0)
        while True:
            search = self.with_blocks(audit_pass=max(map(int, self.blocks.records.finished(probes.PASSES))))
            blocks = search.blocks
            if PassPlan.read(blocks).is_exact:
                search.exact.find_neighbours(runner)
            else:
                run_per_block(
                    blocks, runner, lists_stage(blocks, search._probe if blocks.audit_pass else search._descend)
                )
            if (sample := audit.failing_sample(search.exact, runner)) is None:
                return search, []
            pilot.plan_next_pass(search.exact, sample, runner).write(blocks, blocks.audit_pass + 1)

    def _descend(self, block: int) -> Lists:
        """The first pass: lists from the block alone."""
        exact, blocks = self.exact, self.blocks
        points, lists = blocks.points(block), exact.empty_lists(block)
        if len(points) >= SMALLEST_DESCENT:
            copy, in_bytes = compact.compact(points)
            seed = int(blocks.rng(2, block).integers(2**31))
            found = descent.descend(copy, PassPlan.read(blocks).width, in_bytes, seed, self.threads)
            descent.fill_lists(points, found, blocks.starts[block], blocks.metric.norm, lists)
        # Probes go by a list's radius, so one that has none yet takes it from its own cell, or else the whole block.
        for reach in (exact.cells(block).radius * (1 + 1e-9), np.full(len(points), np.inf)):
            short = np.flatnonzero(lists.neighbours[:, probes.audited_depth(blocks) - 1] < 0)
            exact.improve(block, lists, short, block, reach[short])
        return lists

    def _probe(self, block: int) -> Lists:
        lists = replace(self.blocks, audit_pass=self.blocks.audit_pass - 1).lists(block).copy()
        probes.probe(self.exact, block, lists, PassPlan.read(self.blocks))
        return lists

    def forest(self, block: int) -> Forest:
        """The forest, with lower bounds: nothing checks the far end of an approximate list."""
        blocks, forest = self.blocks, self.exact.forest(block)
        if PassPlan.read(blocks).is_exact:
            return forest
        factor = blocks.metric.norm.terms(np.array(TRUSTED_RADII))
        trusted = factor * blocks.distances(block)[:, probes.audited_depth(blocks) - 1]
        return forest._replace(bound=np.minimum(forest.bound, trusted))

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return bounded_edges.search_by_bounds(self.exact, round_, asking, runner)

    def accuracy(self, runner: Runner) -> tuple[Measured, Measured]:
        return audit.summary(self.blocks), audit.known_errors(self.blocks, runner)

    def core_corrector(self, errors: Measured) -> CoreCorrector | None:
        known = errors or {}
        return None if known.get("exact_lists") else NoiseBar(self.exact, known.get("exact_from")).corrections

    def score_error(self, errors: Measured, spread: Callable[[Array], tuple[float, Floats]]) -> float | None:
        return None if errors is None else audit.estimate_error(errors, spread, self.blocks.n_points)
