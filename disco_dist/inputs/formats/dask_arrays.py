"""Dask arrays."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.inputs.matrices.matrix import rows_per_block
from disco_dist.lazy import zarr

# Each call to compute repeats whatever work the chunks share, so it takes several blocks at once.
_BLOCKS_PER_COMPUTE = 4


class DaskMatrix:
    def __init__(self, name: str, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()  # It works in place, and the array is the user's.
        self.name = name
        self.shape: tuple[int, ...] = tuple(int(size) for size in array.shape)
        self.dtype: np.dtype[Any] = array.dtype
        self._array = array

    def blocks(self) -> Iterator[Array]:
        block_rows = rows_per_block(self.shape)
        step = max(_BLOCKS_PER_COMPUTE * block_rows, *self._array.chunks[0])
        for start in range(0, self.shape[0], step):
            rows = np.asanyarray(self._array[start : start + step].compute())
            yield from (rows[first : first + block_rows] for first in range(0, len(rows), block_rows))

    def store(self, convert: Callable[[Array], Array], target: "zarr.Array[Any]") -> None:
        """Write converted rows from wherever Dask computes them, each task to a chunk of its own."""
        aligned = self._array.rechunk((target.chunks[0], *self.shape[1:]))
        converted = aligned.map_blocks(
            convert,
            chunks=(aligned.chunks[0], target.shape[1:]),
            new_axis=[1] if aligned.ndim == 1 else None,
            meta=np.empty((0, 0), target.dtype),
        )
        converted.store(target, lock=False)
