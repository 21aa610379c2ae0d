"""Arrays whose columns have no names: the class that all formats share, those in memory, and bundles of several."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.messages import listing, quoted, reading
from disco_dist.lazy import sparse
from disco_dist.sparse_rows import SparseRows

_VALUES_PER_BLOCK = 2**20
_BLOCKS_PER_COMPUTE = 4  # each call of Dask's compute repeats whatever work the chunks share


class RowOrder(NamedTuple):
    """A mark on the rows of a folder whose files Dask and pandas read in different orders."""

    key: str  # equal for folders that were cut alike
    folder: str
    natural: str  # the first file at which the orders differ, in each of them
    alphabetical: str


@dataclass(frozen=True)
class Matrix:
    """An array, wherever it is kept. A subclass defines `read` or, if it is not seekable, `blocks`."""

    name: str  # what messages call it
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    _: KW_ONLY
    is_seekable: bool = True  # any range of rows is cheap to read
    is_portable: bool = True  # it is seekable, and pickles to a reference that means the same in every process
    chunk_rows: int = 1
    part_rows: Sequence[int] = ()  # per file of a folder
    row_order: RowOrder | None = None

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def read(self, start: int, stop: int) -> Array:
        raise NotImplementedError

    def blocks(self) -> Iterator[Array]:
        """Yield all rows, in order and in blocks of bounded size."""
        return (self.read(*rows) for rows in self.block_ranges(0, self.shape[0]))

    def block_ranges(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Cut a range of rows into blocks, at the edges of chunks."""
        step = self.chunk_rows * max(1, rows_per_block(self.width) // self.chunk_rows)
        return pairwise([start, *range(start - start % step + step, stop, step), stop])

    def check_chunks(self) -> None:
        """Refuse a store that lacks chunks. Only Zarr's can."""

    def position(self, column: str) -> int:
        if not column.isdecimal() or int(column) >= self.width:
            raise InputError(
                f"{self.name} has no column {quoted(column)}; "
                f"it is an array, whose columns go by 0 to {self.width - 1}."
            )
        return int(column)


class MemoryMatrix(Matrix):
    def __init__(self, name: str, array: Array) -> None:
        super().__init__(name, array.shape, array.dtype, is_portable=False)
        self.array = array

    def read(self, start: int, stop: int) -> Array:
        return self.array[start:stop]


class DaskMatrix(Matrix):
    def __init__(self, name: str, array: Any) -> None:
        # Finding unknown chunk sizes works in place, and the array is the user's.
        self.array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
        super().__init__(name, tuple(map(int, self.array.shape)), array.dtype, is_seekable=False, is_portable=False)

    def blocks(self) -> Iterator[Array]:
        step = max(_BLOCKS_PER_COMPUTE * rows_per_block(self.width), *self.array.chunks[0])
        for start in range(0, self.shape[0], step):
            yield from MemoryMatrix(self.name, np.asanyarray(self.array[start : start + step].compute())).blocks()


@dataclass(frozen=True)
class SparseMatrix(Matrix):
    """A matrix that is read as `SparseRows`. Its dtype is that of the stored values."""

    arrays: Sequence[Matrix]  # data, indices and indptr

    @classmethod
    def of(cls, name: str, matrix: Any) -> Self:
        """Wrap one of SciPy's. It is copied unless its format is CSR."""
        if matrix.ndim != 2:
            raise InputError(f"{name} has shape {matrix.shape} but must have a row per point and a column per feature.")
        csr = matrix.tocsr()
        return cls(name, csr.shape, csr.dtype, [MemoryMatrix(name, one) for one in (csr.data, csr.indices, csr.indptr)])

    def read(self, start: int, stop: int) -> Any:
        with reading(self.name, "a sparse matrix"):
            starts = self.arrays[2].read(start, stop + 1)
            values, columns = (array.read(int(starts[0]), int(starts[-1])) for array in self.arrays[:2])
            shape = stop - start, self.shape[1]
            return SparseRows.of(sparse.csr_array((values.astype(np.float64), columns, starts - starts[0]), shape))


@dataclass(frozen=True)
class Bundle:
    """Several named arrays in one input: a mapping, a .npz file or a Zarr group."""

    name: str
    shapes: dict[str, tuple[int, ...]]
    open_member: Callable[[str], Matrix]

    def member(self, name: str) -> Matrix:
        return self._only([name] if name in self.shapes else [], f"has no array {quoted(name)}")

    def points(self, label_names: Sequence[str]) -> Matrix:
        """Open the array that is evidently the points."""
        others = [name for name in self.shapes if name not in label_names]
        usual: list[str] = [name for name in ("points", "X") if name in others]
        candidates = usual or [name for name in others if len(self.shapes[name]) == 2] or others
        return self._only(candidates, "does not say which array is the points", f" Name one, as in {self.name}/NAME.")

    def labels(self) -> Matrix:
        """Open the array that is evidently the labels."""
        usual: list[str] = [name for name in ("labels", "y") if name in self.shapes]
        candidates = usual[:1] or self.labellings()
        return self._only(candidates, "does not say which array is the labels", " Name one with --label-column.")

    def labellings(self) -> list[str]:
        """List the arrays that may be labels."""
        if not self.shapes:
            raise InputError(f"{self.name} holds no arrays.")
        vectors = [name for name, shape in self.shapes.items() if shape and shape[1:] in ((), (1,))]
        return [name for name in vectors if name.startswith("label")] or vectors or list(self.shapes)

    def _only(self, candidates: list[str], problem: str, remedy: str = "") -> Matrix:
        if len(candidates) != 1:
            raise InputError(f"{self.name} {problem}; it holds {listing(sorted(self.shapes)) or 'no arrays'}.{remedy}")
        return self.open_member(candidates[0])


def rows_per_block(width: int) -> int:
    return max(1, _VALUES_PER_BLOCK // max(1, width))


def read_stacked(whole: Matrix, part: Callable[[int], Matrix], starts: Sequence[int], start: int, stop: int) -> Array:
    """Read a range of rows from numbered parts that lie end to end. `starts` ends with the number of all rows."""
    pieces = [
        part(at).read(max(0, start - starts[at]), min(stop, starts[at + 1]) - starts[at])
        for at in range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
    ]
    return np.concatenate([np.empty((0, *whole.shape[1:]), whole.dtype), *pieces])
