"""NumPy's .npy and .npz files, read by ranges of bytes and never unpickled."""

import io
import math
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.matrices.bundle import Bundle
from disco_dist.inputs.matrices.matrix import blocks_by_range, read_stacked, rows_per_block
from disco_dist.inputs.messages import reading
from disco_dist.inputs.types import RowOrder
from disco_dist.storage.location import Location

_LARGEST_HEADER = 2**22  # room for the most columns, as named fields


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    data_offset: int

    @classmethod
    def read(cls, file: IO[bytes]) -> "_Header":
        version = npy_format.read_magic(file)
        if version == (1, 0):
            return cls(*npy_format.read_array_header_1_0(file, _LARGEST_HEADER), data_offset=file.tell())
        header = file.read(min(int.from_bytes(file.read(4), "little"), _LARGEST_HEADER))
        if version == (3, 0):  # It is version 2 in UTF-8, and NumPy has no public reader for it.
            header = header.decode().encode("ascii", "backslashreplace")
        framed = io.BytesIO(len(header).to_bytes(4, "little") + header)
        return cls(*npy_format.read_array_header_2_0(framed, len(header)), data_offset=file.tell())

    def check(self, name: str, file_size: int) -> None:
        if self.dtype.hasobject:
            raise InputError(
                f"{name} holds pickled Python objects, which are never loaded; save it with a numeric or text dtype."
            )
        expected = self.data_offset + math.prod(self.shape) * self.dtype.itemsize
        if file_size != expected:
            fault = "is truncated" if file_size < expected else "holds more than one array"
            raise InputError(f"{name} {fault}: it has {file_size:,} bytes where its header implies {expected:,}.")

    def rows(self, file: IO[bytes], start: int, stop: int) -> Array:
        width = math.prod(self.shape[1:])
        if not self.is_fortran:
            return self._values(file, start * width, (stop - start) * width).reshape(stop - start, *self.shape[1:])
        columns = [self._values(file, column * self.shape[0] + start, stop - start) for column in range(width)]
        return np.stack(columns, axis=1).reshape((stop - start, *self.shape[1:]), order="F")

    def _values(self, file: IO[bytes], first: int, count: int) -> Array:
        file.seek(self.data_offset + first * self.dtype.itemsize)
        return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype, count)


class _Stored:
    def __init__(self, location: Location, header: _Header) -> None:
        self._location = location
        self._header = header

    @property
    def shape(self) -> tuple[int, ...]:
        return self._header.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._header.dtype


class NpyMatrix(_Stored):
    is_portable = True
    chunk_rows = 1

    @property
    def name(self) -> str:
        return repr(self._location)

    def read(self, start: int, stop: int) -> Array:
        # Not a memory map, whose pages would count against a worker's memory limit.
        location = self._location
        with reading(self.name, "a .npy file"), location.fs.open(location.path, cache_type="none") as file:
            return self._header.rows(file, start, stop)

    def blocks(self) -> Iterator[Array]:
        return blocks_by_range(self)


class NpzMatrix(_Stored):
    def __init__(self, location: Location, header: _Header, member: str) -> None:
        super().__init__(location, header)
        self._member = f"{member}.npy"
        self.name = f"{location!r}/{member}"

    def blocks(self) -> Iterator[Array]:
        with _archive(self._location) as archive:
            if self._header.is_fortran:
                # Rows are scattered over the whole member, and a compressed stream cannot seek back cheaply.
                with tempfile.TemporaryDirectory() as folder, open(archive.extract(self._member, folder), "rb") as file:
                    yield from self._blocks_of(file)
            else:
                with archive.open(self._member) as member:
                    member.read(self._header.data_offset)  # Seeking past the header would turn off the CRC check.
                    yield from self._blocks_of(member)

    def _blocks_of(self, file: IO[bytes]) -> Iterator[Array]:
        step = rows_per_block(self.shape)
        for start in range(0, self.shape[0], step):
            yield self._header.rows(file, start, min(start + step, self.shape[0]))


@dataclass(frozen=True)
class NpyShards:
    """The .npy files of a folder, end to end."""

    name: str
    parts: Sequence[NpyMatrix]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    row_order: RowOrder | None = None
    is_portable = True
    chunk_rows = 1

    @property
    def part_rows(self) -> list[int]:
        return [part.shape[0] for part in self.parts]

    def read(self, start: int, stop: int) -> Array:
        pieces = read_stacked(self.parts.__getitem__, [0, *accumulate(self.part_rows)], start, stop)
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *pieces])

    def blocks(self) -> Iterator[Array]:
        return blocks_by_range(self)


def open_shards(name: str, locations: Sequence[Location]) -> NpyShards:
    parts = list(map(open_npy, locations))
    # points_0.npy and labels_0.npy, or pca.npy and umap.npy, are no parts of one array.
    kinds = [(re.sub(r"[0-9]+", "", part.name), len(part.shape), part.shape[1:], part.dtype.kind) for part in parts]
    for part, kind in zip(parts, kinds, strict=True):
        if kind != kinds[0] or not part.shape:
            raise InputError(
                f"{part.name} and {parts[0].name} are no parts of one array, which would differ only in their rows "
                "and in the numbers in their names; name one file, or give the parts a folder of their own."
            )
    shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
    return NpyShards(name, parts, shape, np.result_type(*{part.dtype for part in parts}))


def open_npy(location: Location) -> NpyMatrix:
    with reading(repr(location), "a .npy file"), location.fs.open(location.path) as file:
        header = _Header.read(file)
        header.check(repr(location), location.fs.size(location.path))
    return NpyMatrix(location, header)


def open_npz(location: Location) -> Bundle:
    headers, sizes = {}, {}
    with _archive(location) as archive:
        for entry in archive.infolist():
            member = entry.filename.removesuffix(".npy")
            with archive.open(entry) as file:
                headers[member], sizes[member] = _Header.read(file), entry.file_size

    def open_member(member: str) -> NpzMatrix:
        matrix = NpzMatrix(location, headers[member], member)
        headers[member].check(matrix.name, sizes[member])
        return matrix

    return Bundle(repr(location), {member: header.shape for member, header in headers.items()}, open_member)


@contextmanager
def _archive(location: Location) -> Iterator[zipfile.ZipFile]:
    with (
        reading(repr(location), "a .npz file"),
        location.fs.open(location.path) as file,
        zipfile.ZipFile(file) as archive,
    ):
        yield archive
