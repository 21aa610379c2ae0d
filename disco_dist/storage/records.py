"""Named bundles of arrays, through which the stages meet. A record is either whole or absent."""

import io
import os
import uuid
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import xxhash
import zarr

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError
from disco_dist.kernels import threads
from disco_dist.storage.groups import METADATA, entries, read_attributes, remove, write_attributes
from disco_dist.storage.location import Location

WORK = "work"  # checkpoints, which end with the build
CHUNK_BYTES = 8 << 20


class Records(Protocol):
    def write(self, name: str, arrays: Mapping[str, Array]) -> None: ...

    def read(self, name: str, *fields: str) -> tuple[Array, ...]: ...

    def finished(self, folder: str) -> set[str]:
        """The names, within the folder, of its whole records."""

    def remove(self, folder: str) -> None: ...


@dataclass(frozen=True)
class MemoryRecords:
    """For a run on threads that keeps nothing and fits in memory."""

    held: dict[str, Mapping[str, Array]] = field(default_factory=dict)

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        self.held[name] = dict(arrays)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return tuple(self.held[name][field] for field in fields)

    def finished(self, folder: str) -> set[str]:
        return {name.removeprefix(f"{folder}/") for name in list(self.held) if name.startswith(f"{folder}/")}

    def remove(self, folder: str) -> None:
        for name in self.finished(folder):
            del self.held[f"{folder}/{name}"]


@dataclass(frozen=True)
class StoredRecords:
    """A lasting record is a Zarr group, whose checksums are written last. A checkpoint is one .npz file."""

    root: Location

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        threads.stop_if_asked()
        if name.startswith(WORK):
            _write_checkpoint(self.root / f"{name}.npz", arrays)
        else:
            _write_group(self.root / name, arrays)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        try:
            if name.startswith(WORK):
                location = self.root / f"{name}.npz"
                with location.fs.open(location.path) as file, np.load(file) as bundle:
                    return tuple(bundle[field] for field in fields)
            return _read_group(self.root / name, fields)
        except (FileNotFoundError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise DamagedError(f"{self.root} is damaged: {name} is missing or corrupt.") from error

    def finished(self, folder: str) -> set[str]:
        location = self.root / folder
        if folder.startswith(WORK):
            return {name.removesuffix(".npz") for name in entries(location) if name.endswith(".npz")}
        return {name for name in entries(location) - {METADATA} if (location / name / METADATA).exists()}

    def remove(self, folder: str) -> None:
        remove(self.root / folder)


def _write_checkpoint(location: Location, arrays: Mapping[str, Any]) -> None:
    if not location.is_local:  # an object appears whole or not at all
        np.savez(buffer := io.BytesIO(), **arrays)
        location.fs.pipe_file(location.path, buffer.getvalue())
        return
    partial = f"{location.path}.{uuid.uuid4().hex}"
    try:
        with location.fs.open(partial, "wb") as file:
            np.savez(file, **arrays)
        os.replace(partial, location.path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)


def _checksum(array: Array) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _write_group(location: Location, arrays: Mapping[str, Array]) -> None:
    remove(location / METADATA)  # a task that runs again must not leave its half-rewritten record marked whole
    for name, array in arrays.items():
        rows = max(1, min(len(array), CHUNK_BYTES // max(1, array[:1].nbytes)))
        zarr.create_array(
            (location / name).zarr_store(),
            shape=array.shape,
            dtype=array.dtype,
            chunks=(max(1, -(-len(array) // max(1, -(-len(array) // rows)))), *array.shape[1:]),
            compressors=None,
            overwrite=True,
            config={"write_empty_chunks": True},
        )[...] = array
    write_attributes(location, {"checksums": {name: _checksum(array) for name, array in arrays.items()}})


def _read_group(location: Location, fields: tuple[str, ...]) -> tuple[Array, ...]:
    checksums = (read_attributes(location) or {})["checksums"]
    arrays = []
    for name in fields:
        array = np.asarray(zarr.open_array((location / name).zarr_store(read_only=True), mode="r", zarr_format=3)[...])
        # Zarr reads a lost chunk as zeros, and raw chunks carry no checksum of their own.
        if _checksum(array) != checksums[name]:
            raise ValueError(f"{name} fails its checksum")
        arrays.append(array)
    return tuple(arrays)
