"""Arrays without column names, wherever they are kept."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.messages import quoted

_VALUES_PER_BLOCK = 2**20


class Matrix(Protocol):
    """An array that can be read from start to end."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def blocks(self) -> Iterator[Array]:
        """All rows, in order and in pieces of bounded size."""


@runtime_checkable
class SeekableMatrix(Matrix, Protocol):
    """An array of which any range of rows is cheap to read."""

    @property
    def chunk_rows(self) -> int: ...

    @property
    def is_portable(self) -> bool:
        """Whether it pickles to a mere reference that means the same in every process."""

    def read(self, start: int, stop: int) -> Array: ...


def rows_per_block(shape: tuple[int, ...]) -> int:
    return max(1, _VALUES_PER_BLOCK // max(1, math.prod(shape[1:])))


def row_order_of(matrix: Matrix) -> Any:
    """Only a folder of arrays has one."""
    return getattr(matrix, "row_order", None)


def read_stacked(part: Callable[[int], SeekableMatrix], starts: Sequence[int], start: int, stop: int) -> list[Array]:
    """The pieces of a range of rows, from parts that lie end to end."""
    return [
        part(at).read(max(0, start - starts[at]), min(stop, starts[at + 1]) - starts[at])
        for at in range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
    ]


def column_position(matrix: Matrix, column: str) -> int:
    """The columns of a matrix go by their positions."""
    width = math.prod(matrix.shape[1:])
    if not column.isdecimal() or int(column) >= width:
        raise InputError(
            f"{matrix.name} has no column {quoted(column)}; it is an array, whose columns go by 0 to {width - 1}."
        )
    return int(column)


def blocks_by_range(matrix: SeekableMatrix, rows: slice = slice(None)) -> Iterator[Array]:
    first, stop, _ = rows.indices(matrix.shape[0])
    step = matrix.chunk_rows * max(1, rows_per_block(matrix.shape) // matrix.chunk_rows)
    for start in range(first, stop, step):
        yield matrix.read(start, min(start + step, stop))


@dataclass(frozen=True)
class MemoryMatrix:
    name: str
    array: Array
    is_portable = False
    chunk_rows = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def read(self, start: int, stop: int) -> Array:
        return self.array[start:stop]

    def blocks(self) -> Iterator[Array]:
        return blocks_by_range(self)
