"""Rows of which only the values that are not zero are kept. They pass through the stages as arrays do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.lazy import sparse

FIELDS = ("points", "columns", "lengths")


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Sparse rows with ascending columns, which can be indexed by rows and given to `np.concatenate`."""

    values: Floats
    columns: Indices
    starts: Array  # per row, then the number of values
    width: int
    dtype = np.dtype(np.float64)

    @classmethod
    def of(cls, matrix: Any) -> SparseRows:
        """A copy of a dense array, or of any of SciPy's sparse ones."""
        own = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        own.check_format()
        own.sum_duplicates()
        own.eliminate_zeros()
        return cls(own.data, own.indices.astype(np.int32), own.indptr.astype(np.int64), own.shape[1])

    @classmethod
    def from_fields(cls, values: Floats, columns: Indices, lengths: Array, width: int) -> SparseRows:
        return cls(values, columns, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), width)

    def fields(self) -> dict[str, Array]:
        return dict(zip(FIELDS, (self.values, self.columns, self.lengths), strict=True))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def row_of_value(self) -> Array:
        return np.repeat(np.arange(len(self)), self.lengths)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | Array) -> SparseRows:
        if isinstance(rows, slice):
            first, last, _ = rows.indices(len(self))
            starts = self.starts[first : last + 1]
            held = slice(starts[0], starts[-1])
            return SparseRows(self.values[held], self.columns[held], starts - starts[0], self.width)
        lengths = self.lengths[rows]
        taken = np.arange(lengths.sum()) + np.repeat(self.starts[1:][rows] - np.cumsum(lengths), lengths)
        return SparseRows.from_fields(self.values[taken], self.columns[taken], lengths, self.width)

    def __array_function__(self, function: Any, _types: Any, arguments: Sequence[Any], _keywords: Any) -> Any:
        if function is not np.concatenate:
            return NotImplemented
        fields = zip(*(part.fields().values() for part in arguments[0]), strict=True)
        values, columns, lengths = map(np.concatenate, fields)
        return SparseRows.from_fields(values, columns, lengths, self.width)

    def astype(self, _dtype: Any, copy: bool = False) -> SparseRows:
        return self

    def with_values(self, values: Floats) -> SparseRows:
        return replace(self, values=values)

    def sums(self, per_value: Floats) -> Floats:
        return np.bincount(self.row_of_value, per_value, len(self)).astype(np.float64, copy=False)

    def magnitudes(self) -> Floats:
        """Per row its largest absolute value, or inf if any is not finite."""
        largest, is_filled = np.zeros(len(self)), self.lengths > 0
        largest[is_filled] = np.maximum.reduceat(np.abs(self.values), self.starts[:-1][is_filled])
        return np.where(largest < np.inf, largest, np.inf)

    def on_columns(self, kept: Array | None = None) -> Any:
        """The rows as SciPy's array, with only these ascending columns."""
        if kept is None:
            return sparse.csr_array((self.values, self.columns, self.starts), self.shape)
        places, is_kept = np.searchsorted(kept, self.columns), np.isin(self.columns, kept)
        entries = self.values[is_kept], (self.row_of_value[is_kept], places[is_kept])
        return sparse.csr_array(entries, (len(self), len(kept)))


def as_fields(points: Any) -> dict[str, Array]:
    """Dense or sparse points as the arrays of a record."""
    return points.fields() if isinstance(points, SparseRows) else {"points": points}
