"""A compact copy of a block's points, which keeps the distances between near neighbours to about a percent."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_index import BATCH, SHELL_SIZE

ALLOWED_ERROR = 0.01  # relative, of the reduced distances of nine in ten near pairs
PILOT_PAIRS = 128
SAMPLE_ROWS = 2000
MOST_COLUMNS_TO_ROTATE = 1024
FEWEST_COLUMNS_FOR_BYTES = 32  # fewer fit in two cache lines anyway
LARGEST_CODE = 1e15  # so that float32 can square it


class Coding(NamedTuple):
    """A point's code is `(point - origin) @ basis / step`."""

    origin: Floats
    basis: Floats  # the leading principal axes, or empty for all the points' own
    step: Floats  # one value

    def encode(self, points: Array) -> Array:
        moved = points - self.origin
        scaled = (moved @ self.basis if self.basis.size else moved) / self.step[0]
        return np.asarray(scaled.clip(-LARGEST_CODE, LARGEST_CODE, out=scaled), np.float32)


def compact(points: Array, manhattan: bool) -> tuple[Coding, Array, bool]:
    """The coding, the codes as float32, and whether they can be rounded to bytes. The points are in index order."""
    sample = points[:: -(-len(points) // SAMPLE_ROWS)].astype(np.float64)
    # By medians, so that neither an offset nor an outlier uses up float32's digits.
    origin = np.median(sample, axis=0)
    spreads = np.abs(sample - origin).max(axis=1)
    step = np.median(spreads[spreads > 0], keepdims=True) if spreads.any() else np.ones(1)
    these, those = _near_pairs(points)
    basis = np.empty((0, 0)) if manhattan else _leading_axes((sample - origin) / step, (these - those) / step)
    coding = Coding(origin, basis, step)

    codes = np.empty((len(points), basis.shape[1] or points.shape[1]), np.float32)
    batches = threads.slices(len(points), BATCH // 4)

    def encode(rows: slice) -> tuple[Array, Array]:
        codes[rows] = coding.encode(points[rows])
        return codes[rows].min(axis=0), codes[rows].max(axis=0)

    lows, highs = zip(*threads.each(encode, batches), strict=True)
    low = np.min(lows, axis=0)
    byte = float((np.max(highs, axis=0) - low).max()) / 255
    if codes.shape[1] < FEWEST_COLUMNS_FOR_BYTES or not byte or not len(these):
        return coding, codes, False
    in_bytes = Coding(origin + (basis @ low if basis.size else low) * step, basis, step * byte)
    query, target, power = in_bytes.encode(these), in_bytes.encode(those), 1 if manhattan else 2
    exact, rounded = ((np.abs(query - end) ** power).sum(axis=1) for end in (target, np.rint(target)))
    if np.mean(np.abs(rounded - exact) <= ALLOWED_ERROR * exact) < 0.9:
        return coding, codes, False
    codes -= low
    codes /= byte
    return in_bytes, codes, True


def as_bytes(codes: Array) -> Array:
    return np.add(codes, 0.5, out=np.empty(codes.shape, np.uint8), casting="unsafe")


def _near_pairs(points: Array) -> tuple[Floats, Floats]:
    """Some points, and for each the nearest different one among those that the index keeps beside it."""
    pairs = []
    for row in range(0, len(points), -(-len(points) // PILOT_PAIRS)):
        beside = points[max(0, row - SHELL_SIZE // 2) : row + SHELL_SIZE // 2]
        steps = np.subtract(beside, points[row], dtype=np.float64)
        if (squares := np.einsum("ij,ij->i", steps, steps)).any():
            pairs.append([points[row], beside[np.where(squares > 0, squares, np.inf).argmin()]])
    both = np.array(pairs, np.float64).reshape(-1, 2, points.shape[1])
    return both[:, 0], both[:, 1]


def _leading_axes(sample: Floats, steps: Floats) -> Floats:
    """As few as keep the lengths of these steps, or none if that does not save half of the columns."""
    if sample.shape[1] > MOST_COLUMNS_TO_ROTATE or not len(steps):
        return np.empty((0, 0))
    sample = sample.clip(-LARGEST_CODE, LARGEST_CODE)
    axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
    kept = np.cumsum(np.square(steps @ axes), axis=1)
    count = 1 + int(np.argmax(np.mean(kept >= (1 - ALLOWED_ERROR) * kept[:, -1:], axis=0) >= 0.98))
    return np.ascontiguousarray(axes[:, :count]) if 2 * count <= len(axes) else np.empty((0, 0))
