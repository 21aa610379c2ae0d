"""A temporary folder that is only created if something needs it, and is removed with its owner."""

import atexit
import os
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable

from disco_dist.storage.cleanup import discard, discard_or_warn
from disco_dist.storage.location import Location


class Scratch:
    def __init__(self, root: Location, remove: Callable[[Location], None] = discard_or_warn) -> None:
        self.root, self._remove = root, remove
        self._cleanup: weakref.finalize[..., Scratch] | None = None

    @classmethod
    def inside(cls, folder: "str | os.PathLike[str] | Location | None") -> "Scratch":
        parent = Location.of(tempfile.gettempdir() if folder is None else folder)
        return cls(parent / f"disco-dist-{uuid.uuid4().hex}", _discard_now_or_at_exit)

    def fresh(self) -> Location:
        if self._cleanup is None or not self._cleanup.alive:
            self._cleanup = weakref.finalize(self, self._remove, self.root)
            if self.root.is_local:  # it holds the user's points, and the temporary folder is open to all
                os.makedirs(self.root.path, mode=0o700, exist_ok=True)
        # A name that no worker remembers from an earlier run, and that no straggler of one writes to.
        return self.root / uuid.uuid4().hex[:12]

    def remove(self) -> None:
        if self._cleanup is not None:
            self._cleanup()


def _discard_now_or_at_exit(folder: Location) -> None:
    """Only for a folder whose name no later run will use."""
    if not threading.main_thread().is_alive():  # the process is exiting already
        discard_or_warn(folder)
    elif not discard(folder):
        atexit.register(discard_or_warn, folder)
