"""The one map from a user's rows to working coordinates, for the points of a tree and for new ones alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Mask
from disco_dist.errors import InputError, logger
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.points import spread_sample, spread_spans
from disco_dist.kernels import threads
from disco_dist.kernels.fingerprint import digest_sparse, inspect
from disco_dist.metrics import METRICS, Metric
from disco_dist.options import Settings
from disco_dist.space.reduction import Reduction, fit_reduction, steps_of
from disco_dist.sparse_rows import SparseRows

DOMINANT_SHARE = 0.95
VALUES_PER_THREAD = 1 << 22


class CheckedRows(NamedTuple):
    """Consecutive rows of the input, after any reduction."""

    rows: Any
    magnitude: Floats  # per row, its largest absolute value; inf if it cannot be measured
    digest: int  # their share of the input's fingerprint


@dataclass(frozen=True)
class Space:
    """All that is done to a row before it is measured: its columns, any reduction, and the metric with its scaling."""

    metric: Metric
    n_columns: int
    omits_rows: bool  # those that cannot be measured
    reduction: Reduction | None = None
    columns: list[str] | None = None
    variables: str | None = None  # a hash of AnnData's var_names
    origins: list[int] | None = None  # taken off large whole numbers; empty for none, None if a store does not tell
    may_round: bool = False  # working coordinates to the precision of the input

    @classmethod
    def fit(cls, source: PointSource, settings: Settings, open_runner: Callable[[], Runner] | None) -> Space:
        """The space for these points, not yet scaled. Without a runner it is fitted to a sample, for a plan."""
        metric, reduction = METRICS[settings.metric](), None
        if source.values_per_row and (settings.pca is None or metric.measure):
            metric = metric.for_sparse_rows()
        metric.check_request(source.shape, settings.method, settings.is_reduced or settings.smooth)
        if settings.is_reduced:
            reduction = fit_reduction(source, settings, open_runner)
        elif not (metric.measure or metric.on_globe):
            _warn_of_a_dominant_column(source)
        columns, origins = None if source.columns is None else list(source.columns), list(source.origins or ())
        variables = source.variables
        return cls(metric, source.shape[1], settings.nan_policy == "omit", reduction, columns, variables, origins)

    def attributes(self) -> dict[str, Any]:
        """What a store keeps of it beside the settings and `arrays`."""
        named = {name: getattr(self, name) for name in ("columns", "variables", "origins")}
        return named | {"exponent": self.metric.exponent, "sparse": len(self.metric.fields) > 1}

    def arrays(self) -> dict[str, Array]:
        return {} if self.reduction is None else self.reduction._asdict()

    @classmethod
    def load(
        cls, settings: Settings, n_columns: int, attributes: Mapping[str, Any], read: Callable[[str], Array]
    ) -> Space:
        """The space that a store keeps. `read` gives one of its `arrays`, flattened or not."""
        metric, reduction = stored_metric(settings, attributes["exponent"], attributes["sparse"]), None
        if settings.is_reduced:
            mean, scale, axes, explained = map(read, Reduction._fields)
            reduction = Reduction(mean, scale, axes.reshape(n_columns, settings.pca or 0), explained)
        columns, variables, origins = map(attributes.get, ("columns", "variables", "origins"))
        return cls(metric, n_columns, settings.nan_policy == "omit", reduction, columns, variables, origins)

    def for_tasks(self) -> Space:
        """This space without the columns' names, which for a wide table would outweigh all the rest."""
        return replace(self, columns=None)

    @property
    def width(self) -> int:
        """The number of columns after any reduction."""
        return (self.reduction and self.reduction.axes.shape[1]) or self.n_columns

    @property
    def dimensions(self) -> int:
        """The number of working coordinates."""
        return self.metric.dimensions(self.width)

    def dtype_of(self, source: PointSource) -> np.dtype[Any]:
        """The type of the rows that `read` gives."""
        return source.dtype if self.reduction is None else np.dtype(np.float64)

    def read(self, source: PointSource, span: slice) -> CheckedRows:
        """Read, reduce and check some rows. Raises InputError for a finite one that the metric cannot measure."""
        if self.reduction is None:
            rows, magnitude, digest = _inspected(
                self.metric.in_own_form(source.read(span.start, span.stop)), span.start
            )
        else:
            # A stored tree knows its points as they were given, since the reduction's last digits vary by machine.
            parts, digest = [], 0
            for step in steps_of(source, span):
                given = _inspected(source.read(step.start, step.stop), step.start)
                parts.append(self.reduction.apply(given.rows))
                digest = (digest + given.digest) % 2**64
            rows, magnitude, _ = _inspected(np.concatenate(parts), span.start)
        if self.omits_rows:
            magnitude[self.metric.lacks_direction(rows, magnitude)] = np.inf
        for is_bad, problem in self.metric.problems(rows, magnitude):
            if (is_bad := is_bad & (magnitude < np.inf)).any():
                raise InputError(f"row {span.start + int(is_bad.argmax()):,} of points {problem}.")
        return CheckedRows(rows, magnitude, digest)

    def map(self, source: PointSource, span: slice) -> tuple[Any, Mask, int]:
        """The working coordinates of the rows that can be measured, which rows those are, and the digest of all."""
        rows, magnitude, digest = self.read(source, span)
        is_usable = magnitude < np.inf
        return self.metric.to_working(rows if is_usable.all() else rows[is_usable], self.may_round), is_usable, digest

    def sample(self, source: PointSource) -> Floats:
        """Some dense points from all over the input, in working coordinates up to a factor."""
        rows, magnitude, _ = zip(
            *(self.read(source, span) for span in spread_spans(source.shape[0], self.width)), strict=True
        )
        sample, magnitudes = np.concatenate(rows).astype(np.float64), np.concatenate(magnitude)
        sample = sample[(magnitudes > 0) & (magnitudes < np.inf)]
        return np.asarray(self.metric.to_working(sample / np.abs(sample).max(initial=0)))

    def to_user(self, working: Floats) -> Floats:
        """The inverse of the scaling and of any shift. A reduction is not undone."""
        shift = np.array(self.origins, np.float64) if self.origins and self.reduction is None else 0
        return np.asarray(self.metric.unscaled(working) + shift)


