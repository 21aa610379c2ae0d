"""Copying points into scratch Zarr arrays, from which any task can read any rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.inputs.formats.zarr_arrays import ZarrAddress, ZarrMatrix
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.matrices.matrix import DaskMatrix, Matrix, SparseMatrix, read_stacked, rows_per_block
from disco_dist.inputs.matrices.matrix_points import Conversion
from disco_dist.lazy import zarr
from disco_dist.storage.location import Location

_SPARSE_CHUNK_VALUES = 2**18


@dataclass(frozen=True)
class StagedParts(Matrix):
    """Staged arrays in one folder, end to end. The folder's attributes list them, so that no task carries the list."""

    folder: ZarrAddress

    def read(self, start: int, stop: int) -> Array:
        listed = self.folder.open().attrs

        def part(number: int) -> ZarrMatrix:
            address = self.folder / listed["parts"][number]
            return ZarrMatrix(str(address), address.open(), address)

        return read_stacked(self, part, listed["starts"], start, stop)


def stage(name: str, blocks: Iterable[Array], location: Location) -> ZarrMatrix:
    """Write at least one row, in blocks of one width and dtype. The number of rows need not be known."""
    chunks = _whole_chunks(blocks)
    chunk = next(chunks)
    array = _create(location, chunk.shape, chunk.dtype)
    array[:] = chunk
    for chunk in chunks:
        check_size(name, array.shape[0] + len(chunk))
        array.append(chunk)
    return ZarrMatrix(repr(location), array, ZarrAddress(location))


def stage_by_dask(matrix: DaskMatrix, conversion: Conversion, location: Location) -> ZarrMatrix:
    """Write converted rows from wherever Dask computes them, each task to a chunk of its own."""
    array = _create(location, (matrix.shape[0], conversion.width), conversion.dtype)
    aligned = matrix.array.reshape(matrix.shape[0], matrix.width).rechunk((array.chunks[0], -1))
    chunks, meta = (aligned.chunks[0], conversion.width), np.empty((0, 0), array.dtype)
    aligned.map_blocks(conversion, chunks=chunks, meta=meta).store(array, lock=False)
    return ZarrMatrix(repr(location), array, ZarrAddress(location))


def stage_sparse(matrix: SparseMatrix, folder: Location) -> SparseMatrix:
    staged = []
    for number, array in enumerate(matrix.arrays):
        place, values = folder / str(number), array.read(0, array.shape[0])
        copy = zarr.create_array(place.zarr_store(), data=values, chunks=(_SPARSE_CHUNK_VALUES,), compressors=None)
        staged.append(ZarrMatrix(matrix.name, copy, ZarrAddress(place)))
    return replace(matrix, arrays=staged)


def _create(location: Location, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "zarr.Array[Any]":
    return zarr.create_array(
        location.zarr_store(),
        shape=shape,
        chunks=(min(shape[0], rows_per_block(shape[1])), shape[1]),
        dtype=dtype,
        compressors=None,
        fill_value=np.nan,  # A chunk that gets lost is then reported as rows that are not finite.
        config={"write_empty_chunks": True},  # Spares comparing every value with the fill value.
    )


def _whole_chunks(blocks: Iterable[Array]) -> Iterator[Array]:
    """Regroup rows so that no chunk is written twice."""
    pending: list[Array] = []
    n_pending = 0
    for block in blocks:
        chunk_rows = rows_per_block(block.shape[1])
        while n_pending + len(block) >= chunk_rows:
            head, block = block[: chunk_rows - n_pending], block[chunk_rows - n_pending :]
            yield np.concatenate([*pending, head]) if n_pending else head
            pending, n_pending = [], 0
        pending.append(block)
        n_pending += len(block)
    if n_pending:
        yield np.concatenate(pending)
