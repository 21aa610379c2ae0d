"""Several cores inside one task, for when there are fewer tasks than cores; and ending a task early."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

import numpy as np

from disco_dist.arrays import Array

_allowed = ContextVar("allowed_threads", default=1)
_stop = ContextVar[threading.Event | None]("stop", default=None)


@contextmanager
def allow(threads: int, stop: threading.Event | None = None) -> Iterator[None]:
    with _allowed.set(threads), _stop.set(stop):
        yield


def allowed() -> int:
    return _allowed.get()


def asked_to_stop() -> bool:
    return (stop := _stop.get()) is not None and stop.is_set()


def stop_if_asked() -> None:
    if asked_to_stop():
        raise CancelledError


def pause(seconds: float) -> None:
    """Sleep, unless or until the task is asked to stop."""
    (_stop.get() or threading.Event()).wait(seconds)
    stop_if_asked()


def each[Item, Outcome](function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    items, stop = list(items), _stop.get()

    def call(item: Item) -> Outcome:
        with allow(1, stop):
            stop_if_asked()
            return function(item)

    return list(map(call, items) if min(allowed(), len(items)) <= 1 else pooled(call, items, allowed()))


def pooled[Item, Out](call: Callable[[Item], Out], items: list[Item], size: int, ahead: int = 0) -> Iterator[Out]:
    """Like `map`, on new threads in this context. With `ahead`, so many calls begin before a result is given."""
    pool, context = ThreadPoolExecutor(size), copy_context()
    try:
        yield from pool.map(lambda item: context.copy().run(call, item), items, buffersize=ahead - 1 if ahead else None)
    finally:
        pool.shutdown(cancel_futures=True)


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length: int, at_least: int) -> list[slice]:
    """A few slices per allowed thread, so that uneven ones even out."""
    return slices(length, max(at_least, -(-length // (6 * allowed()))))


def take_rows(array: Array, rows: Array) -> Array:
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    each(lambda share: np.take(array, rows[share], axis=0, out=taken[share], mode="clip"), shares(len(rows), 16_384))
    return taken
