"""The checks on a matrix of distances, for the metric "precomputed"."""

from collections.abc import Callable

import numpy as np

from disco_dist.arrays import Floats
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads

VALUES_PER_STEP = 1 << 22
ROUNDING = 1e-3  # of the largest distance; those that come from float32 products are that rough
ASYMMETRY = 1e-5


def check_distances(source: PointSource, open_runner: Callable[[], Runner] | None) -> None:
    """Without a runner, only its shape."""
    n_rows, width = source.shape
    if n_rows != width:
        raise InputError(
            f"metric 'precomputed' takes a square matrix of distances, but points has {n_rows:,} rows and {width:,} "
            "columns."
        )
    if open_runner is None:
        return
    steps = threads.slices(n_rows, source.chunk_rows * max(1, VALUES_PER_STEP // width // source.chunk_rows))
    with open_runner() as runner:
        parts = runner.map("Checking distances", _weighted_sums, source, runner.share_out(steps))
    by_row, by_column, diagonal = np.sum(parts, axis=0)
    if diagonal.max() > ROUNDING * by_row.max() / _weights(width).sum():
        raise InputError(
            f"row {diagonal.argmax():,} of points is {diagonal.max():g} from itself; metric 'precomputed' takes "
            "distances, with zeros on the diagonal, and not similarities."
        )
    if (is_uneven := np.abs(by_row - by_column) > ASYMMETRY * by_row).any():
        raise InputError(
            f"points is not symmetric: row {is_uneven.argmax():,} differs from that column; pass (D + D.T) / 2."
        )


def _weights(count: int) -> Floats:
    return np.random.default_rng(0).random(count)


def _weighted_sums(source: PointSource, steps: list[slice]) -> Floats:
    """Under random weights, a row and its column have the same sum only if they are the same."""
    weights, sums = _weights(source.shape[1]), np.zeros((3, source.shape[1]))
    for step in steps:
        rows = source.read(step.start, step.stop)
        if (is_bad := ~((rows >= 0) & (rows < np.inf)).all(axis=1)).any():
            raise InputError(
                f"row {step.start + is_bad.argmax():,} of points has a distance that is negative, NaN or inf; "
                "metric 'precomputed' needs them all."
            )
        sums[0, step], sums[2, step] = rows @ weights, rows.diagonal(step.start)
        sums[1] += weights[step] @ rows
    return sums
