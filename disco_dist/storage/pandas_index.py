"""A pandas index as a table of a result. Parquet's bytes keep its levels, names and types, as Zarr's arrays cannot."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from disco_dist.arrays import Array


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
