"""Temporary folders, and removing them in a way that can neither fail a run nor hide its error."""

import atexit
import gc
import os
import sys
import tempfile
import threading
import time
import traceback
import uuid
import weakref
from typing import Self

from disco_dist.errors import RunError, logger
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held

PAUSES = (0.0, 0.1, 0.4, 0.0)  # the seconds after each failed try


def discard(folder: Location, again_at_exit: bool = False) -> None:
    """Remove a folder, or else warn. `again_at_exit` is safe only for a name that no later run will use."""
    for seconds in PAUSES:
        try:
            check_held(folder)
            folder.refresh()  # it may seem absent here
            return remove(folder)
        except RunError:  # the store is another run's by now
            return
        except Exception:  # each store's client has its own errors
            _unmap()
        time.sleep(seconds)
    if again_at_exit and threading.main_thread().is_alive():  # otherwise the process is exiting already
        atexit.register(discard, folder)
    else:
        logger.warning("Could not remove %s, which is no longer needed; delete it once this run has ended.", folder)


def _unmap() -> None:
    """Free the mapped arrays that the frames of a rising error hold. NFS and Windows keep a file while it is mapped."""
    error = sys.exception()
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
    gc.collect()


class Scratch:
    """A temporary folder, which is created on first use and removed with its owner or its `with` block."""

    def __init__(self, root: Location, has_unique_name: bool = False) -> None:
        self.root, self._has_unique_name = root, has_unique_name
        self._cleanup: weakref.finalize[..., Scratch] | None = None

    @classmethod
    def inside(cls, folder: str | os.PathLike[str] | Location | None) -> Self:
        parent = Location.of(tempfile.gettempdir() if folder is None else folder)
        return cls(parent / f"disco-dist-{uuid.uuid4().hex}", has_unique_name=True)

    def fresh(self) -> Location:
        """A new name in the folder, which no worker remembers from an earlier run and no task of one writes to."""
        if self._cleanup is None or not self._cleanup.alive:
            self._cleanup = weakref.finalize(self, discard, self.root, self._has_unique_name)
            if self.root.is_local:  # it holds the user's points, and the temporary folder is open to all
                os.makedirs(self.root.path, mode=0o700, exist_ok=True)
        return self.root / uuid.uuid4().hex[:12]

    def remove(self) -> None:
        if self._cleanup is not None:
            self._cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.remove()
