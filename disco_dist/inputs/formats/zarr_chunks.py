"""Finding rows that a Zarr store lacks. Zarr itself reads them as the fill value, without a word."""

import asyncio
import math
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync

from disco_dist.arrays import Mask
from disco_dist.errors import InputError
from disco_dist.inputs.formats.zarr_arrays import ZarrMatrix
from disco_dist.inputs.messages import counted, reading

_CONCURRENT_REQUESTS = 64
_ABSENT_OFFSET = 2**64 - 1
_INDEX_ENTRY_BYTES = 16
_CHECKSUM_BYTES = 4


def refuse_absent_rows(matrix: ZarrMatrix) -> None:
    """Raise unless each row has at least one stored chunk. A column of zeros alone is no sign of damage."""
    with reading(matrix.name, "Zarr"):
        is_stored = sync(_stored_chunk_rows(matrix.array))
    n_rows, chunk_rows = matrix.shape[0], matrix.chunk_rows
    starts = np.flatnonzero(~is_stored) * chunk_rows
    starts = starts[starts < n_rows]
    if len(starts):
        n_absent = int(np.minimum(chunk_rows, n_rows - starts).sum())
        raise InputError(
            f"{matrix.name} has no stored chunks for {counted(n_absent, 'row')}, starting at row {starts[0]:,}, "
            f"so it may be half-written; pass --allow-missing-chunks (allow_missing_chunks=True) "
            f"if they really hold the fill value {matrix.array.fill_value}."
        )


async def _stored_chunk_rows(array: "zarr.Array[Any]") -> Mask:
    """For each row of the grid of chunks, whether any of its chunks is stored."""
    # A band is a row of the grid of stored objects, which are shards if there are any and otherwise chunks.
    n_bands = math.ceil(array.shape[0] / (array.shards or array.chunks)[0])
    bands: list[Mask] = []
    for first in range(0, n_bands, _CONCURRENT_REQUESTS):
        batch = range(first, min(first + _CONCURRENT_REQUESTS, n_bands))
        bands += await asyncio.gather(*(_stored_in_band(array, band) for band in batch))
    return np.concatenate(bands)


async def _stored_in_band(array: "zarr.Array[Any]", band: int) -> Mask:
    object_shape = array.shards or array.chunks
    objects_across = [math.ceil(size / step) for size, step in zip(array.shape[1:], object_shape[1:], strict=True)]
    is_stored = np.zeros(object_shape[0] // array.chunks[0], dtype=bool)
    for position in np.ndindex(*objects_across):
        path = array.store_path / array.metadata.encode_chunk_key((band, *position))
        # Over HTTP, `exists` also says no when the server fails, whereas `get` then raises.
        if await path.exists() or await path.get(byte_range=RangeByteRequest(0, 1)) is not None:
            is_stored |= await _stored_in_shard(array, path.path) if array.shards else True
        if is_stored.all():
            break
    return is_stored


async def _stored_in_shard(array: "zarr.Array[Any]", key: str) -> Mask:
    """Read the shard's index, which by the sharding specification is an (offset, length) pair per chunk."""
    assert array.shards is not None
    metadata: Any = array.metadata.to_dict()
    settings = metadata["codecs"][0]["configuration"]
    checksums = settings["index_codecs"][1:]
    grid = [shard // chunk for shard, chunk in zip(array.shards, array.chunks, strict=True)]
    size = math.prod(grid) * _INDEX_ENTRY_BYTES + len(checksums) * _CHECKSUM_BYTES
    request = RangeByteRequest(0, size) if settings["index_location"] == "start" else SuffixByteRequest(size)
    index = await array.store.get(key, default_buffer_prototype(), request)
    assert index is not None
    # The marker of an absent chunk has every bit set, so byte order does not matter.
    offsets = np.frombuffer(index.to_bytes(), np.uint64, 2 * math.prod(grid))[::2]
    return np.asarray((offsets != _ABSENT_OFFSET).reshape(grid[0], -1).any(axis=1))
