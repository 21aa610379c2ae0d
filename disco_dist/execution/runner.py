"""Run one task per item, on Dask's threads or on a `distributed` cluster."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from types import NoneType
from typing import Any, Self

import dask.threaded
from dask.local import synchronous_executor
from dask.utils import parse_timedelta

from disco_dist.errors import RunError
from disco_dist.execution import cache, compile_notice, process, progress
from disco_dist.execution.resources import ask, only_these, own_threads, reachable
from disco_dist.lazy import distributed

LIGHT_BYTES_PER_TASK = 16_000_000  # a pass over less is not much longer than the scheduling of a task
UNPLANNED_THREADS = 4
COORDINATOR_CACHE_BYTES = 64_000_000
POLL_SECONDS = 1.0
STOPPING_SECONDS = 5.0  # a task that takes longer to stop is computing, and will not begin another write
NO_WORKERS = "the cluster has lost all its workers, and none came back."

Check = Callable[[], None]  # raises RunError if the run must stop
_required = ContextVar[tuple[Check, ...]]("required", default=())
_session = ContextVar[tuple[str, set["distributed.Client"]] | None]("session", default=None)


class Runner:
    """A context manager that runs tasks. They must be safe to run twice, and their arguments and results small.

    On threads, `at_once` bounds the tasks in flight, and the cores are shared out among them.
    """

    def __init__(
        self, client: "distributed.Client | None" = None, *, cache_bytes: int = 0, at_once: int | None = None
    ) -> None:
        self.client = client
        self._id = uuid.uuid4().hex
        self._cache_bytes = cache_bytes
        self._workers = {} if client is None else reachable(client)
        self._threads = [own_threads()] if client is None else list(self._workers.values()) or [1]
        self._at_once = at_once or sum(self._threads)

    @classmethod
    def before_plan(cls, client: "distributed.Client | None") -> Self:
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
        _end(ended, [] if self.client is None else [self.client])

    def all_agree(self, check: Callable[[], bool]) -> bool:
        """Whether a check, such as that a file is there, holds on every worker that can be reached."""
        return self.client is None or all(answer is True for answer in ask(self.client, check).values())

    def bundles[Item](self, items: Iterable[Item], light_bytes: int | None) -> list[list[Item]]:
        """The items dealt out to tasks: one each, unless they are mere passes over `light_bytes` of data in all."""
        items = list(items)
        count = len(items)
        if light_bytes is not None:
            count = min(count, self._at_once * math.ceil(light_bytes / (self._at_once * LIGHT_BYTES_PER_TASK)))
        return [items[first::count] for first in range(count)]

    def share_out[Item](self, items: Iterable[Item]) -> list[list[Item]]:
        """A list of items for each thread, for tasks whose shared argument is large."""
        items = list(items)
        homes = [_home(item, place) % self._at_once for place, item in enumerate(items)]
        return [[item for item, own in zip(items, homes, strict=True) if own == home] for home in sorted(set(homes))]

    def map[Shared, Item, Outcome](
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
        session = _session.get()
        bundles = self.bundles(items, None if session else light_bytes)  # no pass is light if it waits for a request
        if not bundles:
            return []
        share = sum(self._threads) // min(len(bundles), self._at_once)
        cache_name = session[0] if session else self._id
        context = process.TaskContext(self._id, max(1, min(share, *self._threads)), cache_name, self._cache_bytes)
        name = f"{task.__name__.strip('_')}-{uuid.uuid4().hex}"
        graph = {
            (name, number): (partial(process.execute, context, task, shared, bundle),)
            for number, bundle in enumerate(bundles)
        }
        homes = None
        if session and self.client is not None:
            session[1].add(self.client)
            slots = [worker for worker, count in self._workers.items() for _ in range(count)]
            homes = [slots[_home(bundle, place) % len(slots)] for place, bundle in enumerate(bundles) if slots]
        is_brief = len(graph) == 1 and (light_bytes or math.inf) < LIGHT_BYTES_PER_TASK  # not worth starting a thread
        with progress.stage(title, len(graph)) as advance:
            done = self._run(graph, homes, advance, is_brief)
        results: list[Any] = [None] * sum(map(len, bundles))
        for first, outcome in enumerate(done):
            if outcome is not None:
                results[first :: len(bundles)] = outcome[0]
                for key, entry in outcome[1].items():
                    cache.remember(key, entry)
        return results

    def _run(self, graph: dict[Any, Any], homes: list[str] | None, advance: Callable[[], None], is_brief: bool) -> Any:
        if (client := self.client) is not None:
            # A home is only a wish, so that an idle worker still takes a task, and a lost one holds up none.
            if not (allowed := only_these(client)) and homes:
                submit = partial(client.submit, allow_other_workers=True)
                futures = [submit(*graph[key], key=key, workers=home) for key, home in zip(graph, homes, strict=True)]
            else:
                futures = client.get(graph, list(graph), workers=allowed, sync=False)
            with self._supervised(partial(client.cancel, futures), _workers_check(client)):
                return _collect(client, futures, advance)
        callbacks = [(None, None, None, lambda *_: advance(), None)]  # Dask calls the fourth after each task
        # The tasks are stopped inside the pool's block, whose end would wait for them.
        executor = nullcontext(synchronous_executor) if is_brief else ThreadPoolExecutor(self._at_once)
        with executor as pool, self._supervised(partial(process.end, self._id)):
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


@contextmanager
def remote_session(is_remote: bool) -> Iterator[None]:
    """For work on object storage. Within the block, each process keeps one cache, and a block's tasks one worker."""
    if not is_remote or _session.get():
        yield
        return
    session = uuid.uuid4().hex, set["distributed.Client"]()
    try:
        with _session.set(session), cache.using(session[0], COORDINATOR_CACHE_BYTES):
            yield
    finally:
        _end(*session)


def _home(item: Any, place: int) -> int:
    """The number of the block or piece that an item is about: the first in it. Failing that, its place."""
    while isinstance(item, tuple | list) and item:
        item = item[0]
    return item if isinstance(item, int) else place


def _end(name: str, clients: Iterable["distributed.Client"]) -> None:
    process.end(name)
    for client in clients:
        # It waits, since a task that still wrote would bring back scratch data after its removal.
        with suppress(Exception):  # a cluster that is gone must not hide the run's own error
            ask(client, partial(process.end, name, STOPPING_SECONDS))


def _collect(client: "distributed.Client", futures: list[Any], advance: Callable[[], None]) -> list[Any]:
    try:
        results = dict.fromkeys(future.key for future in futures)
        # Fetched and released as they come: Dask would run a finished task again if its result died with a worker.
        for batch in distributed.as_completed(futures, loop=client.loop).batches():
            if to_fetch := [future for future in batch if future.status != "finished" or future.type is not NoneType]:
                results.update(zip([future.key for future in to_fetch], client.gather(to_fetch), strict=True))
            for future in batch:
                future.release()
                advance()
        return list(results.values())
    except distributed.KilledWorker as error:
        raise RunError(
            "workers died repeatedly on one task, probably for lack of memory; lower block_size or give them more."
        ) from error
    except (distributed.scheduler.NoWorkerError, distributed.scheduler.NoValidWorkerError) as error:
        raise RunError(NO_WORKERS) from error


def _workers_check(client: "distributed.Client") -> Check:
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


def requiring(check: Check) -> AbstractContextManager[object]:
    """Make the tasks that this thread starts within the block stop if `check` fails."""
    return _required.set((*_required.get(), check))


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
