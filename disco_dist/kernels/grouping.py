"""A counting sort."""

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.kernels.jit import kernel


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
