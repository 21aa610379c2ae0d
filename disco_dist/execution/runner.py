"""Run one task per item, on Dask's threads or on a `distributed` cluster."""

import asyncio
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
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
NO_WORKERS = "the cluster has lost all its workers, and none came back."

Check = Callable[[], None]  # raises RunError if the run must stop

POLL_SECONDS = 1.0

_required = ContextVar[tuple[Check, ...]]("required", default=())


class Runner:
    """A context manager. Tasks must be safe to run twice, and their arguments and results small."""

    def __init__(self, client: "Client | None" = None, *, cache_bytes: int = 0, at_once: int | None = None) -> None:
        """On threads, `at_once` bounds the tasks in flight; the cores are shared out among them."""
        self.client = client
        self._id = uuid.uuid4().hex
        self._cache_bytes = cache_bytes
        self._threads: list[int] = [own_threads()] if client is None else list(client.nthreads().values()) or [1]
        self._at_once = at_once or sum(self._threads)

    @classmethod
    def before_plan(cls, client: "Client | None") -> Self:
        """Few tasks run at once on threads, since no plan has counted their memory yet."""
        return cls(client, at_once=None if client else min(own_threads(), UNPLANNED_THREADS))

    def __enter__(self) -> Self:
        if self.client is not None:
            self.client.subscribe_topic(compile_notice.TOPIC, compile_notice.tell)
        return self

    def __exit__(self, *_error: object) -> None:
        if self.client is not None:
            with suppress(Exception):
                self.client.unsubscribe_topic(compile_notice.TOPIC)
        self._end_tasks()

    def _end_tasks(self) -> None:
        """Later tasks begin afresh, under another id."""
        ended, self._id = self._id, uuid.uuid4().hex
        process.end(ended)
        if self.client is not None:
            with suppress(Exception):  # a cluster that is gone must not hide the run's own error
                self.client.run(process.end_and_wait, ended, on_error="ignore")

    def all_agree(self, check: Callable[[], bool]) -> bool:
        """Whether it holds on every worker, such as that a file is there."""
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
        calls = {
            (name, number): partial(process.execute, context, task, shared, bundle)
            for number, bundle in enumerate(bundles)
        }
        with progress.stage(title, len(calls)) as advance:
            done = self._on_threads(calls, advance) if self.client is None else self._on_cluster(calls, advance)
        results: list[Any] = [None] * sum(map(len, bundles))
        for first, bundle_results in enumerate(done):
            if bundle_results is not None:
                results[first :: len(bundles)] = bundle_results
        return results

    def _on_threads(self, calls: dict[Any, Any], advance: Callable[[], None]) -> list[Any]:
        with ThreadPoolExecutor(self._at_once) as pool:
            try:
                graph = {key: (call,) for key, call in calls.items()}
                callbacks = [(None, None, None, lambda *_: advance(), None)]
                with watching(partial(process.end, self._id)):
                    return list(dask.threaded.get(graph, list(calls), pool=pool, callbacks=callbacks))
            except BaseException:
                self._end_tasks()  # or leaving the pool would wait for whole tasks
                raise

    def _on_cluster(self, calls: dict[Any, Any], advance: Callable[[], None]) -> list[Any]:
        client = self.client
        assert client is not None
        futures = client.get({key: (call,) for key, call in calls.items()}, list(calls), sync=False)

        def cancel() -> None:
            with suppress(Exception):
                client.cancel(futures)

        try:
            with watching(cancel, _workers_check(client)):
                return _collect(client, futures, advance)
        except BaseException:
            cancel()
            self._end_tasks()
            raise


async def off_the_loop(check: Callable[[], Outcome]) -> Outcome:
    """A worker whose event loop waited for storage would miss its heartbeats."""
    return await asyncio.to_thread(check)


def _collect(client: "Client", futures: list[Any], advance: Callable[[], None]) -> list[Any]:
    from distributed import KilledWorker, as_completed
    from distributed.scheduler import NoValidWorkerError, NoWorkerError

    try:
        results = dict.fromkeys(future.key for future in futures)
        # Fetched and released as they come: Dask would run a finished task again if its result died with a worker.
        for batch in as_completed(futures, loop=client.loop).batches():
            if telling := [future for future in batch if future.status != "finished" or future.type is not NoneType]:
                results.update(zip([future.key for future in telling], client.gather(telling), strict=True))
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
    """A scheduler that we did not start would by default wait for workers for ever."""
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
    """For all the tasks that this thread starts within the block."""
    before = _required.set((*_required.get(), check))
    try:
        yield
    finally:
        _required.reset(before)


def check_required() -> None:
    for check in _required.get():
        check()


@contextmanager
def watching(cancel: Callable[[], object], *further: Check) -> Iterator[None]:
    """If a check fails during the block, call `cancel`, which must end it, and raise the check's error."""
    checks, finished = (*_required.get(), *further), threading.Event()
    failures: list[RunError] = []

    def keep_watch() -> None:
        try:
            while not finished.wait(POLL_SECONDS):
                for check in checks:
                    check()
        except RunError as error:
            failures.append(error)
            if not finished.is_set():
                cancel()

    if checks:
        threading.Thread(target=keep_watch, name="run watch", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        if failures:
            raise failures[0] from None
