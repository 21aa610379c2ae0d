"""Measure the approximate method against the exact one on the user's own data."""

import time
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from disco_dist.api import build
from disco_dist.arrays import Array
from disco_dist.inputs import Labels, without_rows
from disco_dist.kernels import threads
from disco_dist.options import Options, TreeOptions, takes_options, with_defaults
from disco_dist.reading import Input, labelled_input, open_source
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.scratch import Scratch


@takes_options
def verify(
    X: Any,
    labels: Any = None,
    *,
    min_points: int = 5,
    sample: int | None = None,
    noise_label: object = -1,
    label_column: str | None = None,
    **given_options: Unpack[TreeOptions],
) -> dict[str, Any]:
    """Score by both methods, on `sample` random rows if given."""
    options = with_defaults(given_options, min_points=min_points)
    given, encoded = labelled_input(X, labels, label_column, noise_label, options)
    n_rows = len(encoded.codes)
    if sample is not None and sample < n_rows:
        rows = np.sort(np.random.default_rng(options["random_state"]).choice(n_rows, sample, replace=False))
        points = _sampled(given, rows, options)
        points = points.on_columns() if isinstance(points, SparseRows) else points
        given, encoded = Input(points), _labels_at(encoded, rows)
        options = with_defaults(options, columns=None, exclude_columns=[])
    results, seconds = {}, {}
    for method in ("approximate", "exact"):
        started = time.perf_counter()
        with build(given, with_defaults(options, method=method)) as tree:
            results[method] = tree.score(encoded)
            tree.discard()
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
        "estimated_error": approximate.summary["error"],
        "audit": approximate.audit,
    }


def _labels_at(labels: Labels, rows: Array) -> Labels:
    unsampled = np.ones(len(labels.codes), bool)
    unsampled[rows] = False
    kept = without_rows(labels, unsampled)
    return replace(kept, codes=kept.codes[rows], index=None, row_order=None)


def _sampled(given: Input, rows: Array, options: Options) -> Any:
    with Scratch.inside(options["scratch"]) as scratch:
        source = open_source(given, options, scratch)
        spans = threads.slices(source.shape[0], max(source.chunk_rows, 1024 // source.chunk_rows * source.chunk_rows))
        wanted = zip(spans, np.split(rows, np.searchsorted(rows, [span.stop for span in spans])), strict=False)
        return np.concatenate([source.read(span.start, span.stop)[own - span.start] for span, own in wanted])
