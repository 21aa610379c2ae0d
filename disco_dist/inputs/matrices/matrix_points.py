"""The rows of a matrix as floats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.limits import check_column_limit, check_row_limit
from disco_dist.inputs.matrices.floats import (
    LARGEST_EXACT_INTEGER,
    column_to_floats,
    float_dtype,
    may_lose_digits,
    origin_of,
)
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix, SeekableMatrix, column_position, rows_per_block
from disco_dist.inputs.messages import counted
from disco_dist.inputs.types import RowOrder


@dataclass(frozen=True)
class Conversion:
    """From rows of the user's matrix to rows of points."""

    name: str
    dtype: np.dtype[Any]
    positions: tuple[int, ...] | None = None
    origins: tuple[int, ...] | None = None
    may_round: bool = False

    def __call__(self, rows: Array) -> Array:
        rows = self._select(rows)
        if isinstance(rows, np.ma.MaskedArray):
            is_masked = np.ma.getmaskarray(rows)
            # What lies under the mask may be any number, so the column's origin stands in for it.
            stand_ins = np.array(0 if self.may_round else self.origins or 0, dtype=rows.dtype)
            return np.where(is_masked, np.nan, self._to_floats(np.where(is_masked, stand_ins, rows.data)))
        return self._to_floats(rows)

    def translated(self, first_rows: Array) -> "Conversion":
        origins = tuple(origin_of(column) for column in self._select(first_rows).T)
        return replace(self, origins=origins if any(origins) else None)

    def imposing(self, origins: Sequence[int]) -> "Conversion":
        if not any(origins):
            return replace(self, may_round=True)
        return replace(self, dtype=np.dtype(np.float64), origins=tuple(origins), may_round=True)

    def _select(self, rows: Array) -> Array:
        rows = rows[:, np.newaxis] if rows.ndim == 1 else rows
        return rows if self.positions is None else rows[:, self.positions]

    def _to_floats(self, rows: Array) -> Array:
        if rows.size == 0 or (self.origins is None and _casts_exactly(rows)):
            return np.ascontiguousarray(rows, dtype=self.dtype)
        floats = np.empty(rows.shape, self.dtype)
        for position, origin in enumerate(self.origins or [0] * rows.shape[1]):
            floats[:, position] = column_to_floats(rows[:, position], origin, self.name, self.may_round)
        return floats


@dataclass(frozen=True)
class MatrixPoints:
    """A PointSource."""

    matrix: SeekableMatrix
    conversion: Conversion
    shape: tuple[int, int]
    chunk_rows: int
    columns: tuple[str, ...] | None = None
    origins: tuple[int, ...] | None = None
    index: Any = None
    row_order: RowOrder | None = None
    variables: str | None = None  # a hash of AnnData's var_names
    values_per_row = 0

    def __getstate__(self) -> dict[str, object]:
        # The names of a wide table would outweigh all the rest, and no task needs them.
        return self.__dict__ | {"columns": None, "index": None}

    @classmethod
    def of_floats(
        cls, matrix: SeekableMatrix, columns: tuple[str, ...] | None, origins: tuple[int, ...] | None
    ) -> "MatrixPoints":
        """Of a matrix that is converted already."""
        shape = (matrix.shape[0], matrix.shape[1])
        return cls(matrix, Conversion(matrix.name, matrix.dtype), shape, matrix.chunk_rows, columns, origins)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.conversion.dtype

    @property
    def chunk_bytes(self) -> int:
        return min(self.shape[0], self.chunk_rows) * math.prod(self.matrix.shape[1:]) * self.dtype.itemsize

    @property
    def is_view(self) -> bool:
        """Whether reading copies nothing."""
        return isinstance(self.matrix, MemoryMatrix) and np.may_share_memory(self.read(0, 2), self.matrix.array)

    def read(self, start: int, stop: int) -> Array:
        stop = min(stop, self.shape[0])
        start = min(start, stop)
        if self.conversion.positions is None:
            return self.conversion(self.matrix.read(start, stop))
        # Memory is planned for the columns in use, so the others pass through a few rows at a time.
        rows = np.empty((stop - start, self.shape[1]), self.dtype)
        step = self.chunk_rows * max(1, rows_per_block(self.matrix.shape) // self.chunk_rows)
        for first, last in pairwise([start, *range(start - start % step + step, stop, step), stop]):
            rows[first - start : last - start] = self.conversion(self.matrix.read(first, last))
        return rows


def plan_conversion(
    matrix: Matrix, columns: Sequence[str] | None, label_columns: Sequence[str]
) -> tuple[Conversion, tuple[int, int]]:
    """Check a matrix without reading it, and return its conversion and the shape of the points."""
    name, shape = matrix.name, matrix.shape
    if len(shape) not in (1, 2):
        advice = "; flatten each point, as with reshape(len(X), -1)" if shape else ""
        raise InputError(f"{name} has shape {shape} but must have a row per point and a column per feature{advice}.")
    if matrix.dtype.kind not in "biufO":
        kind = "text" if matrix.dtype.kind in "SUT" else f"values of type {matrix.dtype}"
        raise InputError(f"{name} holds {kind}; points must be real numbers.")
    width = math.prod(shape[1:])
    label_positions = {int(column) for column in label_columns if column.isdecimal() and int(column) < width}
    positions = None
    if columns is not None:
        positions = tuple(column_position(matrix, column) for column in columns)
        for position in label_positions.intersection(positions):
            raise InputError(f"column {position} of {name} holds the labels, so it cannot be in --columns too.")
    elif label_positions:
        positions = tuple(position for position in range(width) if position not in label_positions)
    width = width if positions is None else len(positions)
    check_row_limit(shape[0], name)
    check_column_limit(width, name)
    if shape[0] == 0 or width == 0:
        raise InputError(f"{name} has no {'rows' if shape[0] == 0 else 'columns'}.")
    return Conversion(name, float_dtype(matrix.dtype), positions), (shape[0], width)


def check_origins(origins: Sequence[int] | None, width: int, name: str) -> None:
    if origins and len(origins) != width:
        raise InputError(
            f"{name} has {counted(width, 'column')}, but the clustered points had {len(origins):,}; "
            "give a row per point, or choose the same columns with --columns."
        )


def _casts_exactly(rows: Array) -> bool:
    if not may_lose_digits(rows.dtype):
        return True
    return rows.dtype != object and max(-int(rows.min()), int(rows.max())) <= LARGEST_EXACT_INTEGER
