"""How alike two labellings are."""

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.kernels.codes import OMITTED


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
