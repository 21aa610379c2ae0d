"""The cores and memory that a run may count on."""

import runpy
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from disco_dist.errors import InputError, RunError

if TYPE_CHECKING:
    from distributed import Client

WAIT_FOR_WORKER_SECONDS = 300


@dataclass(frozen=True)
class Resources:
    workers: int  # 0 for threads in this process
    threads: int  # per process
    memory: int  # per process that runs tasks
    coordinator_memory: int

    @property
    def total_threads(self) -> int:
        return max(1, self.workers) * self.threads


def active_client(client: "Client | None") -> "Client | None":
    if client is not None or "distributed" not in sys.modules:
        return client
    from distributed import default_client

    try:
        return default_client()  # type: ignore[no-any-return]
    except ValueError:
        return None


@cache
def machine_memory() -> int:
    """The machine's memory, or less under a container's or a batch system's limit."""
    # This one module, without the package around it, whose import is a fifth of a short run on threads.
    system = Path(find_spec("distributed").origin).with_name("system.py")  # type: ignore[union-attr, arg-type]
    return int(runpy.run_path(str(system))["MEMORY_LIMIT"])


def measure(client: "Client | None", memory_limit: str | int | None = None) -> Resources:
    try:
        limit = None if memory_limit is None else parse_bytes(memory_limit)
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"memory_limit is {memory_limit!r}; it must be a size such as '2GB'.") from None
    if limit is not None and limit < 10**6:
        raise InputError(f"memory_limit is {memory_limit!r}, which is {limit:,} bytes; give a unit, as in '2GB'.")
    if client is None:
        # By default half of the machine is left to the user's own data and other programs.
        return Resources(0, CPU_COUNT, limit or machine_memory() // 2, limit or machine_memory())
    workers = _workers(client)
    memory = min(worker["memory_limit"] or machine_memory() // len(workers) for worker in workers)
    threads = max(worker["nthreads"] for worker in workers)
    return Resources(len(workers), threads, min(memory, limit or memory), machine_memory())


def _workers(client: "Client") -> list[dict[str, Any]]:
    if not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        try:
            client.wait_for_workers(1, timeout=WAIT_FOR_WORKER_SECONDS)
        except TimeoutError:
            raise RunError(f"the cluster has had no worker for {WAIT_FOR_WORKER_SECONDS} s.") from None
        workers = client.scheduler_info(n_workers=-1)["workers"]
    return list(workers.values())
