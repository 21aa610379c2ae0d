"""Searches that features make without a dendrogram: among points in working coordinates, or on the input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Mask
from disco_dist.blocks import Blocks
from disco_dist.building import pipeline, preflight
from disco_dist.building.prepare import prepare, prepare_working
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.metrics import Metric
from disco_dist.options import Options, with_defaults
from disco_dist.reading import Input
from disco_dist.search.interface import Search
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.scratch import Scratch

_NAN_ROW = np.array([np.nan]), np.zeros(1, np.int32), np.ones(1, np.int64)
_FIRST_ROWS = 1024


@dataclass(frozen=True)
class WorkingPoints(PointSource):
    """The rows of anything that is sliced like an array, such as `Blocks`."""

    values: Any
    left_out: Mask | None

    @classmethod
    def of(cls, values: Any, left_out: Mask | None) -> WorkingPoints:
        first = values[: None if isinstance(values, SparseRows) else _FIRST_ROWS]
        values_per_row = len(first.values) // len(first) + 1 if isinstance(first, SparseRows) else 0
        return cls(values, left_out, shape=values.shape, dtype=first.dtype, values_per_row=values_per_row)

    def read(self, start: int, stop: int) -> Any:
        points, left_out = self.values[start:stop], None if self.left_out is None else self.left_out[start:stop]
        if not isinstance(points, SparseRows):
            return np.ascontiguousarray(points if left_out is None else np.where(left_out[:, None], np.nan, points))
        if left_out is None:
            return points
        # A row that is left out gives way to one that holds NaN.
        marked: Any = np.concatenate([points, SparseRows.from_fields(*_NAN_ROW, points.width)])
        return marked[np.where(left_out, len(points), np.arange(len(points)))]


@contextmanager
def search_among(
    points: Any, metric: Metric, n_neighbours: int | None, options: Mapping[str, Any], left_out: Mask | None = None
) -> Iterator[Search]:
    """Index points that are in the metric's working coordinates, since a finished tree keeps no index.

    With `n_neighbours`, the search's blocks have lists of that many others. `options` are those of `build_tree`, and
    by default ask for the exact method on threads.
    """
    metric = metric.of_working()
    given = {"method": "exact", **options, "client": options.get("client") or False}
    given |= {"standardize": False, "pca": None, "smooth": False}
    asked = with_defaults(given, min_points=(n_neighbours or 0) + 1, metric=metric.name)
    prepared = prepare_working(WorkingPoints.of(points, left_out), metric, asked)
    with Scratch.inside(asked["scratch"]) as scratch:
        yield pipeline.run(prepared, asked, scratch, last="partition" if n_neighbours is None else "neighbours").search


@contextmanager
def blocks_of(given: Input, options: Options) -> Iterator[tuple[Blocks, Runner]]:
    """The input's points in blocks, with no neighbours, and a runner that keeps to their plan."""
    options = with_defaults(preflight.where_to_run(options, given.points), min_points=1, method="exact")
    with Scratch.inside(options["scratch"]) as scratch:
        with Scratch.inside(options["scratch"]) as staging:
            prepared = prepare(given, options, staging)
            blocks = pipeline.run(prepared, options, scratch, last="partition").blocks
        with prepared.runner() as runner:
            yield blocks, runner
