"""One run at a time in a store. A killed run cannot keep the lock, and a run that has lost it stops."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from disco_dist.errors import StoreError
from disco_dist.execution import runner
from disco_dist.storage import lease, nfs
from disco_dist.storage.lease import Lease
from disco_dist.storage.location import Location

LOCK_NAME = "run.lock"

_held: list[Lease] = []


@contextmanager
def exclusive(location: Location) -> Iterator[None]:
    """Hold the store at `location`, which need not exist yet. Raises StoreError if another run holds it."""
    folder = location / LOCK_NAME
    with suppress(OSError):  # a store of format 1 may hold a file of this name
        if folder.fs.isfile(folder.path):
            folder.fs.rm_file(folder.path)
    with _holding(Lease(location, folder), wait=False):
        nfs.refresh(location)
        yield


@contextmanager
def in_turn(file: Location) -> Iterator[None]:
    """Hold a file for a moment, after waiting for whoever holds it now."""
    with _holding(Lease(file, Location(f"{file.url}.lock")), wait=True):
        nfs.refresh(Location(os.path.dirname(file.url)))
        yield


def check_held(target: Location) -> None:
    """Call before a write or a deletion. Raises RunError if `target` lies in a store whose lock we have lost."""
    for held in _held.copy():
        if held.place.holds(target):
            held.confirm()


@contextmanager
def _holding(held: Lease, wait: bool) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(held.release)
        try:
            held.acquire(wait)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            reason = error.strerror or error
            raise StoreError(f"{held.place} is not a folder that can be written to: {reason}.") from error
        _held.append(held)
        stack.callback(_held.remove, held)
        stack.enter_context(_heartbeat(held))
        stack.enter_context(runner.requiring(held.confirm))
        try:
            yield
        except Exception:
            if held.lost:  # then the other run's changes are the likely cause
                held.confirm()
            raise
        held.confirm()


@contextmanager
def _heartbeat(held: Lease) -> Iterator[None]:
    finished = threading.Event()

    def keep_alive() -> None:
        while not finished.wait(lease.HEARTBEAT_SECONDS):
            held.renew()

    thread = threading.Thread(target=keep_alive, name="lease heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
