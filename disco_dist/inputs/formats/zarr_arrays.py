"""Zarr arrays and groups of either format: in a folder, in a zip file, or already open."""

import asyncio
import base64
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.zip import ZipFileSystem

from disco_dist.arrays import Array, Mask
from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import Bundle, Matrix
from disco_dist.inputs.messages import counted, reading
from disco_dist.lazy import zarr
from disco_dist.storage.location import Location

METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")
_CONCURRENT_REQUESTS = 64


@dataclass(frozen=True)
class NodeAddress:
    """Where an array or a group is, in a form that any process can open."""

    location: Location
    path: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=f"{self.path}/{name}".strip("/"))

    def __str__(self) -> str:
        return f"{self.location!r}/{self.path}".rstrip("/")


@dataclass(frozen=True)
class ZarrAddress(NodeAddress):
    is_zipped: bool = False

    def open(self) -> Any:
        with reading(str(self), "Zarr"):
            if not self.is_zipped:
                folder = self.location / self.path if self.path else self.location
                return zarr.open(folder.zarr_store(read_only=True), mode="r")
            # Zarr's own ZipStore opens local files only.
            archive = ZipFileSystem(self.location.fs.open(self.location.path), skip_instance_cache=True)
            wrapped = AsyncFileSystemWrapper(archive, asynchronous=True, skip_instance_cache=True)
            return zarr.open(zarr.storage.FsspecStore(wrapped, True, self.path), mode="r")


class ZarrMatrix(Matrix):
    """A Zarr array. With an address, it pickles to that, and is opened anew by the process that reads it."""

    def __init__(self, name: str, array: "zarr.Array[Any]", address: ZarrAddress | None) -> None:
        metadata = array.metadata.to_dict()
        if "pickle" in repr([metadata.get(key) for key in ("codecs", "filters", "compressor")]).lower():
            raise InputError(f"{name} is encoded with pickle, which is never loaded; save it with another codec.")
        self._array: Any = array
        self._address = address
        with reading(name, "Zarr"):
            dtype, chunk_rows = self._unpack(np.empty(0, array.dtype)).dtype, max([1, *array.chunks[:1]])
        super().__init__(name, array.shape, dtype, chunk_rows=chunk_rows, is_portable=address is not None)

    def __getstate__(self) -> dict[str, object]:
        # An open array would carry its attributes, which can be large, and its store's credentials.
        return self.__dict__ | {"_array": None} if self._address else self.__dict__

    def read(self, start: int, stop: int) -> Array:
        if self._array is None and self._address:  # opened anew, so that an unreachable store is an error, not zeros
            self._array = self._address.open()
        with reading(self.name, "Zarr"):
            return self._unpack(np.asarray(self._array[start:stop]))

    def check_chunks(self) -> None:
        with reading(self.name, "Zarr"):
            starts = self.chunk_rows * np.flatnonzero(0 not in self.shape and _lacks_chunks(self._array))
        if n_rows := int(np.minimum(self.chunk_rows, self.shape[0] - starts).sum()):
            raise InputError(
                f"{self.name} lacks chunks of {counted(n_rows, 'row')}, starting at row {starts[0]:,}, "
                "so it may be damaged or half-written; pass --allow-missing-chunks (allow_missing_chunks=True) "
                f"if they really hold the fill value {self._array.fill_value}."
            )

    def _unpack(self, stored: Array) -> Array:
        attributes: dict[str, Any] = dict(self._array.attrs)
        if "_ARRAY_DIMENSIONS" in attributes and self._array.metadata.zarr_format == 2:  # as xarray marks its own
            attributes.setdefault("_FillValue", self._array.fill_value)
        return unpack(stored, attributes)


def wrap_zarr(node: "zarr.Array[Any] | zarr.Group", name: str, address: ZarrAddress | None) -> ZarrMatrix | Bundle:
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


def unpack(stored: Array, attributes: Mapping[str, Any]) -> Array:
    """Undo the CF conventions by which xarray stores numbers: apply their scale, and mask the missing ones."""
    if stored.dtype.kind not in "iuf":
        return stored
    kind = {("i", "true"): "u", ("u", "false"): "i"}.get((stored.dtype.kind, str(attributes.get("_Unsigned")).lower()))
    values = stored.astype(f"{kind}{stored.itemsize}") if kind else stored
    scale = np.asarray(attributes.get("scale_factor", 1), float).item()
    offset = np.asarray(attributes.get("add_offset", 0), float).item()
    if (scale, offset) != (1, 0):
        values = values.astype(np.float64) * scale + offset
    markers = [attributes[key] for key in ("_FillValue", "missing_value") if attributes.get(key) is not None]
    missing = [_marker_value(value) for marker in markers for value in np.ravel(marker).tolist()]
    is_missing = np.any([stored == value for value in missing if value == value], axis=0)  # NaN needs no mask
    return np.ma.MaskedArray(values, is_missing) if is_missing.any() else values


def _marker_value(marker: Any) -> Any:
    if isinstance(marker, str) and marker.endswith("="):  # In Zarr 3, xarray writes a float's eight bytes in Base64.
        return np.frombuffer(base64.b64decode(marker), "<f8").item()
    return float(marker) if isinstance(marker, str) else marker


def _lacks_chunks(array: Any) -> Mask:
    """Tell for each row of the grid of chunks whether any is absent. Zarr itself silently reads the fill value."""
    from zarr.abc.store import RangeByteRequest, SuffixByteRequest
    from zarr.core.sync import sync

    grid = -(-np.array(array.shape) // array.chunks)
    per_file = np.floor_divide(array.shards or array.chunks, array.chunks)
    is_lacking = np.zeros(grid[0], bool)

    async def absent_from_shard(path: Any) -> Array:
        """Find absent chunks in a shard's index, which has an offset and a length per chunk, then any checksums."""
        settings = array.metadata.to_dict()["codecs"][0]["configuration"]
        size = 16 * math.prod(per_file) + 4 * len(settings["index_codecs"][1:])
        request = RangeByteRequest(0, size) if settings["index_location"] == "start" else SuffixByteRequest(size)
        index = np.frombuffer((await path.get(byte_range=request)).to_bytes(), np.int64, 2 * math.prod(per_file))
        return np.argwhere(index[::2].reshape(per_file) == -1)  # every bit set, so byte order does not matter

    async def check(files: Iterator[tuple[int, ...]]) -> None:
        for file in files:
            path = array.store_path / array.metadata.encode_chunk_key(file)
            # Over HTTP, `exists` also says no when the server fails, whereas `get` then raises.
            if not await path.exists() and await path.get(byte_range=RangeByteRequest(0, 1)) is None:
                is_lacking[file[0] * per_file[0] :][: per_file[0]] = True
            elif array.shards:
                chunks = await absent_from_shard(path) + file * per_file
                is_lacking[chunks[(chunks < grid).all(axis=1), 0]] = True  # the last shards reach beyond the array

    async def check_all() -> None:
        with closing(file for file in np.ndindex(*(-(-grid // per_file)))) as files:  # so that a failure ends them all
            await asyncio.gather(*(check(files) for _ in range(_CONCURRENT_REQUESTS)))

    sync(check_all())
    return is_lacking
