"""Conditions that must hold while tasks run. A thread watches them, since a signal reaches only the main thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from disco_dist.errors import RunError

Check = Callable[[], None]  # raises RunError if the run must stop

POLL_SECONDS = 1.0

_required = ContextVar[tuple[Check, ...]]("required", default=())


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
