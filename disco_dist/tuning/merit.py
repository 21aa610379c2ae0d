"""The rule that ranks candidates, and the test for structure. docs/tuning.md gives the reasons and the evidence."""

import math
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.geometry import Geometry

# Lower values merge neighbouring clusters, and higher ones break up a dominant one.
INFORMATION_POWER = 0.6
EXPLAINED_POWER = 3
# Smaller clusters earn no more weight, or dust would outweigh real clusters in large data.
LEAST_SHARE = 0.01
# What the best candidate of many uniform points stays below, in 1, 2, 3 and more dimensions.
CHANCE_SEPARATION = (0.5, 0.15, 0.1, 0.075)
# In any dimension, one cloud stands about this far apart from its own thin fringe.
FRINGE_SEPARATION, DOMINANT_SHARE = 0.25, 0.9
SAMPLING_ALLOWANCE = 2


class Merit(NamedTuple):
    value: float
    separation: float  # the weighted mean score: from -1 to 1, like DISCO
    chance: float  # the separation that sampling alone can give


def merit(sizes: Array, mean_scores: Floats, geometry: Geometry, dimensions: int) -> Merit:
    """From the size and mean DISCO score of each cluster, with noise last, and the space of the working coordinates.

    A point's score counts by the information in its label, so a cluster that holds nearly everything earns nearly
    nothing for lying far from a few outliers. Noise costs as far as its own score fails to justify it, and so do
    tiny clusters, which would otherwise be a free way to be rid of noise.
    """
    n_points, n_clustered = int(sizes.sum()), int(sizes[:-1].sum())
    if not n_clustered:
        return Merit(-1.0, -1.0, 1.0)
    scores, mass = np.nan_to_num(mean_scores), sizes / n_points
    shares = mass.copy()
    if len(sizes) > 2:  # as in DISCO, noise is a rival only to a lone cluster
        shares[:-1] = sizes[:-1] / n_clustered
    weights = mass * np.log(1 / np.maximum(shares, LEAST_SHARE)) ** INFORMATION_POWER
    separation = float(np.average(scores, weights=weights)) if weights.any() else 0.0
    left_over = np.append(sizes[:-1] < math.sqrt(n_points) / 2, True)
    explained = 1 - float((mass * (1 - np.maximum(scores, 0)))[left_over].sum())

    free = int(np.clip(dimensions - geometry.on_sphere, 1, len(CHANCE_SEPARATION)))
    level = CHANCE_SEPARATION[free - 1]
    # On a line no path leads round a chance gap, so any number of pieces scores well, and only the excess counts.
    excess = separation - _as_score(level, geometry) if free == 1 else separation
    value = excess * float(weights.sum()) * explained**EXPLAINED_POWER

    largest = int(sizes[:-1].max())
    if largest >= DOMINANT_SHARE * n_clustered:
        level = max(level, FRINGE_SEPARATION)
    level += SAMPLING_ALLOWANCE / (free * math.sqrt(max(n_points - largest, 1)))
    return Merit(value, separation, _as_score(min(level, 1), geometry))


def _as_score(contrast_of_lengths: float, geometry: Geometry) -> float:
    """A cosine distance is the square of a length, and so is a ratio of two of them."""
    return 1 - (1 - contrast_of_lengths) ** 2 if geometry.metric == "cosine" else float(contrast_of_lengths)
