"""Arrays without column names, wherever they are kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from disco_dist.arrays import Array

BLOCK_BYTES = 8 * 2**20


class Matrix(Protocol):
    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def chunk_rows(self) -> int: ...

    @property
    def is_portable(self) -> bool:
        """Whether it pickles to a mere reference, from which workers can read any range of rows."""

    def read(self, start: int, stop: int) -> Array: ...

    def blocks(self) -> Iterator[Array]:
        """All rows, in order and in pieces of bounded size."""


def rows_per_block(shape: tuple[int, ...]) -> int:
    return max(1, BLOCK_BYTES // (8 * max(1, int(np.prod(shape[1:])))))


def blocks_by_range(matrix: Matrix) -> Iterator[Array]:
    step = matrix.chunk_rows * max(1, rows_per_block(matrix.shape) // matrix.chunk_rows)
    for start in range(0, matrix.shape[0], step):
        yield matrix.read(start, min(start + step, matrix.shape[0]))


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
