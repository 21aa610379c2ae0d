"""Arrays kept as plain bytes in a file, with a checksum."""

import ctypes
import math
import mmap
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash
from cachetools import LRUCache, cached

from disco_dist.arrays import Array
from disco_dist.kernels.threads import slices
from disco_dist.storage.location import Location

MAP_FIXED = 0x10  # on Linux, macOS and the BSDs
SMALLEST_PAGE, MOST_PAGES = 8192, 64
RANGE_BYTES, RANGES_AT_ONCE = 1 << 24, 8


class Spec(NamedTuple):
    """An array's type, shape and checksum, and where its bytes begin in a file."""

    dtype: str
    shape: list[int]
    checksum: str
    offset: int = 0
    pages: Sequence[str] = ()  # their checksums, if parts of it are to be read alone

    @property
    def stop(self) -> int:
        return self.offset + math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def rows(self, start: int, stop: int) -> Spec:
        """Some of the rows, without a checksum."""
        return Spec(self.dtype, [stop - start, *self.shape[1:]], "", self._replace(shape=[start, *self.shape[1:]]).stop)


def as_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def checksum(*parts: memoryview) -> str:
    digest = xxhash.xxh3_64()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def page_starts(n_rows: int) -> Array:
    """The first row of each page, and then their number."""
    return np.append(np.arange(0, n_rows, max(SMALLEST_PAGE, -(-n_rows // MOST_PAGES))), n_rows)


def describe(array: Array, offset: int = 0, has_pages: bool = False) -> dict[str, Any]:
    """The arguments of an array's Spec, as JSON."""
    spec = {
        "dtype": array.dtype.str,
        "shape": list(array.shape),
        "checksum": checksum(as_bytes(array)),
        "offset": offset,
    }
    pages = np.split(array, page_starts(len(array))[1:-1]) if has_pages else ()
    return spec | ({"pages": [checksum(as_bytes(page)) for page in pages]} if has_pages else {})


def read(file: Location, spec: Spec, head: Array | None = None) -> Array:
    """Load an array, unless it is in `head`, the file's first bytes. Raises ValueError if it is not as written."""
    array = np.empty(spec.shape, spec.dtype)
    if array.size and head is not None and spec.stop <= len(head):
        as_bytes(array)[:] = head[spec.offset : spec.stop].data
    elif array.size and file.is_local:
        with open(file.path, "rb") as opened:
            opened.seek(spec.offset)
            if opened.readinto(as_bytes(array)) < array.nbytes:
                raise ValueError("truncated")
    elif array.size:

        def fetch(some: slice) -> None:
            as_bytes(array)[some] = file.read_bytes(some.stop - some.start, spec.offset + some.start)

        list(file.each(fetch, slices(array.nbytes, RANGE_BYTES), RANGES_AT_ONCE))
    if spec.checksum:
        verify(array, spec.checksum)
    return array


def mapped(file: Location, spec: Spec) -> Array:
    """Like `read`, for a local file, but only the pages that are used get loaded. Each process checks a file once.

    A task often needs just the rim of a neighbouring block.
    """
    if 0 in spec.shape:
        return np.empty(spec.shape, spec.dtype)
    with open(file.path, "rb") as opened:
        status = os.fstat(opened.fileno())
        pages = _map(opened.fileno(), status.st_size)
    array = np.ndarray(spec.shape, spec.dtype, pages, spec.offset)
    _verify_once(array, spec, (file.path, status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
    return array


@cached(LRUCache(50_000), lambda _array, spec, version: (version, spec.offset, spec.checksum), threading.Lock())
def _verify_once(array: Array, spec: Spec, _file_version: tuple[Any, ...]) -> None:
    verify(array, spec.checksum)


def _map(descriptor: int, size: int) -> mmap.mmap:
    """Map a file copy-on-write, since Numba would compile every kernel again for read-only arrays."""
    if sys.platform == "win32":
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)
    if not size:
        raise ValueError("truncated")
    # Python's own map of a file keeps it open, and macOS allows only 256. So the file is laid over a map of nothing.
    pages, access = mmap.mmap(-1, size, mmap.MAP_PRIVATE), mmap.PROT_READ | mmap.PROT_WRITE
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    if _system_map()(start, size, access, mmap.MAP_PRIVATE | MAP_FIXED, descriptor, 0) != start:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pages


@cache
def _system_map() -> Any:
    address, number = ctypes.c_void_p, ctypes.c_int
    form = ctypes.CFUNCTYPE(address, address, ctypes.c_size_t, number, number, number, ctypes.c_long, use_errno=True)
    return form(("mmap", ctypes.CDLL(None)))


def verify(array: Array, expected: str) -> None:
    if checksum(as_bytes(array)) != expected:
        raise ValueError("wrong checksum")
