"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _compiled(function: Function, **options: Any) -> Function:
    # No kernel uses Numba's own threads: without OpenMP or TBB, two callers at once abort the process.
    compiled = numba.njit(**({"_nrt": True} | _OPTIONS | options))(function)
    if is_jitted(compiled):  # not under NUMBA_DISABLE_JIT
        # Numba watches only a kernel's own file, but compiles in what it calls from others. It names the cache's
        # files after the function, so with this name a change to any of them leads to other files.
        name = function.__qualname__
        function.__qualname__ = f"{name}-{_sources_digest()}"
        with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
            compiled._cache = _Cache(function)
            _remove_stale_files(compiled.stats.cache_path)
        function.__qualname__ = name
    return cast(Function, compiled)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import its whole compiler and SciPy's BLAS. Compiled code needs only the runtime."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Inner(CPUDispatcher):  # type: ignore[misc]
    """Has no wrapper for Python, since that takes longer to compile than a small function does."""

    def __call__(self, *_arguments: Any) -> NoReturn:
        raise TypeError(f"{self.py_func.__name__} can be called only from a kernel.")

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Or it would be compiled again for each constant that it is called with.
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


@cache
def _sources_digest() -> str:
    sources = sorted(file for file in Path(__file__).parent.rglob("*.py") if file.is_file())
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sources)).hexdigest()[:12]


@cache
def _remove_stale_files(folder: str) -> None:
    """Numba gives each folder of sources a cache folder of its own, so all that is there is ours."""
    for file in Path(folder).glob("*.nb[ic]"):
        if _sources_digest() not in file.name:
            with suppress(OSError):  # another process was faster, or the file is another user's
                file.unlink()


def can_cache() -> bool:
    return kernel(can_cache).stats.cache_path is not None  # type: ignore[attr-defined]


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk, releasing the GIL."""
    return _compiled(function)


def inlined(function: Function) -> Function:
    """A step of an inner loop, where a call would cost more than the step. It is `borrowing` too."""
    compiled = numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)
    if is_jitted(compiled):
        compiled = _Inner(function, targetoptions=compiled.targetoptions)
    return cast(Function, compiled)


def borrowing(function: Function) -> Function:
    """A kernel that makes and returns no array, and so need not count references, for which threads would contend."""
    return _compiled(function, _nrt=False)


def summing(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets them use SIMD."""
    return _compiled(function, fastmath={"reassoc", "contract"})
