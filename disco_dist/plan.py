"""From the data's shape and the resources to a method, a block size and a memory estimate.

The constants are measured: see docs/scaling.md for memory and docs/accuracy.md for the choice of method.
"""

import math
from dataclasses import dataclass

from disco_dist.errors import InputError
from disco_dist.execution.resources import Resources
from disco_dist.geometry import Geometry
from disco_dist.inputs import PointSource
from disco_dist.inputs.messages import counted
from disco_dist.settings import Settings, whole_number

KD_TREE_DIMENSIONS = 10  # above this, a k-d tree of one dense cloud is slower than matrix products
AFFORDABLE_WORK = 2e13  # rows² * (columns + 32)
MANHATTAN_SLOWDOWN = 12  # it has no matrix product

MB = 10**6
IDLE_PROCESS = 330 * MB
IDLE_WITH_DESCENT = 560 * MB
USABLE_SHARE = 0.78  # Dask pauses a worker at 80% of its limit
CACHE_SHARE = 0.2
COORDINATOR_BYTES_PER_ROW = 105
SMALLEST_BLOCK = 2_000  # unless the user asks for less
SMALLEST_SHARED_BLOCK = 50_000  # below this, another block costs more than another worker gains
AMPLE_BLOCK = 1_000_000
LARGEST_BLOCK = 4_000_000  # so that an interrupted run loses little
MOST_BLOCKS = 4096
SAMPLE_BYTES = 64 * MB


@dataclass(frozen=True)
class Layout:
    """How the rows are cut up. Checkpoints are only valid under the layout that made them."""

    block_size: int
    regions: int
    sample_size: int
    span_rows: int  # input rows per reading task


@dataclass(frozen=True)
class Plan:
    method: str
    kd_tree: bool
    shape: tuple[int, int]
    list_width: int
    layout: Layout
    largest_block: int  # that the user and the budget allow
    resources: Resources
    tasks_at_once: int  # per process
    cache_bytes: int
    process_memory: int
    coordinator_memory: int
    scratch_bytes: int
    fits_in_memory: bool

    def __str__(self) -> str:
        blocks = counted(self.layout.regions, "block")
        return f"{self.shape[0]:,} points, {self.shape[1]} columns: {self.method} method, {blocks}"

    def describe(self) -> dict[str, object]:
        return {
            "method": self.method,
            "n_points": self.shape[0],
            "n_columns": self.shape[1],
            "blocks": self.layout.regions,
            "block_size": self.layout.block_size,
            "workers": self.resources.workers,
            "threads": self.resources.threads,
            "memory_per_process": self.process_memory,
            "memory_budget": self.resources.memory,
            "coordinator_memory": self.coordinator_memory,
            "scratch_disk": self.scratch_bytes,
        }


def size(count: float) -> str:
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / MB:,.0f} MB"


def choose_method(settings: Settings, rows: int, dimensions: int) -> str:
    if settings.method != "auto":
        return settings.method
    work = rows**2 * (dimensions + 32) * (MANHATTAN_SLOWDOWN if settings.metric == "manhattan" else 1)
    return "exact" if dimensions <= KD_TREE_DIMENSIONS or work <= AFFORDABLE_WORK else "approximate"


