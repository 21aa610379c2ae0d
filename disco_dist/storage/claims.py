"""The name of a claim on a store, and what it tells about the process that made it."""

import os
import re
import socket
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import xxhash

_NAME = re.compile(r"([\w.-]*)_(\d+)_([0-9a-f]+)_([0-9a-f]+)_(\d+)")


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
