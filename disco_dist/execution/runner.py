"""Run one task per item, on Dask's threads or on a `distributed` cluster."""

import asyncio
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from types import NoneType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import dask.threaded
from dask.utils import parse_timedelta

from disco_dist.errors import RunError
from disco_dist.execution import compile_notice, process, progress
from disco_dist.execution.resources import own_threads

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

LIGHT_BYTES_PER_TASK = 16_000_000  # a pass over less is not much longer than the scheduling of a task
UNPLANNED_THREADS = 4
POLL_SECONDS = 1.0
STOPPING_SECONDS = 5.0  # a task that takes longer to stop is computing, and will not begin another write
NO_WORKERS = "the cluster has lost all its workers, and none came back."

Check = Callable[[], None]  # raises RunError if the run must stop
_required = ContextVar[tuple[Check, ...]]("required", default=())


class Runner:
    """A context manager that runs tasks. They must be safe to run twice, and their arguments and results small.

    On threads, `at_once` bounds the tasks in flight, and the cores are shared out among them.
    """

    def __init__(self, client: "Client | None" = None, *, cache_bytes: int = 0, at_once: int | None = None) -> None:
        self.client = client
        self._id = uuid.uuid4().hex
        self._cache_bytes = cache_bytes
        self._threads: list[int] = [own_threads()] if client is None else list(client.nthreads().values()) or [1]
        self._at_once = at_once or sum(self._threads)

    @classmethod
    def before_plan(cls, client: "Client | None") -> Self:
        """A runner that takes few tasks at once on threads, since no plan has counted their memory yet."""
        return cls(client, at_once=None if client else min(own_threads(), UNPLANNED_THREADS))

    def __enter__(self) -> Self:
        if self.client is not None:
            self.client.subscribe_topic(compile_notice.TOPIC, compile_notice.tell)
        return self

    def __exit__(self, *_error: object) -> None:
        self._end_tasks()

    def _end_tasks(self) -> None:
        """Stop the tasks so far and free their cache. Later tasks run under another id."""
        ended, self._id = self._id, uuid.uuid4().hex
        process.end(ended)
        if self.client is not None:
            # It waits, since a task that still wrote would bring back scratch data after its removal.
            with suppress(Exception):  # a cluster that is gone must not hide the run's own error
                self.client.run(off_the_loop, partial(process.end, ended, STOPPING_SECONDS), on_error="ignore")

    def all_agree(self, check: Callable[[], bool]) -> bool:
        """Whether a check, such as that a file is there, holds on every worker."""
        if self.client is None:
            return True
        return all(answer is True for answer in self.client.run(off_the_loop, check, on_error="return").values())

    def bundles(self, items: Iterable[Item], light_bytes: int | None) -> list[list[Item]]:
        """The items dealt out to tasks: one each, unless they are mere passes over `light_bytes` of data in all."""
        items = list(items)
        count = len(items)
        if light_bytes is not None:
            count = min(count, self._at_once * math.ceil(light_bytes / (self._at_once * LIGHT_BYTES_PER_TASK)))
        return [items[first::count] for first in range(count)]

    def share_out(self, items: Iterable[Item]) -> list[list[Item]]:
        """A list of items for each thread, for tasks whose shared argument is large."""
        return self.bundles(items, light_bytes=1)

    def map(
        self,
        title: str,
        task: Callable[[Shared, Item], Outcome],
        shared: Shared,
        items: Iterable[Item],
        *,
        light_bytes: int | None = None,
    ) -> list[Outcome]:
        """`task(shared, item)` for every item, with the results in the order of the items."""
        check_required()
        bundles = self.bundles(items, light_bytes)
        if not bundles:
            return []
        share = sum(self._threads) // min(len(bundles), self._at_once)
        context = process.TaskContext(self._id, max(1, min(share, *self._threads)), self._cache_bytes)
        name = f"{task.__name__.strip('_')}-{uuid.uuid4().hex}"
        graph = {
            (name, number): (partial(process.execute, context, task, shared, bundle),)
            for number, bundle in enumerate(bundles)
        }
        with progress.stage(title, len(graph)) as advance:
            done = self._run(graph, advance)
        results: list[Any] = [None] * sum(map(len, bundles))
        for first, bundle_results in enumerate(done):
            if bundle_results is not None:
                results[first :: len(bundles)] = bundle_results
        return results

    def _run(self, graph: dict[Any, Any], advance: Callable[[], None]) -> Iterable[Any]:
        if (client := self.client) is not None:
            futures = client.get(graph, list(graph), sync=False)
            with self._supervised(partial(client.cancel, futures), _workers_check(client)):
                return _collect(client, futures, advance)
        callbacks = [(None, None, None, lambda *_: advance(), None)]  # Dask calls the fourth after each task
        # The tasks are stopped inside the pool's block, whose end would wait for them.
        with ThreadPoolExecutor(self._at_once) as pool, self._supervised(partial(process.end, self._id)):
            return list(dask.threaded.get(graph, list(graph), pool=pool, callbacks=callbacks))

    @contextmanager
    def _supervised(self, cancel: Callable[[], object], *further: Check) -> Iterator[None]:
        """Call `cancel`, which must end the block's tasks, if the block raises or if a check fails meanwhile."""
        checks, failures = (*_required.get(), *further), list[RunError]()

        def look() -> None:
            try:
                for check in checks:
                    check()
            except RunError as error:
                failures.append(error)
                with suppress(Exception):
                    cancel()

        try:
            with repeating(look, POLL_SECONDS) if checks else nullcontext():
                yield
        except BaseException:
            with suppress(Exception):
                cancel()
            self._end_tasks()
            raise
        finally:
            if failures:  # the cause, where the block saw only cancelled tasks
                raise failures[0] from None


