"""Read the input once: refuse what cannot be scored, fingerprint it, and draw a sample."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.plan import Layout
from disco_dist.building.reduction import ReducedPoints, as_given
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.geometry import Geometry
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads
from disco_dist.kernels.fingerprint import digest_sparse, inspect
from disco_dist.settings import Settings
from disco_dist.sparse_rows import SparseRows


@dataclass(frozen=True)
class Scan:
    fingerprint: str
    geometry: Geometry
    sample: Array  # in working coordinates


@dataclass(frozen=True)
class _Span:
    digest: int
    magnitude: float
    n_not_finite: int
    first_not_finite: int
    sample: Array


def scan(source: PointSource, settings: Settings, layout: Layout, runner: Runner, rescale: bool = True) -> Scan:
    n_rows = source.shape[0]
    shared = (source, settings, layout.sample_size / n_rows)
    slices = threads.slices(n_rows, layout.span_rows)
    spans = runner.map("Checking points", _scan_span, shared, slices, light_bytes=byte_count(source))
    n_not_finite = sum(span.n_not_finite for span in spans)
    if n_not_finite and settings.nan_policy == "raise":
        first = next(span.first_not_finite for span in spans if span.n_not_finite)
        raise InputError(
            f"points has NaN or inf in {n_not_finite:,} row{'s' * (n_not_finite > 1)}, first in row {first:,}; "
            "fix them, or leave them out with nan_policy='omit' (--nan-policy omit)."
        )
    if n_rows - n_not_finite < settings.min_points:
        raise InputError(
            f"points has {n_rows - n_not_finite:,} finite rows, fewer than min_points={settings.min_points}."
        )
    geometry = Geometry(settings.metric)
    if rescale:
        geometry = geometry.scaled_for(source.dtype, max(span.magnitude for span in spans))
    return Scan(
        fingerprint(source, [span.digest for span in spans]),
        geometry,
        geometry.to_working(np.concatenate([span.sample for span in spans]), settings.method),
    )


def byte_count(source: PointSource) -> int:
    return source.shape[0] * (source.values_per_row or source.shape[1]) * source.dtype.itemsize


def fingerprint(source: PointSource, digests: list[int]) -> str:
    source = as_given(source)
    return f"{source.shape[0]}x{source.shape[1]}-{source.dtype.name}-{sum(digests) % 2**64:016x}"


def read_usable(source: PointSource, span: slice, settings: Settings) -> tuple[Array, Array, int]:
    """Like `read_rows`. Where rows may be omitted, those without a direction count as not finite."""
    rows, magnitude, digest = read_rows(source, span)
    if settings.nan_policy == "omit":
        magnitude[Geometry(settings.metric).lacks_direction(rows, magnitude)] = np.inf
    return rows, magnitude, digest


def read_rows(source: PointSource, span: slice) -> tuple[Array, Array, int]:
    """The rows, their largest magnitudes (inf if not finite), and their share of the fingerprint."""
    if isinstance(source, ReducedPoints):
        parts, total = [], 0
        for step in source.steps(span.start, span.stop):
            unreduced, _, own_digest = read_rows(source.given, step)
            parts.append(source.reduction.apply(unreduced))
            total += own_digest
        return (rows := np.concatenate(parts)), inspect(rows, span.start)[0], total % 2**64
    given: Any = source.read(span.start, span.stop)
    if isinstance(given, SparseRows):
        places = (span.start + given.row_of_value) * given.width + given.columns
        return cast(Array, given), given.magnitudes(), int(digest_sparse(given.values, places))
    rows = given.view()
    rows.flags.writeable = False  # one compiled version then serves read-only input too
    magnitude, digest = inspect(rows, span.start)
    return rows, magnitude, int(digest)


def _scan_span(shared: tuple[PointSource, Settings, float], span: slice) -> _Span:
    source, settings, sampled_share = shared
    rows, magnitude, digest = read_usable(source, span, settings)
    Geometry(settings.metric).check(rows, magnitude, span.start)
    finite = magnitude < np.inf
    drawn = np.random.default_rng(span.start).choice(len(rows), round(sampled_share * len(rows)), replace=False)
    return _Span(
        digest,
        float(magnitude.max(where=finite, initial=0)),
        len(rows) - int(np.count_nonzero(finite)),
        span.start + int(finite.argmin()),
        rows[drawn[finite[drawn]]],
    )
