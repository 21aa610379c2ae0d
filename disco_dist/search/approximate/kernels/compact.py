"""A compact copy of a block's points, which keeps the distances between near neighbours to about a percent."""

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.kernels import threads
from disco_dist.search.products.kernels.cell_index import BATCH

ALLOWED_ERROR = 0.01  # relative, of the reduced distances of nine in ten near pairs
PILOT_PAIRS, BESIDE = 128, 256
SAMPLE_ROWS = 2000
MOST_COLUMNS_TO_ROTATE = 1024
FEWEST_COLUMNS_FOR_BYTES = 32  # fewer fit in two cache lines anyway
LARGEST_CODE = 1e14  # so that float32 can square it


def compact(points: Array) -> tuple[Array, bool]:
    """The copy as float32, and whether it could be rounded to bytes too. The points are in index order."""
    sample = points[:: -(-len(points) // SAMPLE_ROWS)].astype(np.float64)
    # By medians, so that neither an offset nor an outlier uses up float32's digits.
    origin = np.median(sample, axis=0)
    spreads = np.abs(sample - origin).max(axis=1)
    step = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
    these, those = _near_pairs(points)
    basis = _leading_axes((sample - origin) / step, (these - those) / step)

    # Each step in the points' own precision, since a difference of two such numbers is rounded only once.
    origin, axes, scale = origin.astype(points.dtype), basis.astype(points.dtype), points.dtype.type(step)

    def moved(some: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled = (some - origin) / scale
        scaled.clip(-LARGEST_CODE, LARGEST_CODE, out=scaled)
        return np.asarray(scaled @ axes if axes.size else scaled)

    copy = np.empty((len(points), basis.shape[1] or points.shape[1]), np.float32)

    def fill(rows: slice) -> tuple[Array, Array]:
        copy[rows] = moved(points[rows])
        return copy[rows].min(axis=0), copy[rows].max(axis=0)

    lows, highs = zip(*threads.each(fill, threads.slices(len(points), BATCH // 4)), strict=True)
    byte = float((np.max(highs, axis=0) - np.min(lows, axis=0)).max()) / 255
    if copy.shape[1] < FEWEST_COLUMNS_FOR_BYTES or not byte or not len(these):
        return copy, False
    query, target = moved(these) / byte, moved(those) / byte
    exact, rounded = (np.square(query - end).sum(axis=1) for end in (target, np.rint(target)))
    return copy, bool(np.mean(np.abs(rounded - exact) <= ALLOWED_ERROR * exact) >= 0.9)


def _near_pairs(points: Array) -> tuple[Floats, Floats]:
    """Some points, and for each the nearest different one among those that the index keeps beside it."""
    pairs = []
    for row in range(0, len(points), -(-len(points) // PILOT_PAIRS)):
        beside = points[max(0, row - BESIDE) : row + BESIDE]
        steps = np.subtract(beside, points[row], dtype=np.float64)
        if (squares := np.einsum("ij,ij->i", steps, steps)).any():
            pairs.append([points[row], beside[np.where(squares > 0, squares, np.inf).argmin()]])
    both = np.array(pairs, np.float64).reshape(-1, 2, points.shape[1])
    return both[:, 0], both[:, 1]


def _leading_axes(sample: Floats, steps: Floats) -> Floats:
    """The fewest principal axes that keep the steps' lengths, or none if that does not halve the columns."""
    if sample.shape[1] > MOST_COLUMNS_TO_ROTATE or not len(steps):
        return np.empty((0, 0))
    sample = sample.clip(-LARGEST_CODE, LARGEST_CODE)
    axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    kept = np.cumsum(np.square(steps @ axes), axis=1)
    count = 1 + int(np.argmax(np.mean(kept >= (1 - ALLOWED_ERROR) * kept[:, -1:], axis=0) >= 0.98))
    return np.ascontiguousarray(axes[:, :count]) if 2 * count <= len(axes) else np.empty((0, 0))
