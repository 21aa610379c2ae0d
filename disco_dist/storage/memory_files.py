"""The `memory://` file system, for several threads. fsspec's own lists its files while another thread adds one."""

from functools import partialmethod
from threading import RLock
from typing import Any

from fsspec.implementations.memory import MemoryFileSystem


class LockedMemoryFileSystem(MemoryFileSystem):  # type: ignore[misc]
    _lock = RLock()

    def _in_turn(self, method: str, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return getattr(super(), method)(*arguments, **options)

    _open, cat_file = partialmethod(_in_turn, "_open"), partialmethod(_in_turn, "cat_file")
    _rm, cp_file = partialmethod(_in_turn, "_rm"), partialmethod(_in_turn, "cp_file")
