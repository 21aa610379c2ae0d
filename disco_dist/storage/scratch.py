"""A temporary folder that is only created if something needs it, and is removed with its owner."""

import os
import tempfile
import uuid
import weakref
from itertools import count

from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location


class Scratch:
    def __init__(self, root: Location) -> None:
        self.root = root
        self._numbers = count()
        self._cleanup: weakref.finalize[..., Scratch] | None = None

    @classmethod
    def inside(cls, folder: "str | os.PathLike[str] | Location | None") -> "Scratch":
        return cls(Location.of(tempfile.gettempdir() if folder is None else folder) / f"disco-dist-{uuid.uuid4().hex}")

    def fresh(self) -> Location:
        if self._cleanup is None or not self._cleanup.alive:
            self._cleanup = weakref.finalize(self, remove, self.root)
            if self.root.is_local:  # it holds the user's points, and the temporary folder is open to all
                os.makedirs(self.root.path, mode=0o700, exist_ok=True)
        return self.root / str(next(self._numbers))

    def remove(self) -> None:
        if self._cleanup is not None:
            self._cleanup()
