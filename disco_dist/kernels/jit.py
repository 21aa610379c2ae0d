"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    # No kernel uses Numba's own threads: without OpenMP or TBB, two callers at once abort the process.
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk, releasing the GIL."""
    return _compiled(function)


def inlined(function: Function) -> Function:
    """A step of an inner loop, where a call would cost more than the step."""
    return _compiled(function, forceinline=True)


def summing(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets them use SIMD."""
    return _compiled(function, fastmath={"reassoc", "contract"})
