"""Sparse matrices, as the three arrays of their compressed rows, wherever those are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.errors import InputError
from disco_dist.inputs.formats.zarr_arrays import ZarrAddress, ZarrMatrix
from disco_dist.inputs.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS, check_row_limit
from disco_dist.inputs.matrices.matrix import MemoryMatrix, SeekableMatrix
from disco_dist.inputs.messages import reading
from disco_dist.lazy import zarr
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.location import Location

STAGED_VALUES = 1 << 18


@dataclass(frozen=True)
class SparseMatrix:
    """A PointSource."""

    name: str
    shape: tuple[int, int]
    parts: tuple[SeekableMatrix, ...]  # data, indices and indptr
    columns: tuple[str, ...] | None = None
    index: Any = None
    variables: str | None = None
    row_order = origins = None
    dtype = np.dtype(np.float64)
    chunk_rows, chunk_bytes = 1, 0

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"index": None}

    @classmethod
    def of(cls, name: str, matrix: Any) -> "SparseMatrix":
        """One of SciPy's. It is copied unless its format is CSR."""
        if matrix.ndim != 2:
            raise InputError(f"{name} has shape {matrix.shape} but must have a row per point and a column per feature.")
        rows = matrix.tocsr()
        return cls(name, rows.shape, tuple(MemoryMatrix(name, part) for part in (rows.data, rows.indices, rows.indptr)))

    @property
    def values_per_row(self) -> int:
        return max(1, -(-self.parts[0].shape[0] // self.shape[0]))

    def checked(self) -> "SparseMatrix":
        check_row_limit(self.shape[0], self.name)
        if 0 in self.shape:
            raise InputError(f"{self.name} has no {'columns' if self.shape[0] else 'rows'}.")
        if self.parts[0].dtype.kind not in "biuf":
            raise InputError(f"{self.name} holds values of type {self.parts[0].dtype}; points must be real numbers.")
        if self.shape[1] > MAX_SPARSE_COLUMNS or self.values_per_row > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {self.shape[1]:,} columns and {self.values_per_row:,} stored values per row; the "
                f"limits are {MAX_SPARSE_COLUMNS:,} and {MAX_COLUMNS:,}."
            )
        return self

    def portable(self, scratch: Callable[[], Location]) -> "SparseMatrix":
        if all(part.is_portable for part in self.parts):
            return self
        folder, staged = scratch(), []
        for number, part in enumerate(self.parts):
            place, values = folder / str(number), part.read(0, part.shape[0])
            array = zarr.create_array(place.zarr_store(), data=values, chunks=(STAGED_VALUES,), compressors=None)
            staged.append(ZarrMatrix(self.name, array, ZarrAddress(place)))
        return replace(self, parts=tuple(staged))

    def read(self, start: int, stop: int) -> Any:
        from scipy.sparse import csr_array

        stop = min(stop, self.shape[0])
        with reading(self.name, "a sparse matrix"):
            starts = self.parts[2].read(start, stop + 1)
            values, columns = (part.read(int(starts[0]), int(starts[-1])) for part in self.parts[:2])
            shape = stop - start, self.shape[1]
            return SparseRows.of(csr_array((values.astype(np.float64), columns, starts - starts[0]), shape))
