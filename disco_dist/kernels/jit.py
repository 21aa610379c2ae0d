"""How kernels are compiled. Numba's private parts only ever add speed, so any version of it gives the same results."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn, cast

import numba
from numba.extending import is_jitted

_SOURCES = [f"{above}kernels/[!.]*.py" for above in ("", "*/", "search/*/")]
NEWEST_TESTED = (0, 68)
# The shortcuts could crash a version whose internals have changed. The cache cannot, since it takes failures as misses.
_TAKES_SHORTCUTS = tuple(map(int, numba.__version__.split(".")[:2])) <= NEWEST_TESTED


def _jitted(function: Callable[..., Any], options: dict[str, Any], **shortcuts: bool) -> Any:
    shortcuts = {"_nrt": True, "no_cfunc_wrapper": True, **shortcuts} if _TAKES_SHORTCUTS else {}
    # No kernel uses Numba's own threads: without OpenMP or TBB, two callers at once abort the process.
    return numba.njit(nogil=True, error_model="numpy", **options, **shortcuts)(function)


def _cached(compiled: Any) -> Any:
    if is_jitted(compiled):  # not under NUMBA_DISABLE_JIT
        with suppress(ImportError, AttributeError):
            from disco_dist.kernels.code_cache import CodeCache, digest_of

            digest = digest_of(Path(__file__).parents[1], *_SOURCES)
            compiled._cache = CodeCache(compiled.py_func, digest, needs_compiler=not _TAKES_SHORTCUTS)
    return compiled


def caching(package: str) -> AbstractContextManager[None]:
    """A context in which another package's kernels are cached as ours are."""
    with suppress(ImportError, AttributeError):
        from disco_dist.kernels.code_cache import caching_package

        return caching_package(package)
    return nullcontext()


def can_cache() -> bool:
    return kernel(can_cache).stats.cache_path is not None  # type: ignore[attr-defined]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cached on disk, releasing the GIL."""
    return cast(Function, _cached(_jitted(function, {})))


def borrowing[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that makes and returns no array, and so need not count references, for which threads would contend."""
    return cast(Function, _cached(_jitted(function, {}, _nrt=False)))


def summing[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets them use SIMD."""
    return cast(Function, _cached(_jitted(function, {"fastmath": {"reassoc", "contract"}})))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A step of an inner loop, where a call would cost more than the step. It is `borrowing` too."""
    compiled = _jitted(function, {"forceinline": True}, _nrt=False, no_cpython_wrapper=True)
    if _TAKES_SHORTCUTS and is_jitted(compiled):
        compiled = _Inner(function, targetoptions=compiled.targetoptions)
    return cast(Function, compiled)


if _TAKES_SHORTCUTS:
    from numba.core.registry import CPUDispatcher

    class _Inner(CPUDispatcher):  # type: ignore[misc]
        """An inlined step has no wrapper for Python, since that takes longer to compile than a small function does."""

        def __call__(self, *_arguments: Any) -> NoReturn:
            raise TypeError(f"{self.py_func.__name__} can be called only from a kernel.")

        def get_call_template(self, arguments: Any, keywords: Any) -> Any:
            # Or it would be compiled again for each constant that it is called with.
            return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)
