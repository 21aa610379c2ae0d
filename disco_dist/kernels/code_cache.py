"""Compiled kernels on disk, in place of Numba's own cache.

Numba's trusts a shared index that two processes may garble, fails on a damaged file, watches only a kernel's own
source, and passes over a folder that it cannot write to. Here an entry is one file that holds its own key and
checksum, and any failure is a miss.
"""

import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numba
import xxhash
from numba.core import caching
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

SUFFIX = ".kernel"
CHECKSUM_BYTES = 16


class CodeCache(caching.NullCache):  # type: ignore[misc]
    """The entries of one function. They hold for as long as the digest of its sources stays the same."""

    def __init__(self, function: Callable[..., Any], digest: str, needs_compiler: bool) -> None:
        self._py_func, self._digest, self._needs_compiler = function, digest, needs_compiler

    @property
    def _folders(self) -> list[Path]:
        """The places where Numba keeps caches: NUMBA_CACHE_DIR, or else beside the source or in the user's folder."""
        places = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        places = [caching.UserProvidedCacheLocator] if numba.config.CACHE_DIR else places
        return [Path(place(self._py_func, self._py_func.__code__.co_filename).get_cache_path()) for place in places]

    @property
    def cache_path(self) -> Path | None:
        """The first folder that can be written to."""
        with suppress(Exception):
            for folder in self._folders:
                with suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
                    TemporaryFile(dir=folder).close()
                    return folder
        return None

    def _key_and_name(self, signature: Any, codegen: Any) -> tuple[Any, str]:
        function = self._py_func
        key = (
            sys.implementation.cache_tag,
            numba.__version__,
            caching.FunctionCache._index_key(self, signature, codegen),
        )
        # Without addresses, or a kernel that takes a function would leave another file in each process.
        place = re.sub(r" at 0x\w+", "", repr((function.__module__, function.__code__.co_firstlineno, key)))
        return key, f"{function.__name__}-{self._digest}-{xxhash.xxh3_64_hexdigest(place.encode())}{SUFFIX}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Refreshing imports Numba's whole compiler and SciPy's BLAS. Our own kernels need only the runtime.
        context.refresh() if self._needs_compiler else rtsys.initialize(context)
        with suppress(Exception):
            key, name = self._key_and_name(signature, context.codegen())
            for folder in self._folders:
                with suppress(OSError):
                    entry = (folder / name).read_bytes()
                    if xxhash.xxh3_128_digest(body := entry[CHECKSUM_BYTES:]) == entry[:CHECKSUM_BYTES]:
                        stored_key, code = pickle.loads(body)
                        if stored_key == key:
                            return CompileResult._rebuild(context, *code)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            # Such code holds addresses of this process.
            if compiled.lifted or compiled.library.has_dynamic_globals or (folder := self.cache_path) is None:
                return
            key, name = self._key_and_name(signature, compiled.codegen)
            body = dumps((key, compiled._reduce()))
            _remove_stale_files(folder, self._digest)
            draft = folder / f"{uuid.uuid4().hex}-{name}"
            try:
                draft.write_bytes(xxhash.xxh3_128_digest(body) + body)
                os.replace(draft, folder / name)
            finally:
                draft.unlink(missing_ok=True)


@contextmanager
def caching_package(package: str) -> Iterator[None]:
    """The kernels that another package defines within the block get this cache too."""

    def choose(function: Callable[..., Any]) -> Any:
        if str(function.__module__).partition(".")[0] != package:
            return caching.FunctionCache(function)
        return CodeCache(
            function, digest_of(Path(function.__code__.co_filename).parent, "[!.]*.py"), needs_compiler=True
        )

    with ExitStack() as stack:
        for module in ("numba.core.dispatcher", "numba.np.ufunc.ufuncbuilder"):
            with suppress(ImportError, AttributeError):
                user: Any = import_module(module)
                stack.callback(setattr, user, "FunctionCache", user.FunctionCache)
                user.FunctionCache = choose
        yield


@cache
def digest_of(root: Path, *patterns: str) -> str:
    """A hash of all the sources that match, since Numba compiles into a kernel whatever it calls."""
    files = sorted(file for pattern in patterns for file in root.glob(pattern))
    return xxhash.xxh3_64_hexdigest(b"\0".join(file.read_bytes() for file in files if file.is_file()))


@cache
def _remove_stale_files(folder: Path, digest: str) -> None:
    """Remove the entries of other versions of the sources. Each folder of them has its own cache folder."""
    for file in folder.glob(f"*{SUFFIX}"):
        if digest not in file.name:
            with suppress(OSError):  # another process was faster, or the file is another user's
                file.unlink()
