"""Read the input once: refuse what cannot be scored, fingerprint it, and draw a sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.prepare import Prepared
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.inputs.messages import counted
from disco_dist.kernels import threads
from disco_dist.space.space import Space


@dataclass(frozen=True)
class Scan:
    fingerprint: str
    space: Space  # now scaled
    sample: Array  # in working coordinates


@dataclass(frozen=True)
class _Span:
    digest: int
    magnitude: float
    n_not_finite: int
    first_not_finite: int
    sample: Array
    summary: Any  # the metric's


def scan(prepared: Prepared, runner: Runner) -> Scan:
    source, space, layout, search = prepared.source, prepared.space, prepared.plan.layout, prepared.plan.search
    n_rows, min_points = source.shape[0], search.blocks.settings.min_points
    shared = source, space.for_tasks(), layout.sample_size / n_rows, prepared.is_working
    slices = threads.slices(n_rows, layout.span_rows)
    spans = runner.map("Checking points", _scan_span, shared, slices, light_bytes=byte_count(source))
    n_not_finite = sum(span.n_not_finite for span in spans)
    if n_not_finite and not space.omits_rows:
        first = next(span.first_not_finite for span in spans if span.n_not_finite)
        raise InputError(
            f"points has NaN or inf in {counted(n_not_finite, 'row')}, first in row {first:,}; "
            "fix them, or leave them out with nan_policy='omit' (--nan-policy omit)."
        )
    if n_rows - n_not_finite < min_points:
        raise InputError(f"points has {n_rows - n_not_finite:,} finite rows, fewer than min_points={min_points}.")
    if not prepared.is_working:
        space.metric.check_whole([span.summary for span in spans])
        magnitude = max(span.magnitude for span in spans)
        space = replace(space, metric=space.metric.scaled_for(space.dtype_of(source), magnitude))
    space = replace(space, may_round=not search.proves_bounds)
    sample = space.metric.to_working(np.concatenate([span.sample for span in spans]), space.may_round)
    return Scan(fingerprint(source, [span.digest for span in spans]), space, sample)


def byte_count(source: PointSource) -> int:
    return source.shape[0] * (source.values_per_row or source.shape[1]) * source.dtype.itemsize


def fingerprint(source: PointSource, digests: list[int]) -> str:
    return f"{source.shape[0]}x{source.shape[1]}-{source.dtype.name}-{sum(digests) % 2**64:016x}"


def _scan_span(shared: tuple[PointSource, Space, float, bool], span: slice) -> _Span:
    source, space, sampled_share, is_working = shared
    rows, magnitude, digest = space.read(source, span)
    finite = magnitude < np.inf
    drawn = np.random.default_rng(span.start).choice(len(rows), round(sampled_share * len(rows)), replace=False)
    return _Span(
        digest,
        float(magnitude.max(where=finite, initial=0)),
        len(rows) - int(np.count_nonzero(finite)),
        span.start + int(finite.argmin()),
        rows[drawn[finite[drawn]]],
        None if is_working else space.metric.summarise(rows, span.start),
    )
