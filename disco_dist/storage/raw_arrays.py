"""Arrays kept as plain bytes in a file, with a checksum."""

import ctypes
import math
import mmap
import os
import sys
import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash
from cachetools import LRUCache, cached

from disco_dist.arrays import Array
from disco_dist.storage.location import Location

MAP_FIXED = 0x10  # on Linux, macOS and the BSDs


class Spec(NamedTuple):
    """An array's type, shape and checksum, and where its bytes begin in a file."""

    dtype: str
    shape: list[int]
    checksum: str
    offset: int = 0

    def rows(self, first: int, count: int, checksum: int = 0) -> "Spec":
        if first + count > self.shape[0]:
            raise ValueError("past the end")
        offset = self.offset + first * math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize
        return Spec(self.dtype, [count, *self.shape[1:]], f"{checksum:016x}", offset)


def as_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def describe(array: Array, offset: int = 0) -> Spec:
    return Spec(array.dtype.str, list(array.shape), xxhash.xxh3_64_hexdigest(as_bytes(array)), offset)


def index_parts(array: Array, sizes: Array) -> Array:
    """For each consecutive part of these sizes, the arguments of `Spec.rows`."""
    index = np.full((len(sizes), 3), xxhash.xxh3_64_intdigest(b""), np.uint64)
    index[:, 0], index[:, 1] = np.cumsum(sizes) - sizes, sizes
    for part in np.flatnonzero(sizes).tolist():
        first, count, _ = index[part].tolist()
        index[part, 2] = xxhash.xxh3_64_intdigest(as_bytes(array[first : first + count]))
    return index


def read(file: Location, spec: Spec, verify: bool = True) -> Array:
    """Load an array. Raises ValueError if the bytes are not those that were written."""
    array = np.empty(spec.shape, spec.dtype)
    if array.size and file.is_local:
        with open(file.path, "rb") as opened:
            opened.seek(spec.offset)
            if opened.readinto(as_bytes(array)) < array.nbytes:
                raise ValueError("truncated")
    elif array.size:
        as_bytes(array)[:] = file.fs.cat_file(file.path, start=spec.offset, end=spec.offset + array.nbytes)
    if verify:
        _verify(array, spec)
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
    _verify(array, spec)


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


def _verify(array: Array, spec: Spec) -> None:
    if xxhash.xxh3_64_hexdigest(as_bytes(array)) != spec.checksum:
        raise ValueError("wrong checksum")
