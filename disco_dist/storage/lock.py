"""The lock that admits one run at a time to a store: a lease, which lapses unless it is renewed.

A run writes a claim of its own into a folder and then lists the folder. It holds the lease if no other claim is there.
It renews by writing a new claim, seeing that its last one is still there, and deleting that. So of two runs that race,
at least one sees the other. This asks nothing of the storage but true listings: no flock, no conditional write, and no
clocks that agree.
"""

import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import psutil
import xxhash

from disco_dist.errors import RunError, StoreError, logger
from disco_dist.execution import runner
from disco_dist.storage.location import Location

LOCK_NAME = "run.lock"
HEARTBEAT_SECONDS = 5.0
LEASE_SECONDS = 60.0
TRUSTED_SHARE = 0.75  # of the lease; the rest is for a write that has begun to arrive

_CLAIM_NAME = re.compile(r"([\w.-]*)_(\d+)_([0-9a-f]+)_([0-9a-f]+)_(\d+)")
_held: list["Lease"] = []


@contextmanager
def exclusive(store: Location) -> Iterator[None]:
    """Lock a store, which need not exist yet. Raises StoreError if another run holds it."""
    folder = store / LOCK_NAME
    with suppress(OSError):  # a store of format 1 may hold a file of this name
        if folder.is_local and folder.fs.isfile(folder.path):
            folder.unlink()
    with Lease(store, folder).held(wait=False):
        store.refresh()
        yield


def check_held(target: Location) -> None:
    """Raise RunError if `target` lies in a store whose lock this run has lost. Call it before a write or a deletion."""
    for lease in _held.copy():
        if lease.place.holds(target):
            lease.confirm()


class Claim(NamedTuple):
    """A run's claim to a lease. It is the name of an empty file, so one listing shows all, and none is half written."""

    host: str
    pid: int
    process_table: str
    run: str
    made_ns: int

    @classmethod
    def new(cls, run: str) -> Self:
        return cls(re.sub(r"[^\w.-]", "-", socket.gethostname()), os.getpid(), _process_table(), run, time.time_ns())

    @property
    def name(self) -> str:
        return "_".join(map(str, self))

    @property
    def age(self) -> float:
        """The seconds since it was made, which mean something only on the machine that made it."""
        return abs(time.time_ns() - self.made_ns) / 1e9

    def is_valid(self, seconds_watched: float) -> bool:
        """Whether its run may be alive. Of another machine's claim we know only how long it has gone unrenewed."""
        if self.process_table != _process_table():
            return seconds_watched < LEASE_SECONDS
        try:
            return self.age < LEASE_SECONDS and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return not isinstance(error, psutil.NoSuchProcess)


def _process_table() -> str:
    """A hash that is equal only where process ids mean the same. Containers may share a host name and not those."""
    try:
        table = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        table = socket.gethostname()
    # Under `hidepid`, another user's process would look dead.
    return xxhash.xxh3_64_hexdigest(f"{table} {os.getuid() if os.name == 'posix' else ''}".encode())


class Lease:
    """One run's right to write to `place`, with the claims to it in `folder`."""

    def __init__(self, place: Location, folder: Location) -> None:
        self.place, self._folder = place, folder
        self._claim = Claim.new(uuid.uuid4().hex)
        self._renewing = threading.RLock()
        self._lost = False

    @contextmanager
    def held(self, wait: bool) -> Iterator[None]:
        """Acquire the lease and renew it until the block ends. If it is lost, the block's tasks and writes stop."""
        with ExitStack() as stack:
            stack.callback(self._release)
            try:
                self.acquire(wait)
            except (FileExistsError, NotADirectoryError, PermissionError) as error:
                reason = error.strerror or error
                raise StoreError(f"{self.place} is not a folder that can be written to: {reason}.") from error
            _held.append(self)
            stack.callback(_held.remove, self)
            try:
                with runner.repeating(self._renew, HEARTBEAT_SECONDS), runner.requiring(self.confirm):
                    yield
            except Exception:
                if self._lost:  # then the other run's changes are the likely cause
                    self.confirm()
                raise
            self.confirm()

    def acquire(self, wait: bool) -> None:
        """Take the lease. Raises StoreError once another run shows that it is alive, unless we are to `wait` for it."""
        first_seen: dict[Claim, float] = {}
        start = time.monotonic()
        for look in count():
            asked, claims, answered = time.monotonic(), self._claims(), time.monotonic()
            renewed = claims - first_seen.keys() if look else set()
            valid = [claim for claim in claims if claim.is_valid(asked - first_seen.setdefault(claim, answered))]
            if not valid and self._take(claims):
                return
            for claim in valid:
                if not wait and (claim.process_table == _process_table() or claim in renewed):
                    raise StoreError(
                        f"{self.place} is in use by another run (process {claim.pid} on {claim.host}); "
                        "wait for it to end, or use another store."
                    )
            if valid and not look and not wait:
                message = "%s is claimed from %s; waiting up to %.0f s to see whether that run is alive"
                logger.info(message, self.place, valid[0].host, LEASE_SECONDS)
            # At random, so that two runs that gave way to each other do not meet again.
            time.sleep(random.uniform(0.01, min(1.0, 0.1 + answered - start)))

    def _take(self, lapsed: set[Claim]) -> bool:
        self._claim = self._write_claim()
        self._delete(lapsed)
        claims = self._claims()
        if claims == {self._claim}:
            return True
        self._delete([self._claim])
        if not claims:
            raise StoreError(f"{self.place} cannot be locked: a file that was written there is not listed.")
        return False

    def _renew(self) -> None:
        with self._renewing:
            if self._lost:
                return
            try:
                new, claims = self._write_claim(), self._claims()
                if self._claim not in claims:
                    self._lost = True
                    return
                self._claim = new
                self._delete(claim for claim in claims - {new} if claim.run == new.run)
            except Exception as error:  # each store's client has its own errors, and none may end the heartbeat
                logger.warning("Could not renew the lease on %s (%s)", self.place, type(error).__name__)

    def confirm(self) -> None:
        """Raise RunError unless the lease is still ours. A process that was suspended has to ask the store first."""
        trusted = TRUSTED_SHARE * LEASE_SECONDS
        if not self._lost and self._claim.age > trusted and self._renewing.acquire(timeout=HEARTBEAT_SECONDS):
            try:
                self._renew()
            finally:
                self._renewing.release()
        if self._lost or self._claim.age > trusted:
            self._lost = True
            raise RunError(
                f"Lost the lease on {self.place}: it could not be renewed in time, or another run took it. "
                "Run the same command again to continue."
            )

    def _release(self) -> None:
        with suppress(Exception):  # a claim left behind lapses, and this error must not hide the run's own
            self._delete(claim for claim in self._claims() if claim.run == self._claim.run)
            if not self._folder.fs.async_impl:
                self._folder.fs.rmdir(self._folder.path)  # only if it is empty; Zarr would warn of it

    def _write_claim(self, tries: int = 5) -> Claim:
        claim = Claim.new(self._claim.run)
        try:
            self._folder.make_folder()
            (self._folder / claim.name).request("pipe_file", b"")
        except FileNotFoundError, FileExistsError:  # a run that ends takes the folder with it
            if tries == 1:
                raise
            return self._write_claim(tries - 1)
        return claim

    def _claims(self) -> set[Claim]:
        self._folder.refresh()
        names = filter(None, map(_CLAIM_NAME.fullmatch, self._folder.entries()))
        return {Claim(name[1], int(name[2]), name[3], name[4], int(name[5])) for name in names}

    def _delete(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            (self._folder / claim.name).unlink()
