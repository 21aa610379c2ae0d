"""Zarr arrays and groups of either format: in a folder, in a zip file, or already open."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.zip import ZipFileSystem

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.formats.packing import Packing
from disco_dist.inputs.matrices.bundle import Bundle
from disco_dist.inputs.matrices.matrix import Matrix, blocks_by_range
from disco_dist.inputs.messages import reading
from disco_dist.inputs.tables.table import FileOptions
from disco_dist.lazy import zarr
from disco_dist.storage.location import Location

METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class ZarrAddress:
    """Where an array or a group is, in a form that any process can open."""

    location: Location
    path: str = ""
    is_zipped: bool = False

    def __truediv__(self, name: str) -> "ZarrAddress":
        return ZarrAddress(self.location, f"{self.path}/{name}".strip("/"), self.is_zipped)

    def __str__(self) -> str:
        return f"{self.location!r}/{self.path}".rstrip("/")

    def open(self) -> "zarr.Array[Any] | zarr.Group":
        with reading(str(self), "Zarr"):
            return zarr.open(self._store(), mode="r")

    def _store(self) -> Any:
        if not self.is_zipped:
            return (self.location / self.path if self.path else self.location).zarr_store(read_only=True)
        # Zarr's own ZipStore opens local files only.
        archive = ZipFileSystem(self.location.fs.open(self.location.path), skip_instance_cache=True)
        wrapped = AsyncFileSystemWrapper(archive, asynchronous=True, skip_instance_cache=True)
        absent = (FileNotFoundError, KeyError)  # fsspec before 2026.9 raises the latter
        return zarr.storage.FsspecStore(wrapped, read_only=True, path=self.path, allowed_exceptions=absent)


class ZarrMatrix:
    def __init__(self, name: str, array: "zarr.Array[Any]", address: ZarrAddress | None) -> None:
        _refuse_pickle_codec(name, array)
        self.name = name
        self.array = array
        self._address = address

    def __getstate__(self) -> dict[str, object]:
        # An open array would carry its attributes, which can be large, and its store's credentials.
        return {"name": self.name, "_address": self._address} if self._address else self.__dict__

    @cached_property
    def array(self) -> "zarr.Array[Any]":
        """Opened anew in the process that unpickles this matrix, so an unreachable store is an error, not zeros."""
        assert self._address is not None
        array = self._address.open()
        assert isinstance(array, zarr.Array)
        return array

    @cached_property
    def _packing(self) -> Packing:
        attributes: dict[str, Any] = dict(self.array.attrs)
        if "_ARRAY_DIMENSIONS" in attributes and self.array.metadata.zarr_format == 2:  # as xarray marks its own
            attributes.setdefault("_FillValue", self.array.fill_value)
        with reading(self.name, "Zarr"):
            return Packing.of(attributes, np.dtype(self.array.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._packing.dtype

    @property
    def chunk_rows(self) -> int:
        with reading(self.name, "Zarr"):
            return max(1, self.array.chunks[0])

    @property
    def is_portable(self) -> bool:
        return self._address is not None

    def read(self, start: int, stop: int) -> Array:
        with reading(self.name, "Zarr"):
            return self._packing.unpack(np.asarray(self.array[start:stop]))

    def blocks(self) -> Iterator[Array]:
        return blocks_by_range(self)


def check_chunks(matrix: Matrix, options: FileOptions) -> None:
    if isinstance(matrix, ZarrMatrix) and not options.allow_missing_chunks:
        from disco_dist.inputs.formats.zarr_chunks import refuse_absent_rows

        refuse_absent_rows(matrix.name, matrix.array)


def local_address(node: "zarr.Array[Any] | zarr.Group") -> ZarrAddress | None:
    """Any other store may rest on memory, or on options that workers lack."""
    return (
        ZarrAddress(Location.of(node.store.root), node.path)
        if isinstance(node.store, zarr.storage.LocalStore)
        else None
    )


def wrap_zarr(
    node: "zarr.Array[Any] | zarr.Group", name: str, address: ZarrAddress | None = None
) -> ZarrMatrix | Bundle:
    if isinstance(node, zarr.Array):
        return ZarrMatrix(name, node, address)
    with reading(name, "Zarr"):
        arrays = dict(sorted(node.arrays(), key=lambda item: item[0]))
    if node.attrs.get("encoding-type") in ("anndata", "csr_matrix", "csc_matrix") and "X" not in arrays:
        raise InputError(f"{name} is AnnData without a dense X; pass its path or URL in place of the open group.")
    return Bundle(
        name,
        {member: array.shape for member, array in arrays.items()},
        lambda member: ZarrMatrix(f"{name}/{member}", arrays[member], address / member if address else None),
    )


def _refuse_pickle_codec(name: str, array: "zarr.Array[Any]") -> None:
    metadata = array.metadata.to_dict()
    if "pickle" in repr([metadata.get(key) for key in ("codecs", "filters", "compressor")]).lower():
        raise InputError(f"{name} is encoded with pickle, which is never loaded; save it with another codec.")
