"""Zarr, imported on first use. It would be a sixth of a small run, which may neither read nor write a store.

A module that needs its submodules is itself imported on first use, and begins with `import zarr`: two threads that
began with different submodules would meet in a cycle of imports.
"""

import threading
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

Value = TypeVar("Value")


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("zarr"), name)


if TYPE_CHECKING:
    import zarr as zarr
else:
    zarr = _OnFirstUse()


class computed_once(cached_property[Value]):
    """A `cached_property` that only one thread computes. Since Python 3.12, each that asks would."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        super().__init__(compute)
        self._turn = threading.RLock()  # not on the instance, which could then not be pickled

    def __get__(self, instance: Any, owner: type[Any] | None = None) -> Any:
        with self._turn:
            return super().__get__(instance, owner)
