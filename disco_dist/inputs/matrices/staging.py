"""Copying points into a scratch Zarr array, from which any task can read any rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.inputs.formats.zarr_arrays import ZarrAddress, ZarrMatrix
from disco_dist.inputs.limits import check_row_limit
from disco_dist.inputs.matrices.matrix import blocks_by_range, read_stacked, rows_per_block
from disco_dist.lazy import zarr
from disco_dist.storage.groups import write_attributes
from disco_dist.storage.location import Location


@dataclass(frozen=True)
class StackedMatrix:
    """Staged arrays in one folder, end to end. The folder lists them, so that this stays small for tasks."""

    name: str
    folder: Location
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_portable = True
    chunk_rows = 1

    @classmethod
    def of(cls, name: str, folder: Location, sizes: Mapping[str, int]) -> "StackedMatrix":
        write_attributes(folder, {"parts": list(sizes), "starts": [0, *accumulate(sizes.values())]})
        first = ZarrAddress(folder / next(iter(sizes))).open()
        assert isinstance(first, zarr.Array)
        return cls(name, folder, (sum(sizes.values()), first.shape[1]), np.dtype(first.dtype))

    def read(self, start: int, stop: int) -> Array:
        listed: Any = ZarrAddress(self.folder).open().attrs

        def part(number: int) -> ZarrMatrix:
            address: Any = ZarrAddress(self.folder / listed["parts"][number])
            return ZarrMatrix(str(address), address.open(), address)

        pieces = read_stacked(part, listed["starts"], start, stop)
        return np.concatenate([np.empty((0, self.shape[1]), self.dtype), *pieces])

    def blocks(self) -> Iterator[Array]:
        return blocks_by_range(self)


def create_staged(location: Location, shape: tuple[int, int], dtype: np.dtype[Any]) -> ZarrMatrix:
    """An array to fill. Where there are fewer rows than a block, `shape` must already give their number."""
    array = zarr.create_array(
        location.zarr_store(),
        shape=shape,
        chunks=(min(shape[0], rows_per_block(shape)), shape[1]),
        dtype=dtype,
        compressors=None,
        fill_value=np.nan,  # A chunk that gets lost is then reported as rows that are not finite.
        config={"write_empty_chunks": True},  # Spares comparing every value with the fill value.
    )
    return ZarrMatrix(repr(location), array, ZarrAddress(location))


def stage(name: str, blocks: Iterable[Array], location: Location) -> ZarrMatrix:
    """Write at least one row, in blocks of one width and dtype. The number of rows need not be known."""
    staged, n_rows = None, 0
    for chunk in _whole_chunks(blocks):
        check_row_limit(n_rows + len(chunk), name)
        staged = staged or create_staged(location, (len(chunk), chunk.shape[1]), chunk.dtype)
        staged.array.resize((n_rows + len(chunk), chunk.shape[1]))
        staged.array[n_rows:] = chunk
        n_rows += len(chunk)
    assert staged is not None
    return staged


def _whole_chunks(blocks: Iterable[Array]) -> Iterator[Array]:
    """Regroup rows so that no chunk is written twice."""
    pending: list[Array] = []
    n_pending = 0
    for block in blocks:
        chunk_rows = rows_per_block(block.shape)
        while n_pending + len(block) >= chunk_rows:
            head, block = block[: chunk_rows - n_pending], block[chunk_rows - n_pending :]
            yield np.concatenate([*pending, head]) if n_pending else head
            pending, n_pending = [], 0
        pending.append(block)
        n_pending += len(block)
    if n_pending:
        yield np.concatenate(pending)
