"""The rule that ranks candidates, and the test for structure. docs/tuning.md gives the reasons and the evidence."""

import math
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.geometry import Geometry

# Smaller clusters earn no more weight, or dust would outweigh real clusters in large data.
LEAST_SHARE = 0.01
# What the best candidate of many uniform points stays below, in 1, 2, 3 and more dimensions.
CHANCE_SEPARATION = (0.5, 0.15, 0.1, 0.075)
SAMPLING_ALLOWANCE = 2


class Merit(NamedTuple):
    value: float
    separation: float  # the weighted mean score: from -1 to 1, like DISCO
    n_outside_largest: int


def merit(sizes: Array, mean_scores: Floats) -> Merit:
    """From the size and mean DISCO score of each cluster, with noise last.

    A point's score counts by the root of the information in its label, so a cluster that holds nearly everything
    earns nearly nothing for lying far from a few outliers. Noise is discounted as far as its score fails to justify it.
    """
    n_points, n_clustered = int(sizes.sum()), int(sizes[:-1].sum())
    if not n_clustered:
        return Merit(-1.0, -1.0, 0)
    scores, mass = np.nan_to_num(mean_scores), sizes / n_points
    shares = mass.copy()
    if len(sizes) > 2:  # as in DISCO, noise is a rival only to a lone cluster
        shares[:-1] = sizes[:-1] / n_clustered
    weights = mass * np.sqrt(np.log(1 / np.maximum(shares, LEAST_SHARE)))
    earned = float((weights * scores).sum())
    explained = 1 - float(mass[-1]) * (1 - max(float(scores[-1]), 0))
    separation = earned / float(weights.sum()) if weights.any() else 0.0
    return Merit(earned * explained**2, separation, n_points - int(sizes[:-1].max()))


def chance_separation(geometry: Geometry, dimensions: int, n_outside_largest: int) -> float:
    """The separation that sampling alone can give. Chance gaps widen with fewer dimensions and fewer points."""
    free = int(np.clip(dimensions - geometry.on_sphere, 1, len(CHANCE_SEPARATION)))
    level = min(1.0, CHANCE_SEPARATION[free - 1] + SAMPLING_ALLOWANCE / (free * math.sqrt(max(n_outside_largest, 1))))
    # A cosine distance is the square of a length, and so is a ratio of two of them.
    return 1 - (1 - level) ** 2 if geometry.metric == "cosine" else level
