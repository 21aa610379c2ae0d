"""All planning of memory: for tasks, for the coordinator, and for labellings that are scored side by side.

The constants are measured.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from disco_dist.errors import InputError
from disco_dist.execution.resources import Resources, own_threads

MB = 10**6
IDLE_PROCESS = 330 * MB
USABLE_SHARE = 0.78  # Dask pauses a worker at 80% of its limit
CACHE_SHARE = 0.2
COORDINATOR_BYTES_PER_ROW = 105  # a whole dendrogram, and the scoring of one labelling
TREE_BYTES_PER_ROW = 32  # each further dendrogram, with its core distances
HIERARCHY_BYTES_PER_ROW, CLUSTERER_BYTES_PER_ROW = 37, 15  # what `tune` holds for all candidates, and for each
BORDER_BYTES_PER_ROW = 64  # without it, where blocks meet at most of their points
PIECE_BYTES_PER_ROW = 300  # of the size aimed at, which a block's share may double
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of glibc's mallopt
SMALL_ARRAY, LARGEST_REUSED = 1 << 18, 1 << 25  # the latter is where glibc's own threshold ends up


class RowCosts(NamedTuple):
    """The bytes per point that a search needs."""

    stored: int
    task: int  # at a task's peak: its own block, another one being decoded, its lists and their copy, and its edges
    scratch: int
    libraries: int = 0  # bytes per process, beyond an idle one's


class TaskBudget(NamedTuple):
    """The memory that a process has for tasks, and the size of block that fits in it."""

    resources: Resources
    costs: RowCosts

    @property
    def usable(self) -> float:
        return _usable(self.resources.memory) - self.costs.libraries

    @property
    def least_at_once(self) -> int:
        """The fewest tasks that run at once. A worker's threads all take one, but ours can share a single task."""
        return self.resources.threads if self.resources.workers else 1

    @property
    def largest_block(self) -> int:
        return int((1 - CACHE_SHARE) * self.usable / (self.least_at_once * self.costs.task))

    def check(self, block_size: int, chunk_bytes: int, was_asked: bool) -> None:
        budget, largest = size(self.resources.memory), self.largest_block
        if block_size > largest:
            working = self.least_at_once * block_size * self.costs.task / (1 - CACHE_SHARE)
            need = size((IDLE_PROCESS + self.costs.libraries + working) / USABLE_SHARE)
            if was_asked:
                advice = f", or set block_size to {largest:,} or less" * (largest > 0)
            else:
                advice = ", or run fewer threads per worker" * (self.least_at_once > 1)
            raise InputError(
                f"blocks of {block_size:,} points need {need} per process, but the budget is {budget}; "
                f"raise the memory limit{advice}."
            )
        if self.least_at_once * chunk_bytes > self.usable:
            raise InputError(
                f"one chunk of the points takes {size(chunk_bytes)}, too much for a budget of {budget}; "
                "store the points in smaller chunks, or raise the memory limit."
            )


def coordinator_bytes(rows: int, resources: Resources, bytes_per_row: int, what: str) -> int:
    need = IDLE_PROCESS + rows * bytes_per_row
    if need > resources.coordinator_memory:
        raise InputError(
            f"{what} of {rows:,} points needs {size(need)} in this process, but its budget is "
            f"{size(resources.coordinator_memory)}; run it with more memory, or raise any --memory-limit."
        )
    return need


def check_whole(rows: int, resources: Resources, further_per_row: int = 0) -> None:
    coordinator_bytes(rows, resources, COORDINATOR_BYTES_PER_ROW + further_per_row, "the whole dendrogram")


def tuning_bytes_per_row(trees: int) -> int:
    """The least that `tune` holds beside a dendrogram and its scores."""
    return HIERARCHY_BYTES_PER_ROW + CLUSTERER_BYTES_PER_ROW + (trees - 1) * TREE_BYTES_PER_ROW


def _usable(memory: int) -> float:
    return USABLE_SHARE * memory - IDLE_PROCESS


def pieces_at_once(largest: int, resources: Resources) -> int:
    """How many pieces of up to `largest` rows this process's threads can score at once."""
    return int(max(1, min(resources.threads, _usable(resources.memory) // (largest * PIECE_BYTES_PER_ROW // 2))))


def spare_cache(resources: Resources) -> int:
    """The bytes of a cache for tasks that have no plan."""
    return int(CACHE_SHARE * max(0, _usable(resources.memory)))


def passing_bytes(sample_bytes: int, dimensions: int) -> int:
    """What the coordinator takes for a while: copies of the sample, and the principal axes of the map."""
    return 3 * sample_bytes + (100 * MB if dimensions > 2 else 0)


@contextmanager
def side_by_side(
    rows: int, resources: Resources, shared_per_row: int = 0, each_per_row: int = 0
) -> Iterator[tuple[int, int]]:
    """How many labellings this process can score at once in the block, and the bytes left for a cache of blocks.

    The caller may hold further bytes per row for them all, and for each.
    """
    shared, each = (rows * (COORDINATOR_BYTES_PER_ROW + more) for more in (shared_per_row, each_per_row))
    spare = max(0, _usable(resources.coordinator_memory) - shared)
    at_once = max(1, min(own_threads(), int((1 - CACHE_SHARE) * spare / each)))
    # glibc keeps each thread's freed arrays for reuse. That is a quarter faster, and takes up to twice the memory.
    if must_return_memory := spare < shared + 2 * at_once * each:
        _reuse_freed_arrays(up_to=SMALL_ARRAY)
    try:
        yield at_once, int(CACHE_SHARE * spare)
    finally:
        if must_return_memory:
            _reuse_freed_arrays(up_to=LARGEST_REUSED)


def _reuse_freed_arrays(up_to: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, up_to)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * up_to)
        libc.malloc_trim(0)


def size(count: float) -> str:
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / MB:,.0f} MB"
