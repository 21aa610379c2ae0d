"""Points as the rest of the package reads them: the rows of a matrix, as floats that have lost no digits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix, RowOrder
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.tables.text_values import LARGEST_EXACT_INTEGER, is_missing_object


@dataclass(frozen=True, kw_only=True)
class PointSource:
    """A table of real numbers that tasks read by ranges of rows."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]  # float32 where that holds every value exactly, otherwise float64
    values_per_row: int = 0  # on average, if the rows are `SparseRows`
    chunk_rows: int = 1  # reads are cheapest at multiples of this
    chunk_bytes: int = 0  # what reading one chunk takes, with the columns that are not in use
    columns: tuple[str, ...] | None = None  # the names of those in use, for input that has names
    origins: tuple[int, ...] | None = None  # what was subtracted from each column, if anything was
    index: Any = None  # of a pandas object
    row_order: RowOrder | None = None
    variables: str | None = None  # a hash of AnnData's var_names

    def read(self, start: int, stop: int) -> Array:
        """Return these rows, C-contiguous and of `dtype`. They may be a view of the user's array: never write to it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Conversion:
    """A function from rows of the user's numbers to rows of points. No whole number changes, unless it `may_round`."""

    name: str
    dtype: np.dtype[Any]
    width: int  # of the points
    positions: tuple[int, ...] | None = None  # of the columns in use, unless all are
    origins: tuple[int, ...] | None = None
    may_round: bool = False

    @classmethod
    def of(cls, matrix: Matrix, columns: Sequence[str] | None, left_out: Sequence[str]) -> Self:
        """Check a matrix without reading it, and choose its columns."""
        name, shape, dtype = matrix.name, matrix.shape, matrix.dtype
        if len(shape) not in (1, 2):
            hint = "; flatten each point, as with reshape(len(X), -1)" if shape else ""
            raise InputError(f"{name} has shape {shape} but must have a row per point and a column per feature{hint}.")
        if dtype.kind not in "biufO":
            kind = "text" if dtype.kind in "SUT" else f"values of type {dtype}"
            raise InputError(f"{name} holds {kind}; points must be real numbers.")
        others = {int(column) for column in left_out if column.isdecimal() and int(column) < matrix.width}
        positions = None
        if columns is not None:
            positions = tuple(map(matrix.position, columns))
            for position in others.intersection(positions):
                raise InputError(f"column {position} of {name} holds the labels, so it cannot be in --columns too.")
        elif others:
            positions = tuple(position for position in range(matrix.width) if position not in others)
        check_size(name, shape[0], width := matrix.width if positions is None else len(positions))
        return cls(name, np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64), width, positions)

    def shifted(self, origins: Sequence[int] | None, first_rows: Array | None) -> Self:
        """Return a copy that subtracts the `origins` of other points, and rounds where it must.

        Without those, a column of `first_rows` that starts with a whole number too long for a float is shifted by it.
        """
        may_round = origins is not None
        if origins is None and first_rows is not None and may_lose_digits(first_rows.dtype):
            columns = self._select(first_rows).T
            firsts = (next((int(value) for value in column if isinstance(value, Integral)), 0) for column in columns)
            origins = [first if abs(first) > LARGEST_EXACT_INTEGER else 0 for first in firsts]
        if not origins or not any(origins):
            return replace(self, may_round=True) if may_round else self
        own = (*origins, *[0] * self.width)[: self.width]
        return replace(self, dtype=np.dtype(np.float64), origins=own, may_round=may_round)

    def __call__(self, rows: Array) -> Array:
        rows = self._select(rows)
        if isinstance(rows, np.ma.MaskedArray):
            is_masked = np.ma.getmaskarray(rows)
            # What lies under the mask may be any number, so the column's origin stands in for it.
            stand_ins = np.array(0 if self.may_round else self.origins or 0, dtype=rows.dtype)
            return np.where(is_masked, np.nan, self._to_floats(np.where(is_masked, stand_ins, rows.data)))
        return self._to_floats(rows)

    def _select(self, rows: Array) -> Array:
        rows = rows[:, np.newaxis] if rows.ndim == 1 else rows
        return rows if self.positions is None else rows[:, self.positions]

    def _to_floats(self, rows: Array) -> Array:
        if rows.size == 0 or (self.origins is None and _fits_floats(rows, 0)):
            return np.ascontiguousarray(rows, dtype=self.dtype)
        floats = np.empty(rows.shape, self.dtype)
        for column, target, origin in zip(rows.T, floats.T, self.origins or [0] * self.width, strict=True):
            if not _fits_floats(column, origin):
                target[:] = [self._to_float(value, origin) for value in column.tolist()]
            elif may_lose_digits(column.dtype):
                lowest = column.min()  # subtracted first, because an unsigned column cannot go below zero
                target[:] = (column - lowest).astype(np.int64) + (int(lowest) - origin)
            else:
                target[:] = _minus(column.astype(np.float64), origin)
        return floats

    def _to_float(self, value: Any, origin: int) -> float:
        if is_missing_object(value):
            return math.nan
        if isinstance(value, Integral):
            moved = int(value) - origin
            if moved.bit_length() >= np.finfo(np.float64).maxexp or (float(moved) != moved and not self.may_round):
                raise InputError(
                    f"{self.name} holds the whole number {value}, which has more digits than a 64-bit float keeps; "
                    "use a coarser unit, subtract an offset, or convert it to floats to accept the rounding."
                )
            return float(moved)
        if not isinstance(value, Real | Decimal | np.bool_):
            kind = type(value).__name__
            raise InputError(f"{self.name} holds {quoted(value)}, which is a {kind} and not a real number.")
        return float(_minus(float(value), origin))


