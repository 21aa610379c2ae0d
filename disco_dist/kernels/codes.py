"""Integer codes: those of rows in no cluster, and grouping and looking up by a code. Clusters count from 0."""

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
