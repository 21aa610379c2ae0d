"""Sizes of memory, those that users write and the machine's, and giving freed memory back."""

import ctypes
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
from dask.utils import parse_bytes

from disco_dist.errors import InputError

# Below this an idle worker is paused or killed by its nanny, so the cluster would never come up.
LEAST_WORKER_MEMORY = "200MB"
# By the controller's name in /proc/self/cgroup, which version 2 of cgroups leaves empty.
CGROUP_LIMITS = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes", "memory.soft_limit_in_bytes")}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of glibc's mallopt
SMALL_ARRAY, LARGEST_REUSED = 1 << 18, 1 << 25  # the latter is where glibc's own threshold ends up


def parse_limit(limit: str | int) -> int:
    """A memory limit in bytes."""
    try:
        size = parse_bytes(limit)
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"memory_limit is {limit!r}, which is not a size; write it like 2GB.") from None
    if size < 10**6:
        raise InputError(f"memory_limit is {limit!r}, which is {size:,} bytes; give a unit, as in 2GB.")
    return size


def worker_memory(limit: str | int) -> int:
    """A worker's memory limit in bytes."""
    if (size := parse_limit(limit)) < parse_bytes(LEAST_WORKER_MEMORY):
        raise InputError(
            f"The memory limit {limit} is less than the {LEAST_WORKER_MEMORY} that a worker needs just to start; "
            "raise it, for example to 2GB."
        )
    return size


@cache
def machine_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or less under a container's or a batch system's limit.

    `distributed` has such a function, but it misses a batch job's cgroup, and its import is a fifth of a short run.
    """
    limits = [psutil.virtual_memory().total, *_cgroup_limits(root)]
    if sys.platform != "win32":
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_RSS)[1])
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Of this process's groups and all above them. A container may see its own group as the topmost."""
    with suppress(OSError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for name in CGROUP_LIMITS.get(controller, ()):
                for folder in (group, *group.parents):
                    with suppress(OSError, ValueError):  # no such file, or "max"
                        yield int((root / "sys/fs/cgroup" / controller / folder / name).read_text())


@contextmanager
def returning_freed_arrays() -> Iterator[None]:
    """glibc keeps each thread's freed arrays for reuse. That is a quarter faster, and takes up to twice the memory."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)

    def reuse_up_to(size: int) -> None:
        libc.mallopt(M_MMAP_THRESHOLD, size)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * size)

    reuse_up_to(SMALL_ARRAY)
    libc.malloc_trim(0)
    try:
        yield
    finally:
        reuse_up_to(LARGEST_REUSED)