@dataclass(frozen=True)
class MatrixPoints(PointSource):
    """The rows of a seekable matrix, which are converted as they are read."""

    matrix: Matrix
    conversion: Conversion | None  # None if the matrix is converted already

    def __getstate__(self) -> dict[str, object]:
        # The names of a wide table would outweigh all the rest, and no task needs them.
        return self.__dict__ | {"columns": None, "index": None}

    @classmethod
    def of(cls, matrix: Matrix, conversion: Conversion | None = None) -> Self:
        result = conversion or matrix
        chunk_bytes = min(matrix.shape[0], matrix.chunk_rows) * matrix.width * result.dtype.itemsize
        shape, rows = (matrix.shape[0], result.width), matrix.chunk_rows
        return cls(matrix, conversion, shape=shape, dtype=result.dtype, chunk_rows=rows, chunk_bytes=chunk_bytes)

    @property
    def is_view(self) -> bool:
        """Whether reading copies nothing."""
        return isinstance(self.matrix, MemoryMatrix) and np.may_share_memory(self.read(0, 2), self.matrix.array)

    def read(self, start: int, stop: int) -> Array:
        stop = min(stop, self.shape[0])
        start = min(start, stop)
        if self.conversion is None:
            return self.matrix.read(start, stop)
        if self.conversion.positions is None:
            return self.conversion(self.matrix.read(start, stop))
        # Memory is planned for the columns in use, so the others pass through a block at a time.
        rows = np.empty((stop - start, self.shape[1]), self.dtype)
        for first, last in self.matrix.block_ranges(start, stop):
            rows[first - start : last - start] = self.conversion(self.matrix.read(first, last))
        return rows


def may_lose_digits(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "O" or (dtype.kind in "iu" and dtype.itemsize == 8)


def _fits_floats(values: Array, origin: int) -> bool:
    """Whether a float is sure to hold each whole number, less the origin."""
    if values.dtype == object or not may_lose_digits(values.dtype):
        return bool(values.dtype != object)
    return max(origin - int(values.min()), int(values.max()) - origin) <= LARGEST_EXACT_INTEGER


def _minus(floats: Any, origin: int) -> Any:
    """Subtract in two steps, since the origin has more digits than a float."""
    return floats - float(origin) - (origin - int(float(origin)))