async def off_the_loop(call: Callable[[], Outcome]) -> Outcome:
    """Call a function in a thread. A worker whose event loop waited for it would miss its heartbeats."""
    return await asyncio.to_thread(call)


def _collect(client: "Client", futures: list[Any], advance: Callable[[], None]) -> list[Any]:
    from distributed import KilledWorker, as_completed
    from distributed.scheduler import NoValidWorkerError, NoWorkerError

    try:
        results = dict.fromkeys(future.key for future in futures)
        # Fetched and released as they come: Dask would run a finished task again if its result died with a worker.
        for batch in as_completed(futures, loop=client.loop).batches():
            if to_fetch := [future for future in batch if future.status != "finished" or future.type is not NoneType]:
                results.update(zip([future.key for future in to_fetch], client.gather(to_fetch), strict=True))
            for future in batch:
                future.release()
                advance()
        return list(results.values())
    except KilledWorker as error:
        raise RunError(
            "workers died repeatedly on one task, probably for lack of memory; lower block_size or give them more."
        ) from error
    except (NoWorkerError, NoValidWorkerError) as error:
        raise RunError(NO_WORKERS) from error


def _workers_check(client: "Client") -> Check:
    """A check that workers remain. A scheduler that we did not start would by default wait for them for ever."""
    patience = parse_timedelta(dask.config.get("distributed.scheduler.no-workers-timeout", None) or "1 hour")
    last_seen = time.monotonic()

    def check() -> None:
        nonlocal last_seen
        with suppress(Exception):  # a lost scheduler ends the tasks by itself
            if client.nthreads():
                last_seen = time.monotonic()
        if time.monotonic() - last_seen > patience:
            raise RunError(NO_WORKERS)

    return check


@contextmanager
def requiring(check: Check) -> Iterator[None]:
    """Make the tasks that this thread starts within the block stop if `check` fails."""
    before = _required.set((*_required.get(), check))
    try:
        yield
    finally:
        _required.reset(before)


def check_required() -> None:
    for check in _required.get():
        check()


@contextmanager
def repeating(call: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call a function at this interval, from a thread that ends with the block."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(seconds):
            call()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
