"""How alike candidates are, from the labels of a few rows."""

from collections.abc import Sequence

import numpy as np

from disco_dist.arrays import Array, Indices

SKETCH_ROWS = 2000
SIMILAR = 0.9


def sketched_rows(n_rows: int) -> Array:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, SKETCH_ROWS), replace=False)


def agreement(these: Indices, those: Indices) -> float:
    """The adjusted Rand index. scikit-learn's checks take far longer than this, and thousands are compared."""
    one, other, both = (_pairs(labels) for labels in (these, those, (these.astype(np.int64) << 32) + those))
    expected = one * other / max(1, len(these) * (len(these) - 1) // 2)
    return 1.0 if one == other == both else (both - expected) / ((one + other) / 2 - expected)


def _pairs(labels: Array) -> int:
    sizes = np.unique(labels, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


def similar_ranks(best_first: Sequence[Indices]) -> list[int]:
    """Per sketch, the best rank that it is a mere variant of, or else its own. Ranks count from 1."""
    leaders: dict[int, Indices] = {}
    ranks = []
    for rank, sketch in enumerate(best_first, 1):
        ranks.append(next((first for first, other in leaders.items() if agreement(sketch, other) >= SIMILAR), rank))
        leaders.setdefault(ranks[-1], sketch)
    return ranks
