"""Seeded awkward inputs, and access to the reference data that may lie beside the project."""

from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[3] / "shared" / "data"
SMALL_SETS = sorted(path.stem for path in SHARED.glob("*.npz") if not path.stem.startswith(("fashion", "islands")))
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data is not beside the project")

KINDS = ("gaussian", "grid", "duplicates", "heavy tails", "clumps", "moved", "sorted", "float32")


def awkward_points(rng, kind, count, dimensions):
    normal = rng.normal(size=(count, dimensions))
    clumps = (
        normal * rng.choice([0.01, 1], (count, 1)) + rng.normal(size=(6, dimensions))[rng.integers(0, 6, count)] * 20
    )
    return {
        "gaussian": normal,
        "grid": rng.integers(0, 4, (count, dimensions)).astype(float),
        "duplicates": normal[rng.integers(0, max(1, count // 6), count)],
        "heavy tails": rng.standard_cauchy((count, dimensions)) ** 3,
        "clumps": clumps,
        "moved": clumps + 1e9,
        "sorted": np.sort(normal, axis=0),
        "float32": clumps.astype(np.float32),
    }[kind]


def random_case(seed, dimensions=(1, 2, 2, 3, 7, 10, 11, 25, 40)):
    """Points, labels and options, covering every count of clusters from none to one per point."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 3, 9, 40, 150, 400], p=[0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.3]))
    points = awkward_points(rng, KINDS[seed % len(KINDS)], count, int(rng.choice(dimensions)))
    n_clusters = int(rng.choice([1, 2, 5, count // 3 + 1, count]))
    along = np.argsort(np.argsort(points[:, 0])) * n_clusters // count
    labels = along if rng.random() < 0.5 else rng.permutation(along)
    labels = np.where(rng.random(count) < rng.choice([0, 0.2, 0.9, 1], p=[0.3, 0.55, 0.1, 0.05]), -1, labels * 7 + 3)
    options = {
        "min_points": int(min(count, rng.choice([1, 2, 3, 5, 5, 12, 45]))),
        "block_size": int(rng.choice([count, count // 2 + 1, count // 9 + 1])),
    }
    return points, labels, options
