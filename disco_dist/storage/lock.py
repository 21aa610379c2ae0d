"""One run at a time in a store, by a lock that a killed run cannot keep."""

import _thread
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from disco_dist.errors import RunError, StoreError
from disco_dist.storage.location import Location

LOCK_NAME = "run.lock"
HEARTBEAT_SECONDS = 10.0
LEASE_SECONDS = 60.0

logger = logging.getLogger(__name__)


@contextmanager
def exclusive(location: Location) -> Iterator[None]:
    """Hold the store at `location`, which need not exist yet. Raises StoreError at once if another run holds it."""
    with _file_lock(location) if location.is_local else _lease(location):
        yield


def _in_use(location: Location, detail: str = "") -> StoreError:
    return StoreError(f"{location} is in use by another run{detail}; wait for it to end, or use another store.")


@contextmanager
def _file_lock(location: Location) -> Iterator[None]:
    folder = Path(location.path)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK_NAME, blocking=False))
        except Timeout:
            raise _in_use(location) from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise StoreError(f"{location} is not a folder that can be written to: {error.strerror}.") from error
        yield


@dataclass(frozen=True)
class _Holder:
    """The contents of a lease."""

    token: str
    host: str
    process_table: str
    pid: int
    renewed: float

    @property
    def seconds_left(self) -> float:
        # A rerun on the same machine can see that the holder is gone, and need not wait for the lease to run out.
        if self.process_table == _process_table() and not psutil.pid_exists(self.pid):
            return 0.0
        return self.renewed + LEASE_SECONDS - time.time()


def _process_table() -> str:
    """Equal only where process ids mean the same: containers may share a host name and yet not see each other."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return socket.gethostname()


class _Lease:
    """An object that names its holder, and is replaced only by a writer who has seen its latest version."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._fs = location.fs
        self._path = (location / LOCK_NAME).path
        self._me = _Holder(uuid.uuid4().hex, socket.gethostname(), _process_table(), os.getpid(), time.time())

    def acquire(self) -> None:
        holder, etag = self._read()
        if holder is not None and (seconds_left := holder.seconds_left) > 0:
            raise _in_use(
                self._location,
                f" (process {holder.pid} on {holder.host}; if that was killed, its lease ends in {seconds_left:.0f} s)",
            )
        try:
            if holder is not None and etag is None:
                self._fs.rm_file(self._path)  # Without conditional replacement, exclusive creation picks the winner.
            self._write(**({"IfMatch": etag} if etag else {"mode": "create"}))
        except OSError:
            # Stores report a lost race in different ways, and a retried request can lose against its own first try.
            winner, _ = self._read()
            if winner is None or winner == holder:
                raise
            if winner.token != self._me.token:
                raise _in_use(self._location) from None

    def renew(self) -> bool:
        """Whether the lease is still ours."""
        try:
            holder, etag = self._read()
            if holder is None or holder.token != self._me.token:
                return False
            self._write(**({"IfMatch": etag} if etag else {}))
        except Exception as error:  # Each store's client has its own errors, and none may end the heartbeat.
            logger.warning("Could not renew the lease on %s (%s)", self._location, type(error).__name__)
        return self._me.seconds_left > 0

    def release(self) -> None:
        holder, _ = self._read()
        if holder is not None and holder.token == self._me.token:
            self._fs.rm_file(self._path)

    def _read(self) -> tuple[_Holder | None, str | None]:
        try:
            # The tag comes first: if the object changes between the two reads, a write on that tag fails.
            etag = self._fs.info(self._path).get("ETag")
            return _Holder(**json.loads(self._fs.cat_file(self._path))), etag
        except FileNotFoundError:
            return None, None
        except (ValueError, TypeError) as error:
            raise StoreError(f"{self._location / LOCK_NAME} is damaged; delete it if no run uses the store.") from error

    def _write(self, **condition: str) -> None:
        renewed = replace(self._me, renewed=time.time())
        self._fs.pipe_file(self._path, json.dumps(asdict(renewed)).encode(), **condition)
        self._me = renewed


@contextmanager
def _lease(location: Location) -> Iterator[None]:
    lease = _Lease(location)
    lease.acquire()
    finished, lost = threading.Event(), threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()

    def keep_alive() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            if not lease.renew() and not finished.is_set():
                lost.set()
                if on_main_thread:
                    _thread.interrupt_main()  # Another run may be writing by now, so ours must stop.
                return

    heartbeat = threading.Thread(target=keep_alive, name="lease heartbeat", daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        finished.set()
        heartbeat.join()
        if lost.is_set():
            raise RunError(
                f"Lost the lease on {location}: it could not be renewed for {LEASE_SECONDS:.0f} s, "
                "or another run took it. Run the same command again to continue."
            ) from None
        with suppress(Exception):  # A lease left behind runs out, and this error must not hide the run's own.
            lease.release()
