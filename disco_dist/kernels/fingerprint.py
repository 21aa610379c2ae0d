"""One pass over raw rows, for what must be known before any costly work."""

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.kernels.jit import inlined, kernel


@inlined
def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(29))) * np.uint64(0xD6E8FEB86659FD93)
    return value ^ (value >> np.uint64(32))


@kernel
def digest_sparse(values: Floats, places: Array) -> np.uint64:
    """The hash that `inspect` gives, for the stored values of sparse rows."""
    digest = np.uint64(0)
    for entry in range(len(values)):
        digest += _mix(np.float64(values[entry]).view(np.uint64) + _mix(~np.uint64(places[entry])))
    return digest


@kernel
def inspect(rows: Array, first_row: int) -> tuple[Floats, np.uint64]:
    """Each row's largest magnitude (inf if any value is not finite), and a hash of the values and their places.

    Hashes add up modulo 2**64, so the total does not depend on how the input is chunked.
    """
    magnitude = np.empty(len(rows))
    digest = np.uint64(0)
    infinity = np.float64(np.inf).view(np.uint64)
    for row in range(len(rows)):
        largest, place = np.uint64(0), (first_row + row) * rows.shape[1]
        for axis in range(rows.shape[1]):
            bits = np.float64(rows[row, axis]).view(np.uint64)
            largest = max(largest, bits & np.uint64(0x7FFF_FFFF_FFFF_FFFF))  # NaN's bits lie above infinity's
            digest += _mix(bits + _mix(np.uint64(place + axis + 1)))
        magnitude[row] = np.uint64(min(largest, infinity)).view(np.float64)
    return magnitude, digest