def make_plan(source: PointSource, settings: Settings, resources: Resources, block_size: int | None) -> Plan:
    rows, columns = source.shape
    if rows < settings.min_points:
        raise InputError(f"points has {rows:,} rows, fewer than min_points={settings.min_points}.")
    geometry = Geometry(settings.metric)
    dimensions = geometry.dimensions(columns)
    method = choose_method(settings, rows, dimensions)
    kd_tree = method == "exact" and dimensions <= KD_TREE_DIMENSIONS
    # In many dimensions a longer list is nearly free, and spares most searches for the tree's edges.
    width = settings.min_points + (0 if kd_tree else max(15, settings.min_points // 4))
    row_bytes = dimensions * (8 if kd_tree or geometry.on_sphere else source.dtype.itemsize)
    task_bytes = _task_bytes_per_row(method, kd_tree, dimensions, row_bytes, width)
    scratch_bytes = rows * ((3 if kd_tree else 2) * row_bytes + 12 * width * (2 if method == "approximate" else 1) + 90)

    idle = IDLE_WITH_DESCENT if method == "approximate" else IDLE_PROCESS
    coordinator = IDLE_PROCESS + rows * COORDINATOR_BYTES_PER_ROW
    if coordinator > resources.coordinator_memory:
        raise InputError(
            f"the dendrogram of {rows:,} points needs {size(coordinator)} in this process, but its budget is "
            f"{size(resources.coordinator_memory)}; run it with more memory."
        )
    usable = USABLE_SHARE * resources.memory - idle
    # A worker's threads all take tasks. On our own threads, fewer tasks can share the cores.
    at_once = resources.threads if resources.workers else 1
    fitting = int((1 - CACHE_SHARE) * usable / (at_once * task_bytes))
    asked = block_size is not None
    if block_size is None:
        block_size = max(min(fitting, _useful_block_size(rows, resources, kd_tree)), SMALLEST_BLOCK)
        block_size = max(block_size, 2 * rows // MOST_BLOCKS)
        advice = "raise the memory limit" + (", or run fewer threads per worker" if at_once > 1 else "")
    else:
        block_size = whole_number("block_size", block_size, 1, 2**31 - 1)
        advice = "raise the memory limit" + (f", or set block_size to {fitting:,} or less" if fitting > 0 else "")
    block_size = min(block_size, rows)
    read_bytes = source.chunk_bytes
    if block_size > fitting:
        need = (idle + at_once * block_size * task_bytes / (1 - CACHE_SHARE)) / USABLE_SHARE
        raise InputError(
            f"blocks of {block_size:,} points need {size(need)} per process, but the budget is "
            f"{size(resources.memory)}; {advice}."
        )
    if at_once * read_bytes > usable:
        raise InputError(
            f"one chunk of the points takes {size(read_bytes)}, too much for a budget of "
            f"{size(resources.memory)}; store the points in smaller chunks, or raise the memory limit."
        )
    at_once = min(resources.threads, max(at_once, fitting // block_size))
    layout = _layout(source, block_size, row_bytes, fitting, 1 if asked else max(1, resources.workers) * at_once)
    if layout.regions > MOST_BLOCKS:
        raise InputError(f"block_size={block_size:,} makes over {MOST_BLOCKS:,} blocks; use larger ones.")
    if not resources.workers:
        at_once = min(at_once, layout.regions)
    working = at_once * block_size * task_bytes
    cache_bytes = int(min(usable - working, scratch_bytes))
    return Plan(
        method,
        kd_tree,
        (rows, columns),
        width,
        layout,
        block_size if asked else max(block_size, fitting // at_once if not resources.workers else fitting),
        resources,
        at_once,
        cache_bytes,
        idle + working + cache_bytes,
        coordinator,
        scratch_bytes,
        fits_in_memory=not resources.workers and working + scratch_bytes + coordinator - IDLE_PROCESS <= usable,
    )


def _task_bytes_per_row(method: str, kd_tree: bool, dimensions: int, row_bytes: int, width: int) -> int:
    """At a task's peak: its own block, another one being decoded, its lists and their copy, and its edges."""
    if kd_tree:
        return 4 * row_bytes + 24 * width + 130
    descent = 8 * dimensions + 1200 if method == "approximate" else 0
    return max(3 * row_bytes, row_bytes + descent) + row_bytes // 2 + 44 * width + 200


def _useful_block_size(rows: int, resources: Resources, kd_tree: bool) -> int:
    # Larger blocks are no faster, until there are so many that the pairs of them count.
    largest = min(max(AMPLE_BLOCK, rows // 64), LARGEST_BLOCK)
    # On our own threads, cells are searched best as one block. K-d trees have serial stretches, which blocks overlap.
    if resources.total_threads == 1 or not (resources.workers or kd_tree):
        return largest if kd_tree else AMPLE_BLOCK
    # Two blocks per thread even out their times. K-d trees get one, since further borders would cost them more.
    # The spare tenth absorbs the error of the sample.
    even = math.ceil(rows / ((1 if kd_tree else 2) * resources.total_threads) * 1.1)
    return min(max(even, SMALLEST_SHARED_BLOCK), largest if kd_tree else LARGEST_BLOCK)


def _layout(source: PointSource, block_size: int, row_bytes: int, fitting: int, side_by_side: int) -> Layout:
    rows = source.shape[0]
    regions = -(-rows // block_size)
    sample_size = 0 if regions == 1 else min(rows, 4096 * regions, max(64 * regions, SAMPLE_BYTES // row_bytes))
    if 0 < sample_size < rows:
        # Regions are cut from a sample, so aim three standard errors below the cap.
        regions = math.ceil(rows / block_size * (1 + 3 / math.sqrt(sample_size / regions)))
    # Whole waves, or the last blocks would run while other threads stand idle.
    if side_by_side < regions <= MOST_BLOCKS - side_by_side:
        regions += -regions % side_by_side
    # Each span writes a piece per region, so many small ones would mean very many files.
    span = min(fitting, max(block_size, rows // 16, 1000))
    return Layout(block_size, regions, sample_size, max(1, span // source.chunk_rows) * source.chunk_rows)
