"""Values that are made on first use, and the libraries whose imports would be most of a small run.

A module that needs Zarr's submodules is itself imported on first use, and begins with `import zarr`: two threads that
began with different submodules would meet in a cycle of imports.
"""

import threading
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from disco_dist.errors import DamagedError


class _OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import distributed as distributed
    import pandas
    import zarr as zarr
    from matplotlib import pyplot as pyplot
    from scipy import sparse as sparse

    pd = pandas
else:
    distributed, pd, zarr = map(_OnFirstUse, ["distributed", "pandas", "zarr"])
    pyplot, sparse = map(_OnFirstUse, ["matplotlib.pyplot", "scipy.sparse"])


class computed_once[Value](cached_property[Value]):
    """A `cached_property` that only one thread computes, where each that asks would."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        super().__init__(compute)
        self._turn = threading.RLock()  # not on the instance, which could then not be pickled

    def __get__(self, instance: Any, owner: type[Any] | None = None) -> Any:
        with self._turn:
            return super().__get__(instance, owner)


class Lazy[Value]:
    """A value that is read from a tree when it is first needed, after which it lets go of the tree."""

    def __init__(self, read: Callable[[], Value], if_gone: Callable[[], Value]) -> None:
        self._read, self._if_gone = read, if_gone

    @cached_property
    def _value(self) -> Value:
        try:
            value = self._read()
        except DamagedError:
            return self._if_gone()
        del self._read
        return value

    def __call__(self) -> Value:
        return self._value
