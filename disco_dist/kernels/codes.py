"""Integer codes: those of rows in no cluster, and grouping, looking up and comparing by code. Clusters count from 0."""

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.kernels.jit import kernel

NOISE = -1
OMITTED = -2


@kernel
def group_by(keys: Indices, n_groups: int) -> tuple[Indices, Array]:
    """The places of the keys by group, ascending within each, and the groups' sizes. Negative keys are left out."""
    sizes = np.zeros(n_groups, np.int64)
    for key in keys:
        if key >= 0:
            sizes[np.uint32(key)] += 1
    filled, total = np.empty(n_groups, np.int64), 0
    for group in range(n_groups):
        filled[group], total = total, total + sizes[group]
    order = np.empty(total, np.int32)
    for place, key in enumerate(keys):
        if key >= 0:
            order[filled[np.uint32(key)]] = place
            filled[np.uint32(key)] += 1
    return order, sizes


@kernel
def look_up(table: Array, keys: Indices) -> Array:
    """`table[keys]`, without the int64 copy of the keys that NumPy makes."""
    values = np.empty(len(keys), table.dtype)
    for place in range(len(keys)):
        values[place] = table[np.uint32(keys[place])]
    return values


def adjusted_rand_index(these: Indices, those: Indices) -> float:
    """The index with noise as one more group. scikit-learn's checks take far longer, and `tune` needs thousands."""
    one, other = pairs_together(these), pairs_together(those)
    both = _pairs(np.unique((these.astype(np.int64) << 32) + those, return_counts=True)[1])
    expected = one * other / max(1, len(these) * (len(these) - 1) // 2)
    return 1.0 if one == other == both else (both - expected) / ((one + other) / 2 - expected)


def pairs_together(labels: Indices) -> int:
    return _pairs(np.bincount(labels - OMITTED))


def _pairs(sizes: Array) -> int:
    return int(sizes @ (sizes - 1)) // 2
