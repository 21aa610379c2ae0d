"""Where a run's tasks go, the cores and memory that it may count on there, and which workers answer."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import psutil
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from disco_dist.errors import InputError, RunError, logger
from disco_dist.lazy import distributed

# None is the active client, if there is one. False is threads.
type ClientOption = distributed.Client | Literal[False] | None

WAIT_FOR_WORKER_SECONDS = 300
# Dask does not tell how large a cluster may become. Blocks for this many workers cost a single one about a tenth.
ADAPTIVE_WORKERS = 8
# The part of a worker's limit that its libraries use up, however many tasks it runs.
WORKER_OVERHEAD = 425 * 10**6
# By the controller's name in /proc/self/cgroup, which version 2 of cgroups leaves empty.
CGROUP_LIMITS = {"": ("memory.max", "memory.high"), "memory": ("memory.limit_in_bytes", "memory.soft_limit_in_bytes")}

_found_empty: "WeakSet[distributed.Client]" = WeakSet()
# Each further try would wait for Dask's timeout again, so only the start of a build makes one.
_unreachable: "WeakKeyDictionary[distributed.Client, set[str]]" = WeakKeyDictionary()


class WorkerSize(NamedTuple):
    threads: int
    memory: int | None


@dataclass(frozen=True)
class Resources:
    """The processes, threads and bytes of memory that a run may use."""

    workers: int  # 0 for threads in this process
    threads: int  # per process
    memory: int  # per process that runs tasks
    coordinator_memory: int
    may_grow: bool = False
    is_remote: bool = False  # the records are in object storage

    @property
    def total_threads(self) -> int:
        """The threads to plan blocks for. An adaptive cluster grows only while it has more tasks than threads."""
        return max(ADAPTIVE_WORKERS if self.may_grow else 1, self.workers) * self.threads


def current_worker() -> "distributed.Worker | None":
    """The Dask worker whose task this thread is running, if any."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def active_client(client: ClientOption) -> "distributed.Client | None":
    """The client to run on, or None for threads. A task never gets its own cluster, where it could wait for itself."""
    if client is False or (client is None and "distributed" not in sys.modules):
        return None
    worker = current_worker()
    if client is None:
        with suppress(ValueError):
            active: distributed.Client = distributed.default_client()
            # Threads that a task has started do not know of their worker, but they do see its client.
            return None if worker or active.id.startswith("Client-worker-") else active
        return None
    if not isinstance(client, distributed.Client):
        raise InputError(f"client is {client!r}; give a distributed.Client, or False for threads.")
    return None if worker and worker.address in client.nthreads() else client


def own_threads() -> int:
    """The cores for work in this process: the machine's, or inside a task the worker's."""
    return worker.state.nthreads if (worker := current_worker()) else CPU_COUNT


def measure(client: "distributed.Client | None", memory_limit: str | int | None = None) -> Resources:
    """The resources of a cluster, or of this process. An adaptive cluster without workers is asked for one."""
    limit = None if memory_limit is None else parse_limit(memory_limit)
    if client is not None:
        if not (workers := worker_sizes(client)):
            with holding_a_worker(client):
                workers = worker_sizes(client)
        return replace(of_workers(workers, limit), may_grow=client in _found_empty)
    if (worker := current_worker()) is None:
        # By default half of the machine is left to the user's own data and other programs.
        return Resources(0, CPU_COUNT, limit or machine_memory() // 2, limit or machine_memory())
    whole = worker.memory_manager.memory_limit or machine_memory() // 2
    # Each of the worker's threads may be in a call like this one.
    share = WORKER_OVERHEAD + (whole - WORKER_OVERHEAD) // own_threads()
    return Resources(0, own_threads(), min(whole, limit or share), min(whole, limit or whole))


def of_workers(workers: Sequence[WorkerSize], limit: int | None) -> Resources:
    machine = machine_memory()
    memory = min(worker.memory or machine // len(workers) for worker in workers)
    threads = max(worker.threads for worker in workers)
    return Resources(len(workers), threads, min(memory, limit or memory), min(machine, limit or machine))


def worker_sizes(client: "distributed.Client") -> list[WorkerSize]:
    workers: dict[str, Any] = client.scheduler_info(n_workers=-1)["workers"]
    return [WorkerSize(worker["nthreads"], worker["memory_limit"]) for worker in workers.values()]


@contextmanager
def asking_for_a_worker(client: "distributed.Client") -> Iterator[None]:
    """Hold a trivial task's result. An adaptive cluster starts a worker for it, and keeps that worker meanwhile."""
    if not client.nthreads():
        _found_empty.add(client)
    request = client.submit(int, pure=False)
    try:
        yield
    finally:
        request.release()


@contextmanager
def holding_a_worker(client: "distributed.Client | None") -> Iterator[None]:
    """Wait for a worker, and keep an adaptive cluster from dropping to none between stages."""
    if client is None:
        yield
        return
    with asking_for_a_worker(client):
        if not client.nthreads():
            logger.info("Waiting up to %d s for a worker", WAIT_FOR_WORKER_SECONDS)
            try:
                client.wait_for_workers(1, timeout=WAIT_FOR_WORKER_SECONDS)
            except TimeoutError:
                raise RunError(f"the cluster has had no worker for {WAIT_FOR_WORKER_SECONDS} s.") from None
        yield


def parse_limit(limit: str | int) -> int:
    """A memory limit in bytes."""
    try:
        size = parse_bytes(limit)
    except ValueError, TypeError, AttributeError:
        raise InputError(f"memory_limit is {limit!r}, which is not a size; write it like 2GB.") from None
    if size < 10**6:
        raise InputError(f"memory_limit is {limit!r}, which is {size:,} bytes; give a unit, as in 2GB.")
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
    """The memory limits of this process's cgroups and all above them. A container may see its own as the topmost."""
    with suppress(OSError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for name in CGROUP_LIMITS.get(controller, ()):
                for folder in (group, *group.parents):
                    with suppress(OSError, ValueError):  # no such file, or "max"
                        yield int((root / "sys/fs/cgroup" / controller / folder / name).read_text())


def reachable(client: "distributed.Client") -> dict[str, int]:
    """The threads of each worker, without those that have failed to answer while another did."""
    threads: dict[str, int] = client.nthreads()
    return {worker: threads[worker] for worker in sorted(threads.keys() - _unreachable.get(client, set()))} or threads


def only_these(client: "distributed.Client") -> list[str] | None:
    """The workers that may take tasks, or None for all. Dask would wait for ever to fetch from one out of reach."""
    return list(reachable(client)) if _unreachable.get(client) else None


def ask(client: "distributed.Client", call: Callable[[], Any], tries_all: bool = False) -> dict[str, Any]:
    """The answer of each worker that can be reached, or the error that the call has raised there."""

    # Nested, so that it is sent by value and runs on a worker that lacks the package.
    async def answer() -> Any:
        try:
            return await asyncio.to_thread(call)  # a worker whose event loop waited would miss its heartbeats
        except Exception as error:
            return RuntimeError(repr(error))

    answers: dict[str, Any] = client.run(answer, workers=None if tries_all else only_these(client), on_error="return")
    lost = {worker for worker, found in answers.items() if isinstance(found, OSError)}
    _unreachable[client] = (_unreachable.get(client, set()) - answers.keys()) | lost
    return {worker: found for worker, found in answers.items() if worker not in lost}
