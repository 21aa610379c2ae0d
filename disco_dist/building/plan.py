"""From the data and the resources to a method, a block size and a memory estimate.

docs/reference/accuracy.md describes the choice of method.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from disco_dist.blocks import Blocks
from disco_dist.errors import InputError
from disco_dist.execution import budget
from disco_dist.execution.budget import IDLE_PROCESS, MB, PIECE_BYTES_PER_ROW, TaskBudget
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import LIGHT_BYTES_PER_TASK
from disco_dist.inputs import PointSource, limits
from disco_dist.inputs.messages import counted
from disco_dist.options import Options, Settings
from disco_dist.search.all_pairs.pair_search import PairSearch
from disco_dist.search.approximate.approximate_search import ApproximateSearch
from disco_dist.search.approximate.passes import nearest_centres
from disco_dist.search.gpu.gpu_search import GpuSearch, nearest_centres_on
from disco_dist.search.interface import Search
from disco_dist.search.kd.kd_pilot import KD_TREE_DIMENSIONS, suits_kd_trees
from disco_dist.search.kd.kd_search import KdTreeSearch
from disco_dist.search.products.bounded_edges import BoundedSearch
from disco_dist.space.smoothing import COMPONENTS, neighbour_count
from disco_dist.space.space import Space
from disco_dist.storage.location import is_remote
from disco_dist.storage.records import MemoryRecords
from disco_dist.storage.result_store import CHUNK_ROWS

AFFORDABLE_WORK = 2e13  # rows² * (columns + 32)
LONG_WORK = 5 * AFFORDABLE_WORK
MANHATTAN_SLOWDOWN = 12  # it has no matrix product
FOR_A_GPU = "a GPU takes only exact Euclidean, cosine or correlation searches of dense points in many dimensions"

SMOOTHING_TOLERANCE = 30  # times that of the score, since a mean hardly depends on which of the farthest are in it

SMALLEST_BLOCK = 2_000  # unless the user asks for less
MOST_BLOCKS = 4096
AMPLE_PIECE, FEW_THREADS = 1_000_000, 4
SAMPLE_BYTES = 64 * MB
PIECE_SCRATCH_PER_ROW = 70


@dataclass(frozen=True)
class Layout:
    """How the rows are cut up. Checkpoints are only valid under the layout that made them."""

    block_size: int
    regions: int
    sample_size: int
    span_rows: int  # input rows per reading task
    piece_size: int = 0  # the points in a piece of the dendrogram, roughly; 0 if it is whole


@dataclass(frozen=True)
class Plan:
    search: Search
    shape: tuple[int, int]
    layout: Layout
    largest_block: int  # that the user and the budget allow
    resources: Resources
    tasks_at_once: int  # per process
    cache_bytes: int
    process_memory: int
    coordinator_memory: int
    scratch_bytes: int
    fits_in_memory: bool
    asked_device: str

    def __str__(self) -> str:
        method = f"{self.search.method} method{self.where}, {counted(self.layout.regions, 'block')}"
        return f"{self.shape[0]:,} points, {self.shape[1]} columns: {method}"

    @property
    def where(self) -> str:
        """Words to follow the method, if a GPU was asked for."""
        if isinstance(self.search, GpuSearch):
            return f" on {self.asked_device}"
        return "" if self.asked_device == "cpu" else f" on the CPU ({FOR_A_GPU})"

    @property
    def wants_a_gpu(self) -> bool:
        blocks, is_by_products = self.search.blocks, type(self.search.exact) is BoundedSearch
        is_long = self.shape[0] ** 2 * (blocks.dimensions + 32) > LONG_WORK
        return self.asked_device == "cpu" and is_long and is_by_products and blocks.metric.norm.is_squared

    def describe(self) -> dict[str, object]:
        return {
            "method": self.search.method,
            "device": getattr(self.search, "device", "cpu"),
            "n_points": self.shape[0],
            "n_columns": self.shape[1],
            "blocks": self.layout.regions,
            "block_size": self.layout.block_size,
            "piece_size": self.layout.piece_size,
            "workers": self.resources.workers,
            "threads": self.resources.threads,
            "memory_per_process": self.process_memory,
            "memory_budget": self.resources.memory,
            "coordinator_memory": self.coordinator_memory,
            "scratch_disk": self.scratch_bytes,
        }


def choose_search(source: PointSource, space: Space, settings: Settings, threads: int, device: str) -> Search:
    """The search for these points. Its blocks have no records yet."""

    def blocks(method: str) -> Blocks:
        return Blocks(MemoryRecords(), replace(settings, method=method), space.metric, space.dimensions)

    if space.metric.measure:
        return PairSearch(blocks("exact"))
    if settings.method != "approximate":
        if suits_kd_trees(source, space):
            return KdTreeSearch(blocks("exact"))
        if device != "cpu" and space.metric.norm.is_squared:
            return GpuSearch(blocks("exact"), assign=partial(nearest_centres_on, device), device=device)
        slowdown = 1 if space.metric.norm.is_squared else MANHATTAN_SLOWDOWN
        work = source.shape[0] ** 2 * (space.dimensions + 32) * slowdown
        if settings.method == "exact" or space.dimensions <= KD_TREE_DIMENSIONS or work <= AFFORDABLE_WORK:
            return BoundedSearch(blocks("exact"))
    return ApproximateSearch.around(BoundedSearch(blocks("approximate"), assign=nearest_centres), threads)


def stored_search(blocks: Blocks) -> Search:
    """The search of a finished tree. An exact one keeps no index and is never searched, so any kind will do for it."""
    exact: Any = PairSearch(blocks) if blocks.metric.measure else BoundedSearch(blocks)
    # Release 0.2 built approximate trees of sparse points too. All that they ask of `exact` is nearest neighbours.
    return ApproximateSearch.around(exact) if blocks.settings.method == "approximate" else exact


def make_plan(
    source: PointSource, space: Space, options: Options, resources: Resources, is_borrowed: bool = False
) -> Plan:
    """Choose the search and the block size. `is_borrowed`: the one block is the user's array, and so is free."""
    rows, block_size = source.shape[0], options["block_size"]
    if rows < options["min_points"]:
        raise InputError(f"points has {rows:,} rows, fewer than min_points={options['min_points']}.")
    settings = Settings.of(options)
    resources = replace(resources, is_remote=is_remote(options["store"] or options["scratch"]))
    if settings.smooth:  # then this is the plan of the search for the neighbours that are averaged
        settings = replace(
            settings, min_points=neighbour_count(rows), tolerance=SMOOTHING_TOLERANCE * settings.tolerance
        )
    search = choose_search(source, space, settings, resources.threads, device := options["device"] or "cpu")
    row_values = space.metric.row_values(space.dimensions, lambda _lengths: np.array(source.values_per_row))
    value_bytes = space.metric.working_dtype(space.dtype_of(source), not search.proves_bounds).itemsize
    costs = search.row_costs(1 if is_borrowed else row_values, value_bytes)
    if settings.smooth:  # a step holds three sets of values, and the tree's own search needs scratch space too
        values = 8 * min(COMPONENTS, space.width)
        costs = costs._replace(task=max(costs.task, costs.stored + 4 * values), scratch=2 * costs.scratch + 4 * values)
    tasks = TaskBudget(resources, costs)

    fitting, asked = tasks.largest_block, block_size is not None
    if block_size is None:
        useful = search.exact.useful_block_size(rows, resources)
        block_size = max(
            min(fitting, useful), min(SMALLEST_BLOCK, SAMPLE_BYTES // costs.stored), 2 * rows // MOST_BLOCKS
        )
    block_size = min(block_size, rows)
    tasks.check(block_size, source.chunk_bytes, asked)
    at_once = min(resources.threads, max(tasks.least_at_once, fitting // block_size))
    layout = _layout(source, block_size, costs.stored, fitting, 1 if asked else max(1, resources.workers) * at_once)
    if not search.exact.cuts_space:
        layout = replace(layout, regions=-(-rows // block_size), sample_size=0)
    if layout.regions > MOST_BLOCKS:
        raise InputError(f"block_size={block_size:,} makes over {MOST_BLOCKS:,} blocks; use larger ones.")
    if not resources.workers:
        at_once = min(at_once, layout.regions)

    working, scratch_bytes = at_once * block_size * costs.task, rows * costs.scratch
    coordinator = IDLE_PROCESS + rows * budget.COORDINATOR_BYTES_PER_ROW
    # On object storage pieces move a third more bytes, which a few threads do not make up for.
    most_whole = limits.MOST_ROWS_HELD * (2 if resources.is_remote and resources.total_threads <= FEW_THREADS else 1)
    if layout.regions > 1 and (rows > most_whole or coordinator > resources.coordinator_memory):
        largest = fitting * costs.task // PIECE_BYTES_PER_ROW // (at_once // tasks.least_at_once)
        shared = max(CHUNK_ROWS, rows // resources.total_threads)  # a piece for each thread
        layout = replace(layout, piece_size=max(block_size, min(AMPLE_PIECE, largest, shared)))
        working = max(working, at_once * layout.piece_size * PIECE_BYTES_PER_ROW)
        scratch_bytes += rows * PIECE_SCRATCH_PER_ROW
        coordinator = budget.coordinator_bytes(
            rows, resources, budget.BORDER_BYTES_PER_ROW * (not search.exact.has_short_borders), "joining the blocks"
        )
    cache_bytes = int(max(0, min(tasks.usable - working, scratch_bytes)))
    return Plan(
        search,
        (rows, space.width),
        layout,
        block_size if asked else max(block_size, fitting // at_once if not resources.workers else fitting),
        resources,
        at_once,
        cache_bytes,
        IDLE_PROCESS + costs.libraries + working + cache_bytes,
        coordinator + budget.passing_bytes(layout.sample_size * costs.stored, row_values),
        scratch_bytes,
        fits_in_memory=not resources.workers and working + scratch_bytes + coordinator - IDLE_PROCESS <= tasks.usable,
        asked_device=device,
    )


def _layout(source: PointSource, block_size: int, row_bytes: int, fitting: int, side_by_side: int) -> Layout:
    rows = source.shape[0]
    regions = -(-rows // block_size)
    sample_size = 0 if regions == 1 else min(rows, 4096 * regions, max(64 * regions, SAMPLE_BYTES // row_bytes))
    if 0 < sample_size < rows:
        # Regions are cut from a sample, so aim three standard errors below the cap.
        regions = math.ceil(rows / block_size * (1 + 3 / math.sqrt(sample_size / regions)))
    # Whole waves, or the last blocks would run while other threads stand idle.
    if 0.9 * side_by_side < regions <= MOST_BLOCKS - side_by_side:
        regions += -regions % side_by_side
    # Each block reads from every span, so many small ones would mean very many reads.
    n_spans = max(16, min(side_by_side, rows * row_bytes // LIGHT_BYTES_PER_TASK))
    chunks = min(fitting // source.chunk_rows, round(max(block_size, rows // n_spans, 1000) / source.chunk_rows))
    return Layout(block_size, regions, sample_size, max(1, chunks) * source.chunk_rows)
