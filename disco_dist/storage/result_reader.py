"""Reading one result lazily, from a store in which another may take its place at any time."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError, StoreError
from disco_dist.lazy import zarr
from disco_dist.storage.location import Location


@dataclass(frozen=True)
class StoredResult:
    location: Location
    attributes: Mapping[str, Any]

    def column(self, name: str) -> Any:
        with self._opened() as store:
            return zarr.open_array(store, path=name, mode="r", zarr_format=3)

    def table(self, name: str) -> dict[str, Array]:
        """Empty if the result has no such table."""
        if name not in self.attributes["members"]:
            return {}
        with self._opened() as store:
            fields: Any = zarr.open_group(store, path=name, mode="r", zarr_format=3).attrs["columns"]
            return {field: np.asarray(self.column(f"{name}/{field}")[...]) for field in fields}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from disco_dist.storage.pinned_store import PinnedStore

        try:
            yield PinnedStore(self.location, self.attributes)
        except StoreError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"{self.location} is damaged: part of it cannot be read; score again.") from error


def to_table(index: Any) -> dict[str, Array]:
    import pyarrow as pa

    levels = index.to_frame(index=False, name=list(map(str, range(index.nlevels))) if index.nlevels > 1 else "0")
    for level in levels:
        try:
            pa.array(levels[level])
        except (pa.ArrowException, OverflowError):  # objects of mixed or unknown types
            levels[level] = levels[level].map(str)
    levels.attrs["names"] = [name if isinstance(name, str | int | None) else str(name) for name in index.names]
    return {"parquet": np.frombuffer(levels.to_parquet(index=False), np.uint8)}


def from_table(table: Mapping[str, Array]) -> Any:
    """None for an empty table."""
    if not table:
        return None
    import pandas as pd

    levels = pd.read_parquet(io.BytesIO(table["parquet"].data))
    return levels.set_index(list(levels)).index.set_names(levels.attrs["names"])
