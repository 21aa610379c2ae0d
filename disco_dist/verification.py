"""Measure the approximate method against the exact one on the user's own data."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from disco_dist.api import build_tree, labels_for, same_length
from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.geometry import Geometry
from disco_dist.inputs import Labels, PointSource, open_points, without_rows
from disco_dist.kernels import threads
from disco_dist.storage.scratch import Scratch


def verify(
    X: Any,
    labels: Any = None,
    *,
    sample: int | None = None,
    noise_label: object = -1,
    label_column: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score by both methods, on `sample` random rows if given. Options are those of `build_tree`."""
    encoded, own_column = labels_for(X, labels, label_column, noise_label)
    n_rows = len(encoded.codes)
    if sample is not None and sample < n_rows:
        reading: dict[str, Any] = {
            name: options.pop(name) for name in ("columns", "allow_missing_chunks") if name in options
        }
        reading |= Geometry(options.get("metric", "euclidean")).reading
        rows = np.sort(np.random.default_rng(options.get("random_state", 0)).choice(n_rows, sample, replace=False))
        X, own_column = _sampled(X, rows, n_rows, own_column, options.get("scratch"), reading), None
        encoded = _labels_at(encoded, rows)
    results, seconds = {}, {}
    for method in ("approximate", "exact"):
        started = time.perf_counter()
        with build_tree(X, method=method, label_column=own_column, on_plan=same_length(encoded), **options) as tree:
            results[method] = tree.score(encoded)
        seconds[method] = time.perf_counter() - started
    exact, approximate = results["exact"], results["approximate"]
    errors = np.abs(approximate.samples - exact.samples)
    return {
        **exact.summary,
        "subset": len(encoded.codes) < n_rows,
        "approximate_score": approximate.score,
        "mean_error": abs(approximate.score - exact.score),
        "p99_error": float(np.nanquantile(errors, 0.99)),
        "max_error": float(np.nanmax(errors)),
        "exact_seconds": seconds["exact"],
        "approximate_seconds": seconds["approximate"],
        "audit": approximate.audit,
    }


def _labels_at(labels: Labels, rows: Array) -> Labels:
    unsampled = np.ones(len(labels.codes), bool)
    unsampled[rows] = False
    kept = without_rows(labels, unsampled)
    return replace(kept, codes=kept.codes[rows])


def _sampled(
    X: Any, rows: Array, n_labels: int, label_column: str | None, folder: Any, reading: dict[str, Any]
) -> Array:
    scratch = Scratch.inside(folder)
    try:
        source = open_points(X, scratch=scratch.fresh, label_column=label_column, **reading)
        if source.shape[0] != n_labels:
            raise InputError(
                f"labels has {n_labels:,} rows but points has {source.shape[0]:,}; pass one label per point."
            )
        return np.concatenate(
            [_rows_within(source, rows, span) for span in threads.slices(n_labels, source.chunk_rows)]
        )
    finally:
        scratch.remove()


def _rows_within(source: PointSource, rows: Array, span: slice) -> Array:
    wanted = rows[np.searchsorted(rows, span.start) : np.searchsorted(rows, span.stop)]
    return np.asarray(source.read(span.start, span.stop)[wanted - span.start])
