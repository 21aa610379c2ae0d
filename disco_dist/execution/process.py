"""Running a task in a process: its retries, and the stop signal and BLAS limit that last as long as its run."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from cachetools import LRUCache
from threadpoolctl import ThreadpoolController

from disco_dist.errors import InputError, RunError, is_transient, logger, reason
from disco_dist.execution import cache, compile_notice  # noqa: F401  # listens in every process that runs tasks
from disco_dist.execution.resources import current_worker
from disco_dist.kernels import threads
from disco_dist.version import __version__

PAUSES = (0.1, 1.0, 5.0, 20.0)  # the seconds before each further try


@dataclass(frozen=True)
class TaskContext:
    """What a task is told about its run: the id, the threads that it may use, its cache and our version."""

    run: str
    threads: int
    cache: str
    cache_bytes: int
    version: str = __version__


@dataclass
class _Run:
    stop: threading.Event = field(default_factory=threading.Event)
    tasks: int = 0


_lock = threading.Lock()
_runs: LRUCache[str, _Run] = LRUCache(64)  # bounded, since a coordinator that is killed never ends its run
_ended: LRUCache[str, bool] = LRUCache(1024)
_blas_limit, _blas_users = ExitStack(), 0


def execute[Outcome](
    context: TaskContext, task: Callable[[Any, Any], Outcome], shared: Any, items: list[Any]
) -> tuple[list[Outcome], cache.Reports] | None:
    """Run a task on each item. Returns None if there is nothing to tell, which spares the coordinator a fetch."""
    if context.version != __version__:  # a worker may join after the check at the start
        raise RunError(f"a worker runs disco-dist {__version__}, but this process runs {context.version}.")
    with _lock:
        if context.run in _ended:
            raise CancelledError
        run = _runs.setdefault(context.run, _Run())
        run.tasks += 1

    def attempt(item: Any) -> Outcome:
        threads.stop_if_asked()
        return task(shared, item)

    try:
        with (
            threads.allow(context.threads, run.stop),
            _one_blas_thread(),
            cache.using(context.cache, context.cache_bytes),
            cache.reporting() as reports,
        ):
            results = [retried(partial(attempt, item)) for item in items]
    except (InputError, RunError) as error:
        if current_worker():  # a cause that cannot be unpickled would make it arrive as a bare Exception
            error.__cause__ = error.__context__ = None
        raise
    finally:
        with _lock:
            run.tasks -= 1
    return None if not reports and all(result is None for result in results) else (results, reports)


def end(run_id: str, patience: float = 0.0) -> None:
    """Free a run's cache and have its tasks give up, even those yet to start. Wait up to `patience` s for them."""
    with _lock:
        _ended[run_id] = True
        if run := _runs.pop(run_id, None):
            run.stop.set()
    cache.free(run_id)
    deadline = time.monotonic() + patience
    while run and run.tasks and time.monotonic() < deadline:
        time.sleep(0.01)


@lru_cache
def thread_pools(_loaded: object) -> ThreadpoolController:
    """Finding them is slow, so it is done once for each `_loaded`: SciPy and scikit-learn bring pools of their own."""
    return ThreadpoolController()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the first task sets it and the last one lifts it."""
    global _blas_users
    with _lock:
        if not _blas_users:
            _blas_limit.enter_context(thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


def retried[Outcome](call: Callable[[], Outcome]) -> Outcome:
    """Call a function, and again after each of PAUSES for as long as it meets a transient error."""
    pauses = iter(PAUSES)
    while True:
        try:
            return call()
        except Exception as error:
            if not is_transient(error):
                raise
            if (seconds := next(pauses, None)) is None:
                raise RunError(f"gave up after {len(PAUSES) + 1} tries: {reason(error)}.") from error
            logger.warning("Trying again in %g s: %s", seconds, reason(error))
        threads.pause(seconds)
