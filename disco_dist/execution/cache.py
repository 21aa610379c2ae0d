"""What a process has read from object storage or written there, kept for as long as a run lasts."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cachetools import LRUCache

from disco_dist.arrays import Array

Entry = tuple[Array, ...]
Reports = dict[Hashable, Entry]

ENTRY_BYTES = 500  # beside its arrays
LARGEST_REPORT = 1 << 20

_lock = threading.Lock()
_caches: dict[str, LRUCache[Hashable, Entry]] = {}
_current = ContextVar[str | None]("cache", default=None)
_reports = ContextVar[Reports | None]("reports", default=None)


def _size(entry: Entry) -> int:
    return ENTRY_BYTES + sum(array.nbytes for array in entry)


@contextmanager
def using(name: str, size: int) -> Iterator[None]:
    """Use a cache of at least this many bytes within the block. It lasts until `free`."""
    with _lock:
        if name not in _caches:
            for other in _caches.values():  # the budget counts one cache
                other.clear()
        if name not in _caches or _caches[name].maxsize < size:
            earlier, _caches[name] = _caches.get(name), LRUCache(size, _size)
            _caches[name].update(earlier or {})
    with _current.set(name):
        yield


@contextmanager
def reporting() -> Iterator[Reports]:
    """Collect the entries that a task within the block means for the coordinator."""
    with _reports.set(reports := Reports()):
        yield reports


def free(name: str) -> None:
    with _lock:
        _caches.pop(name, None)


def room() -> int:
    return int(held.maxsize) if (held := _caches.get(_current.get() or "")) is not None else 0


def recall(key: Hashable) -> Entry | None:
    """An entry, whose arrays are shared: do not write to them."""
    with _lock:
        return held.get(key) if (held := _caches.get(_current.get() or "")) else None


def remember(key: Hashable, entry: Entry, is_reported: bool = False) -> Entry:
    """Keep an entry that will not change. A reported one travels with the task's result, and saves a request."""
    with _lock:
        if _size(entry) <= room():
            _caches[_current.get() or ""][key] = entry
    if is_reported and _size(entry) <= LARGEST_REPORT and (reports := _reports.get()) is not None:
        reports[key] = entry
    return entry
