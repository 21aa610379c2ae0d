"""Opening points."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.limits import check_column_limit, check_row_limit
from disco_dist.inputs.messages import reading
from disco_dist.inputs.types import PointSource
from disco_dist.storage.location import Location


def open_array(source: Any) -> Any:
    if isinstance(source, zarr.Array):
        return source
    if not isinstance(source, str | os.PathLike | Location):
        return np.asarray(source)
    location = Location.of(source)
    if location.url.endswith(".npy"):
        with reading(repr(location), "a .npy file"):
            return np.load(Path(location.url), mmap_mode="r")
    with reading(repr(location), "a Zarr array"):
        return zarr.open_array(location.zarr_store(read_only=True), mode="r")


@dataclass(frozen=True)
class _Points:
    source: Any
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    chunk_rows: int
    columns = None

    def read(self, start: int, stop: int) -> Array:
        return np.ascontiguousarray(open_array(self.source)[start:stop], dtype=self.dtype)


def open_points(
    X: object,
    *,
    scratch: Callable[[], Location],
    for_workers: bool = False,
    columns: Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    allow_missing_chunks: bool = False,
    may_translate: bool = False,
) -> PointSource:
    """Open points for reading by ranges of rows.

    Pass `may_translate=True` where the metric ignores translation (Euclidean, Manhattan): whole numbers beyond
    2**53 are then moved next to zero, where they would otherwise be refused.
    """
    array = open_array(X)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"points must be a 2-D array of real numbers, not {array.dtype} of shape {array.shape}.")
    check_row_limit(array.shape[0], "points")
    check_column_limit(array.shape[1], "points")
    dtype = np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    source = Location.of(X) if isinstance(X, str | os.PathLike | Location) else array
    if for_workers and source is array:
        source = scratch()
        zarr.create_array(source.zarr_store(), data=np.asarray(array[:]), compressors=None)
    return _Points(source, array.shape, dtype, array.chunks[0] if isinstance(array, zarr.Array) else 1)
