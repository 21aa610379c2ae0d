"""Finding chunks that a Zarr store lacks. Zarr itself reads them as the fill value, without a word."""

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
from disco_dist.inputs.messages import counted, reading

_CONCURRENT_REQUESTS = 64
_ABSENT_OFFSET = 2**64 - 1
_INDEX_ENTRY_BYTES = 16
_CHECKSUM_BYTES = 4


def refuse_absent_rows(name: str, array: "zarr.Array[Any]") -> None:
    """Raise unless each row is stored whole. Nothing tells a lost chunk from one of fill values that was skipped."""
    if 0 in array.shape:
        return
    with reading(name, "Zarr"):
        is_stored = sync(_stored_chunk_rows(array))
    n_rows, chunk_rows = array.shape[0], array.chunks[0]
    starts = np.flatnonzero(~is_stored) * chunk_rows
    starts = starts[starts < n_rows]
    if len(starts):
        n_absent = int(np.minimum(chunk_rows, n_rows - starts).sum())
        raise InputError(
            f"{name} lacks chunks of {counted(n_absent, 'row')}, starting at row {starts[0]:,}, "
            "so it may be damaged or half-written; pass --allow-missing-chunks (allow_missing_chunks=True) "
            f"if they really hold the fill value {array.fill_value}."
        )


async def _stored_chunk_rows(array: "zarr.Array[Any]") -> Mask:
    """For each row of the grid of chunks, whether all its chunks are stored."""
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
    is_stored = np.ones(object_shape[0] // array.chunks[0], dtype=bool)
    for position in np.ndindex(*objects_across):
        path = array.store_path / array.metadata.encode_chunk_key((band, *position))
        # Over HTTP, `exists` also says no when the server fails, whereas `get` then raises.
        if not await path.exists() and await path.get(byte_range=RangeByteRequest(0, 1)) is None:
            return np.zeros_like(is_stored)
        if array.shards:
            # The last shard may reach beyond the last column.
            inside = [
                slice(math.ceil((size - at * shard) / chunk))
                for size, at, shard, chunk in zip(array.shape, (0, *position), array.shards, array.chunks, strict=True)
            ]
            chunks = (await _stored_in_shard(array, path.path))[:, *inside[1:]]
            is_stored &= chunks.reshape(len(is_stored), -1).all(axis=1)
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
    return np.asarray((offsets != _ABSENT_OFFSET).reshape(grid))
