"""`standardize` and `pca`: an affine map of the rows, fitted by tasks and applied wherever they are read."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xxhash

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.inputs.points import spread_sample
from disco_dist.kernels import threads
from disco_dist.lazy import sparse
from disco_dist.options import MOST_PCA_COLUMNS, Settings
from disco_dist.sparse_rows import SparseRows

# The rows are cut by their shape alone, so that neither chunks nor workers change the order of any sum.
VALUES_PER_STEP, MOST_TASKS, RESULT_VALUES = 2**22, 256, 2**24
SVD_VALUES, SVD_RANGES, SVD_AXES_VALUES = 2**23, 64, 2**26
SMALLEST_RANGE = 1e-130


class Reduction(NamedTuple):
    """A row becomes `(row - mean) / scale`, times `axes` if there are any."""

    mean: Floats
    scale: Floats
    axes: Floats  # (columns, components)
    explained: Floats  # per component, its share of the variance

    def apply(self, rows: Any) -> Floats:
        if isinstance(rows, SparseRows):
            if not self.mean.any() and (self.scale == 1).all() and self.axes.size:
                return np.asarray(rows.on_columns() @ self.axes)
            rows = rows.on_columns().toarray()  # new points, for a tree of dense ones
        reduced, axes = np.empty((len(rows), self.axes.shape[1] or rows.shape[1])), self.axes.T.copy()
        for step in threads.slices(len(rows), max(1, VALUES_PER_STEP // 16 // rows.shape[1])):
            with np.errstate(invalid="ignore"):
                scaled = (rows[step] - self.mean) / self.scale
                # Not by BLAS, whose rounding depends on a row's place, so that equal rows stay equal.
                reduced[step] = np.einsum("ij,kj->ik", scaled, axes) if axes.size else scaled
        return reduced

    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in self))


def steps_of(source: PointSource, span: slice) -> list[slice]:
    """Cut a span into steps for reading, since memory is planned for the reduced rows and not the given ones."""
    chunks = max(1, VALUES_PER_STEP // (source.values_per_row or source.shape[1]) // source.chunk_rows)
    starts = range(span.start, span.stop, chunks * source.chunk_rows)
    return [slice(start, stop) for start, stop in pairwise([*starts, span.stop])]


class _Moments(NamedTuple):
    size: int
    mean: Floats
    scatter: Floats  # per column, or for principal components per pair of them
    lowest: Floats
    highest: Floats


def fit_reduction(source: PointSource, settings: Settings, open_runner: Callable[[], Runner] | None) -> Reduction:
    """Fit the reduction by tasks, or without a runner to a sample."""
    n_rows, width = source.shape
    _check(settings, source)
    if source.values_per_row:
        return _truncated_svd(source, settings.pca or 0)
    has_pairs = settings.pca is not None
    if open_runner is None:
        moments = _of_rows(spread_sample(source), has_pairs)
    else:
        steps = threads.slices(n_rows, max(1, VALUES_PER_STEP // width))
        n_tasks = min(MOST_TASKS, max(2, RESULT_VALUES // width ** (1 + has_pairs)))
        shares = [steps[some] for some in threads.slices(len(steps), -(-len(steps) // n_tasks))]
        with open_runner() as runner:
            moments = reduce(_merged, runner.map("Measuring columns", _of_steps, (source, has_pairs), shares))
    _check_squares(moments, settings)
    return _fit(moments, settings)


def _truncated_svd(source: PointSource, count: int) -> Reduction:
    """The reduction of sparse rows, which centring would make dense. It is fitted here, to a sample of many."""
    n_rows, width = source.shape
    steps = threads.slices(n_rows, max(1, SVD_VALUES // SVD_RANGES // source.values_per_row))
    sample: Any = np.concatenate(
        [source.read(step.start, step.stop) for step in steps[:: -(-len(steps) // SVD_RANGES)]]
    )
    sample = sample[sample.magnitudes() < np.inf]
    used, axes = np.unique(sample.columns), np.zeros((width, count))
    if count >= min(len(sample), len(used)):
        raise InputError(f"pca is {count:,}, but points has {len(sample):,} rows and {len(used):,} columns in use.")
    matrix = sample.on_columns(used) / np.abs(sample.values).max()
    _, strengths, directions = sparse.linalg.svds(
        matrix, count, v0=np.random.default_rng(0).normal(size=min(matrix.shape))
    )
    axes[used] = signed(directions[np.argsort(-strengths)].T)
    variance = matrix.power(2).sum() / len(sample) - np.square(matrix.mean(axis=0)).sum()
    return Reduction(np.zeros(width), np.ones(width), axes, (matrix @ axes[used]).var(axis=0) / (variance or 1))


def signed(axes: Floats) -> Floats:
    """The axes with their largest entry positive, since an axis may point either way."""
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))


def _check(settings: Settings, source: PointSource) -> None:
    n_rows, width = source.shape
    if source.values_per_row and settings.standardize:
        raise InputError("standardize would make sparse points dense; scale them first, as with MaxAbsScaler.")
    if settings.pca is not None and settings.pca > min(n_rows, width):
        raise InputError(
            f"pca is {settings.pca:,}, but points has {n_rows:,} rows and {width:,} columns; ask for fewer."
        )
    most = SVD_AXES_VALUES // (settings.pca or 1) if source.values_per_row else MOST_PCA_COLUMNS
    if settings.pca is not None and width > most:
        raise InputError(f"pca takes up to {most:,} columns, and points has {width:,}; reduce them first.")


def _check_squares(moments: _Moments, settings: Settings) -> None:
    ranges = (moments.highest - moments.lowest)[moments.lowest < moments.highest]
    # Without standardize, a narrow column beside a wide one counts for nothing anyway.
    is_tiny = len(ranges) and (ranges.min() if settings.standardize else ranges.max()) < SMALLEST_RANGE
    if is_tiny or not np.isfinite(moments.scatter).all():
        size = "small" if is_tiny else "large"
        raise InputError(f"points has values too {size} to square, as standardize and pca must; rescale the data.")


def _of_steps(shared: tuple[PointSource, bool], steps: list[slice]) -> _Moments:
    source, has_pairs = shared
    return reduce(_merged, (_of_rows(source.read(step.start, step.stop), has_pairs) for step in steps))


def _of_rows(rows: Array, has_pairs: bool) -> _Moments:
    """The moments of the finite rows."""
    rows = rows[np.isfinite(rows).all(axis=1)].astype(np.float64, copy=False)
    extremes = rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        rows -= (mean := rows.sum(axis=0) / max(1, len(rows)))
        return _Moments(len(rows), mean, rows.T @ rows if has_pairs else np.square(rows).sum(axis=0), *extremes)


def _merged(one: _Moments, other: _Moments) -> _Moments:
    size, step = one.size + other.size, other.mean - one.mean
    share = other.size / max(1, size)
    with np.errstate(over="ignore", invalid="ignore"):
        between = (np.outer(step, step) if one.scatter.ndim == 2 else step**2) * (one.size * share)
        scatter = one.scatter + other.scatter + between
    extremes = np.minimum(one.lowest, other.lowest), np.maximum(one.highest, other.highest)
    return _Moments(size, one.mean + share * step, scatter, *extremes)


def _fit(moments: _Moments, settings: Settings) -> Reduction:
    scatter = moments.scatter if settings.pca is None else moments.scatter.diagonal()
    scale = np.ones(len(scatter))
    if settings.standardize:  # the scatter of a constant column is mere rounding
        varies = moments.lowest < moments.highest
        scale[varies] = np.sqrt(scatter[varies] / moments.size)
    if settings.pca is None:
        return Reduction(moments.mean, scale, np.empty((len(scale), 0)), np.empty(0))
    variances, axes = np.linalg.eigh(moments.scatter / np.outer(scale, scale))
    axes = signed(axes[:, ::-1][:, : settings.pca])
    return Reduction(moments.mean, scale, axes, variances[::-1][: settings.pca].clip(0) / (variances.sum() or 1))
