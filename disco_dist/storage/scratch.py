"""Temporary folders, and removing them in a way that can neither fail a run nor hide its error."""

import atexit
import gc
import logging
import os
import sys
import tempfile
import threading
import time
import traceback
import uuid
import weakref
from collections.abc import Callable
from typing import Self

from disco_dist.errors import RunError
from disco_dist.storage import nfs
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held

PAUSES = (0.0, 0.1, 0.4)

logger = logging.getLogger(__name__)


def discard(folder: Location) -> bool:
    """Whether the folder is gone, or another run's by now."""
    try:
        check_held(folder)
    except RunError:
        return True
    for seconds in PAUSES:
        if _removed(folder):
            return True
        _unmap()
        time.sleep(seconds)
    return _removed(folder)


def discard_or_warn(folder: Location) -> None:
    if not discard(folder):
        logger.warning("Could not remove %s, which is no longer needed; delete it once this run has ended.", folder)


def _removed(folder: Location) -> bool:
    try:
        nfs.refresh(folder)  # it may seem absent here
        remove(folder)
    except Exception:  # each store's client has its own errors
        return False
    return True


def _unmap() -> None:
    """NFS and Windows keep a file while it is mapped, and the frames of an error on its way up hold mapped arrays."""
    error = sys.exception()
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
    gc.collect()


class Scratch:
    """A temporary folder, which is created on first use and removed with its owner or its `with` block."""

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.remove()


def _discard_now_or_at_exit(folder: Location) -> None:
    """Only for a folder whose name no later run will use."""
    if not threading.main_thread().is_alive():  # the process is exiting already
        discard_or_warn(folder)
    elif not discard(folder):
        atexit.register(discard_or_warn, folder)
