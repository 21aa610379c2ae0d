"""Zarr, imported on first use. It would be a sixth of a small run, which may neither read nor write a store.

A module that needs its submodules is itself imported on first use, and begins with `import zarr`: two threads that
began with different submodules would meet in a cycle of imports.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("zarr"), name)


if TYPE_CHECKING:
    import zarr as zarr
else:
    zarr = _OnFirstUse()
