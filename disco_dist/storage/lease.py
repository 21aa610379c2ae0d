"""The right to write to a place, which lapses unless it is renewed.

A run writes a claim of its own into a folder and then lists the folder. It holds the lease if no other claim is there.
It renews by writing a new claim, seeing that its last one is still there, and deleting that. So of two runs that race,
at least one sees the other. This asks nothing of the storage but true listings: no flock, no conditional write, and no
clocks that agree.
"""

import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil
import xxhash

from disco_dist.errors import RunError, StoreError
from disco_dist.storage import nfs
from disco_dist.storage.location import Location

_NAME = re.compile(r"([\w.-]*)_(\d+)_([0-9a-f]+)_([0-9a-f]+)_(\d+)")

HEARTBEAT_SECONDS = 5.0
LEASE_SECONDS = 60.0
TRUSTED_SHARE = 0.75  # of the lease; the rest is for a write that has begun to arrive

logger = logging.getLogger(__name__)


class Claim(NamedTuple):
    """All of it is in the name of an empty file, so one listing shows every claim, and none can be half written."""

    host: str
    pid: int
    process_table: str
    run: str
    made_ns: int

    @classmethod
    def new(cls, run: str) -> "Claim":
        return cls(re.sub(r"[^\w.-]", "-", socket.gethostname()), os.getpid(), _process_table(), run, time.time_ns())

    @classmethod
    def named(cls, name: str) -> "Claim | None":
        parts = _NAME.fullmatch(name)
        return cls(parts[1], int(parts[2]), parts[3], parts[4], int(parts[5])) if parts else None

    @property
    def name(self) -> str:
        return "_".join(map(str, self))

    @property
    def age(self) -> float:
        """In seconds. It means something only on the machine that made the claim."""
        return abs(time.time_ns() - self.made_ns) / 1e9

    @property
    def is_from_here(self) -> bool:
        return self.process_table == _process_table()

    @property
    def process_lives(self) -> bool:
        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return not isinstance(error, psutil.NoSuchProcess)


def _process_table() -> str:
    """Equal only where process ids mean the same: containers may share a host name and yet not see each other."""
    try:
        table = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        table = socket.gethostname()
    # Under `hidepid`, another user's process would look dead.
    return xxhash.xxh3_64_hexdigest(f"{table} {os.getuid() if os.name == 'posix' else ''}".encode())


class Lease:
    def __init__(self, place: Location, folder: Location) -> None:
        self.place, self._folder = place, folder
        self._claim = Claim.new(uuid.uuid4().hex)
        self._renewing = threading.RLock()
        self.lost = False

    def acquire(self, wait: bool) -> None:
        """Raises StoreError once another run shows that it is alive, unless we are to `wait` for it."""
        first_seen: dict[Claim, float] = {}
        start = time.monotonic()
        for look in count():
            asked, claims, answered = time.monotonic(), self._claims(), time.monotonic()
            renewed = claims - first_seen.keys() if look else set()
            standing = [claim for claim in claims if _stands(claim, asked - first_seen.setdefault(claim, answered))]
            if not standing and self._take(claims):
                return
            for claim in standing:
                if not wait and (claim.is_from_here or claim in renewed):
                    raise StoreError(
                        f"{self.place} is in use by another run (process {claim.pid} on {claim.host}); "
                        "wait for it to end, or use another store."
                    )
            if standing and not look and not wait:
                message = "%s is claimed from %s; waiting up to %.0f s to see whether that run is alive"
                logger.info(message, self.place, standing[0].host, LEASE_SECONDS)
            # At random, so that two runs that gave way to each other do not meet again.
            time.sleep(random.uniform(0.01, min(1.0, 0.1 + answered - start)))

    def _take(self, lapsed: set[Claim]) -> bool:
        self._claim = self._stake()
        self._delete(lapsed)
        claims = self._claims()
        if claims == {self._claim}:
            return True
        self._delete([self._claim])
        if not claims:
            raise StoreError(f"{self.place} cannot be locked: a file that was written there is not listed.")
        return False

    def renew(self) -> None:
        with self._renewing:
            if self.lost:
                return
            try:
                new, claims = self._stake(), self._claims()
                if self._claim not in claims:
                    self.lost = True
                    return
                self._claim = new
                self._delete(claim for claim in claims - {new} if claim.run == new.run)
            except Exception as error:  # Each store's client has its own errors, and none may end the heartbeat.
                logger.warning("Could not renew the lease on %s (%s)", self.place, type(error).__name__)

    def confirm(self) -> None:
        """Raises RunError unless the lease is ours. A process that was suspended has to ask the store first."""
        if self._is_doubtful() and self._renewing.acquire(timeout=HEARTBEAT_SECONDS):
            try:
                self.renew()
            finally:
                self._renewing.release()
        if self._is_doubtful():
            self.lost = True
        if self.lost:
            raise RunError(
                f"Lost the lease on {self.place}: it could not be renewed in time, or another run took it. "
                "Run the same command again to continue."
            )

    def _is_doubtful(self) -> bool:
        return not self.lost and self._claim.age > TRUSTED_SHARE * LEASE_SECONDS

    def release(self) -> None:
        with suppress(Exception):  # A claim left behind lapses, and this error must not hide the run's own.
            self._delete(claim for claim in self._claims() if claim.run == self._claim.run)
            self._folder.fs.rmdir(self._folder.path)  # only if it is empty; Zarr would warn of it

    def _stake(self, tries: int = 5) -> Claim:
        claim = Claim.new(self._claim.run)
        try:
            if self._folder.is_local:
                nfs.make_folder(self._folder.path)
            self._folder.fs.pipe_file((self._folder / claim.name).path, b"")
        except (FileNotFoundError, FileExistsError):  # a run that ends takes the folder with it
            if tries == 1:
                raise
            return self._stake(tries - 1)
        return claim

    def _claims(self) -> set[Claim]:
        nfs.refresh(self._folder)
        return {claim for name in self._folder.entries() if (claim := Claim.named(name))}

    def _delete(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            with suppress(FileNotFoundError):
                self._folder.fs.rm_file((self._folder / claim.name).path)


def _stands(claim: Claim, seconds_watched: float) -> bool:
    if claim.is_from_here:
        return claim.process_lives and claim.age < LEASE_SECONDS
    return seconds_watched < LEASE_SECONDS
