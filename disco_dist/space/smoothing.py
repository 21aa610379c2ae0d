"""`smooth`: each point moves to the mean of its neighbours, several times. See docs/reference/spaces.md."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.lazy import sparse
from disco_dist.metrics import Metric
from disco_dist.sparse_rows import SparseRows

NEIGHBOURS, STEPS, COMPONENTS = 30, 4, 48
ROWS_AT_ONCE = 8192


def neighbour_count(n_points: int) -> int:
    """The neighbours in a mean, the point included. Few points get fewer, or they would all end in one place."""
    return min(NEIGHBOURS, math.isqrt(n_points))


def neighbour_means(neighbours: Indices, width: int, parts: Iterable[tuple[int, Floats]]) -> Floats:
    """`parts` gives the values of all the points, a run at a time, each with the number of its first point."""
    totals = np.zeros((len(neighbours), width))

    def add(first: int, values: Floats, rows: slice) -> None:
        is_here = ((places := neighbours[rows] - first) >= 0) & (places < len(values))
        starts = np.append(0, is_here.sum(axis=1).cumsum())
        links = sparse.csr_array((np.ones(starts[-1]), places[is_here], starts), (len(places), len(values)))
        totals[rows] += links @ values

    for part in parts:
        threads.each(partial(add, *part), threads.slices(len(totals), ROWS_AT_ONCE))
    return np.divide(totals, neighbours.shape[1], out=totals)


def after_last_step(means: Floats, metric: Metric) -> Floats:
    """The smoothed points. Under a metric of directions they are directions again, now from the data's centre."""
    if metric.on_sphere:
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        np.divide(means, lengths, out=means, where=lengths > 0)
    return means


class Components(NamedTuple):
    """The principal components that are averaged. A mean commutes with the projection, which can thus come first."""

    centre: Floats
    axes: Floats
    columns: Array | None  # of sparse rows: those that the axes have

    @classmethod
    def fit(cls, sample: Any, count: int = COMPONENTS) -> Self:
        from sklearn.decomposition import PCA  # slow to import

        columns = np.union1d(sample.columns, [0]) if isinstance(sample, SparseRows) else None
        matrix = sample.astype(np.float64) if columns is None else sample.on_columns(columns)
        centre, spread = matrix.mean(axis=0), (matrix.max(axis=0) - matrix.min(axis=0)).max()
        if matrix.shape[1] <= count or not spread:
            return cls(centre, np.eye(len(centre), min(len(centre), count)), columns)
        count = min(count, matrix.shape[0] - 1)
        return cls(centre, PCA(count, random_state=0).fit(matrix / spread).components_.T.copy(), columns)

    def of(self, points: Any) -> Floats:
        if self.columns is None:
            return np.asarray((points - self.centre) @ self.axes)
        return np.asarray(points.on_columns(self.columns) @ self.axes - self.centre @ self.axes)


class Smoothing(NamedTuple):
    """What maps a new point: it takes the mean of its neighbours' values. Both arrays may be stored ones."""

    points: Any  # before smoothing, in the working coordinates of the user's metric
    values: Any  # of each of them, before the last step
    metric: Metric  # of the smoothed points


def smoothing_expression(points: str, metric: Metric, n_points: int, width: int) -> str:
    """The same by scikit-learn, for an expression that gives the points."""
    count = neighbour_count(n_points)
    graph = f"kneighbors_graph({points}, {count}, metric={metric.name!r}, include_self=True)"
    projected = f"PCA({width}).fit_transform({metric.working_expression(points)})"
    means = f"(W := {graph} / {count}) @ {'(W @ ' * (STEPS - 1)}{projected}{')' * (STEPS - 1)}"
    return f"normalize({means})" if metric.on_sphere else means
