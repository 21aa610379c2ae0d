"""NumPy's .npy and .npz files, read by ranges of bytes and never unpickled."""

import io
import math
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import IO, Self

import numpy as np
from numpy.lib import format as npy_format

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import Bundle, Matrix, read_stacked
from disco_dist.inputs.messages import reading
from disco_dist.storage.location import Location

_LARGEST_HEADER = 2**22  # room for the most columns, as named fields


@dataclass(frozen=True)
class NpyMatrix(Matrix):
    location: Location
    is_fortran: bool
    data_offset: int

    @classmethod
    def from_header(cls, name: str, location: Location, file: IO[bytes]) -> Self:
        version = npy_format.read_magic(file)
        header = file.read(min(int.from_bytes(file.read(2 if version == (1, 0) else 4), "little"), _LARGEST_HEADER))
        if version == (3, 0):  # It is version 2 in UTF-8, and NumPy has no public reader for it.
            header = header.decode().encode("ascii", "backslashreplace")
        framed = io.BytesIO(len(header).to_bytes(4, "little") + header)
        shape, is_fortran, dtype = npy_format.read_array_header_2_0(framed, len(header))
        return cls(name, shape, dtype, location, is_fortran, file.tell())

    def checked(self, file_size: int) -> Self:
        if self.dtype.hasobject:
            raise InputError(
                f"{self.name} holds pickled Python objects, which are never loaded; "
                "save it with a numeric or text dtype."
            )
        expected = self.data_offset + math.prod(self.shape) * self.dtype.itemsize
        if file_size != expected:
            fault = "is truncated" if file_size < expected else "holds more than one array"
            raise InputError(f"{self.name} {fault}: it has {file_size:,} bytes where its header implies {expected:,}.")
        return self

    def read(self, start: int, stop: int) -> Array:
        # Not a memory map, whose pages would count against a worker's memory limit.
        with reading(self.name, "a .npy file"), self.location.fs.open(self.location.path, cache_type="none") as file:
            return self._rows(file, start, stop)

    def _rows(self, file: IO[bytes], start: int, stop: int) -> Array:
        def values(first: int, count: int) -> Array:
            file.seek(self.data_offset + first * self.dtype.itemsize)
            return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype, count)

        if not self.is_fortran:
            return values(start * self.width, (stop - start) * self.width).reshape(stop - start, *self.shape[1:])
        columns = [values(column * self.shape[0] + start, stop - start) for column in range(self.width)]
        return np.stack(columns, axis=1).reshape((stop - start, *self.shape[1:]), order="F")


@dataclass(frozen=True)
class NpzMatrix(NpyMatrix):
    """A member of a .npz file, which is read from start to end."""

    entry: str = ""

    def blocks(self) -> Iterator[Array]:
        entry, ranges = self.entry, self.block_ranges(0, self.shape[0])
        with opened_zip(self.location) as archive:
            if self.is_fortran:
                # Rows are scattered over the whole member, and a compressed stream cannot seek back cheaply.
                with tempfile.TemporaryDirectory() as folder, open(archive.extract(entry, folder), "rb") as file:
                    yield from (self._rows(file, *rows) for rows in ranges)
            else:
                with archive.open(entry) as member:
                    member.read(self.data_offset)  # Seeking past the header would turn off the CRC check.
                    yield from (self._rows(member, *rows) for rows in ranges)


@dataclass(frozen=True)
class NpyParts(Matrix):
    """The .npy files of a folder, end to end."""

    parts: Sequence[NpyMatrix]

    def read(self, start: int, stop: int) -> Array:
        return read_stacked(self, self.parts.__getitem__, [0, *accumulate(self.part_rows)], start, stop)


def open_npy(location: Location) -> NpyMatrix:
    with reading(repr(location), "a .npy file"), location.fs.open(location.path) as file:
        return NpyMatrix.from_header(repr(location), location, file).checked(location.fs.size(location.path))


def open_npy_parts(name: str, locations: Sequence[Location]) -> NpyParts:
    parts = list(map(open_npy, locations))
    # points_0.npy and labels_0.npy, or pca.npy and umap.npy, are no parts of one array.
    kinds = [(re.sub(r"[0-9]+", "", part.name), len(part.shape), part.shape[1:], part.dtype.kind) for part in parts]
    for part, kind in zip(parts, kinds, strict=True):
        if kind != kinds[0] or not part.shape:
            raise InputError(
                f"{part.name} and {parts[0].name} are no parts of one array, which would differ only in their rows "
                "and in the numbers in their names; name one file, or give the parts a folder of their own."
            )
    rows, dtype = [part.shape[0] for part in parts], np.result_type(*{part.dtype for part in parts})
    return NpyParts(name, (sum(rows), *parts[0].shape[1:]), dtype, parts, part_rows=rows)


def open_npz(location: Location, archive: zipfile.ZipFile) -> Bundle:
    members = {}
    for entry in archive.namelist():
        name = entry.removesuffix(".npy")
        with archive.open(entry) as file:
            member = NpzMatrix.from_header(f"{location!r}/{name}", location, file)
        members[name] = replace(member, entry=entry, is_seekable=False, is_portable=False)
    shapes = {name: member.shape for name, member in members.items()}
    return Bundle(repr(location), shapes, lambda name: members[name].checked(archive.getinfo(f"{name}.npy").file_size))


@contextmanager
def opened_zip(location: Location) -> Iterator[zipfile.ZipFile]:
    with reading(repr(location), "a zip or .npz file"), location.fs.open(location.path) as file:
        yield zipfile.ZipFile(file)
