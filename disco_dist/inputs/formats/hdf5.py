"""Arrays in an HDF5 file, which needs the extra `anndata`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import blocks_by_range
from disco_dist.inputs.messages import reading
from disco_dist.storage.location import Location


@dataclass(frozen=True)
class Hdf5Address:
    location: Location
    path: str = ""

    def __truediv__(self, name: str) -> "Hdf5Address":
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return f"{self.location!r}{self.path}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """For one read at a time, so that the user can rewrite the file afterwards."""
        try:
            import h5py
        except ImportError:
            raise InputError(f"{self.location!r} is HDF5; for .h5ad, install 'disco-dist[anndata]'.") from None
        location = self.location
        with reading(str(self), "HDF5"), location.fs.open(location.path) as file, h5py.File(file, "r") as root:
            yield root[self.path or "/"]


@dataclass(frozen=True)
class Hdf5Matrix:
    address: Hdf5Address
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_portable = True
    chunk_rows = 1

    @property
    def name(self) -> str:
        return str(self.address)

    def read(self, start: int, stop: int) -> Array:
        with self.address.opened() as array:
            return np.asarray(
                (array.asstr(errors="backslashreplace") if self.dtype.kind in "OS" else array)[start:stop]
            )

    def blocks(self) -> Iterator[Array]:
        return blocks_by_range(self)