def stored_metric(settings: Settings, exponent: int, of_sparse_rows: bool) -> Metric:
    metric = METRICS[settings.metric](exponent)
    return metric.for_sparse_rows() if of_sparse_rows else metric


def _inspected(rows: Any, first_row: int) -> CheckedRows:
    if isinstance(rows, SparseRows):
        places = (first_row + rows.row_of_value) * rows.width + rows.columns
        return CheckedRows(rows, rows.magnitudes(), int(digest_sparse(rows.values, places)))
    rows = rows.view()
    rows.flags.writeable = False  # one compiled version then serves read-only input too
    shares = threads.shares(max(1, len(rows)), VALUES_PER_THREAD // rows.shape[1] + 1)
    magnitudes, digests = zip(*threads.each(lambda own: inspect(rows[own], first_row + own.start), shares), strict=True)
    return CheckedRows(rows, np.concatenate(magnitudes), sum(map(int, digests)) % 2**64)


def _warn_of_a_dominant_column(source: PointSource) -> None:
    names = source.columns or ()
    if len(names) != source.shape[1] or len(names) < 2 or not len(sample := spread_sample(source)):
        return
    variances = (sample / (np.abs(sample).max() or 1)).var(axis=0)
    if variances.max() > DOMINANT_SHARE * variances.sum():
        logger.warning(
            "Column %s holds %.1f%% of the variance, so the others hardly count; "
            "if their units differ, pass --standardize (standardize=True).",
            quoted(names[variances.argmax()]),
            100 * variances.max() / variances.sum(),
        )
