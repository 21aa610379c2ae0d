"""A new search among points that are already in a tree's working coordinates. A finished tree keeps no index."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, TypedDict, cast

import numpy as np

from disco_dist.arrays import Array, Indices, Mask
from disco_dist.building import pipeline
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Search
from disco_dist.execution.resources import ClientOption
from disco_dist.geometry import Geometry
from disco_dist.options import PathOption, with_defaults
from disco_dist.settings import Settings
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.scratch import Scratch

_NAN_ROW = np.array([np.nan]), np.zeros(1, np.int32), np.ones(1, np.int64)


class MemoryOptions(TypedDict, total=False):
    """The options of `build_tree` that bound a search's memory and place its temporary data."""

    block_size: int | None
    memory_limit: str | int | None
    scratch: PathOption


def memory_options(options: Mapping[str, Any]) -> MemoryOptions:
    return cast(MemoryOptions, {name: options.get(name) for name in MemoryOptions.__annotations__})


@dataclass(frozen=True)
class PointsByPosition:
    """A tree's points, sliced like an array."""

    blocks: Blocks
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, blocks: Blocks) -> "PointsByPosition":
        return cls(blocks, blocks.points(0).dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.n_points, self.blocks.dimensions

    def __getitem__(self, span: slice) -> Array:
        blocks, (start, stop, _) = self.blocks, span.indices(self.blocks.n_points)
        first, last = blocks.block_of(np.array([start, stop - 1])).tolist()
        return np.concatenate(
            [
                blocks.points(block)[max(0, start - blocks.starts[block]) : stop - blocks.starts[block]]
                for block in range(first, last + 1)
            ]
        )


@dataclass(frozen=True)
class WorkingPoints:
    """A PointSource of anything that is sliced like an array."""

    values: Any
    left_out: Mask | None = None
    chunk_rows: int = 1
    chunk_bytes: int = 0
    columns: None = None
    origins: None = None
    index: None = None
    row_order: None = None

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.values.shape
        return rows, columns

    @property
    def values_per_row(self) -> int:
        if isinstance(values := self.values, PointsByPosition):
            return values.blocks.row_values // 2 * values.blocks.is_sparse
        return len(values.values) // len(values) + 1 if isinstance(values, SparseRows) else 0

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values.dtype
        return dtype

    def read(self, start: int, stop: int) -> Any:
        points, left_out = self.values[start:stop], None if self.left_out is None else self.left_out[start:stop]
        if not isinstance(points, SparseRows):
            return np.ascontiguousarray(points if left_out is None else np.where(left_out[:, None], np.nan, points))
        if left_out is None:
            return points
        # A row that is left out gives way to one that holds NaN.
        marked: Any = np.concatenate([points, SparseRows.from_fields(*_NAN_ROW, points.width)])
        return marked[np.where(left_out, len(points), np.arange(len(points)))]


def search_again(
    points: WorkingPoints,
    settings: Settings,
    n_neighbours: int | None,
    scratch: Scratch,
    client: ClientOption,
    memory: MemoryOptions,
) -> tuple[Search, Indices]:
    """The search, and the row of `points` at each of its positions. Without `n_neighbours`, it only has its index."""
    changes = {"min_points": (n_neighbours or 0) + 1, "nan_policy": "omit", "standardize": False, "pca": None}
    metric = Geometry(settings.metric).working_metric
    options = with_defaults(asdict(settings) | changes, metric=metric, client=client or False, **memory)
    built, _ = pipeline.run(points, options, scratch, last="partition" if n_neighbours is None else "neighbours")
    return built.search, np.concatenate([built.blocks.rows(block) for block in built.blocks.numbers])
