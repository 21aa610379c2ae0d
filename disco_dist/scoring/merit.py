"""The merit of a labelling, and how it stands against chance. docs/tuning.md and docs/results.md give the reasons."""

import math
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.geometry import Geometry
from disco_dist.kernels.scoring.point_scores import Tally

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
STANDARD_ERRORS, LEAST_SEPARATION = 3, 0.01
AMPLE_DIMENSIONS = 10  # in more, gaps in density are rare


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
    weights = mass * _information(sizes)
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


def against_chance(tally: Tally) -> tuple[float, bool]:
    """The separation, and whether it is beyond that of shuffled labels.

    Shuffled, a point is on average as far from its own cluster as from any other, and its rival is the nearest of
    those. So its expected score is at most about 0, and no shuffle need be scored.
    """
    if not tally.size[:-1].any():
        return -1.0, False
    information = _information(tally.size)
    if not (whole := float(information @ tally.size)):
        return 0.0, False
    separation = float(information @ tally.total) / whole
    # The scores of a dominant cluster all hang on the few points outside it, so only those count as independent.
    outside = max(1, int(tally.size.sum() - tally.size[:-1].max()))
    variance = max(information**2 @ tally.squares / whole**2, information @ tally.squares / whole / outside)
    return separation, separation > max(LEAST_SEPARATION, STANDARD_ERRORS * math.sqrt(variance))


def next_step(dimensions: int, has_one_unit: bool) -> str:
    """For a labelling that is not separated."""
    fewer = AMPLE_DIMENSIONS if dimensions > AMPLE_DIMENSIONS else 2
    steps = [f"fewer dimensions, with --pca {fewer} (pca={fewer})"] * (dimensions > 2)
    steps += ["--standardize, if the columns' units differ"] * (dimensions > 1 and not has_one_unit)
    return f"Try {'; or '.join([*steps, 'tune, which searches for a labelling that is separated'])}."


def _information(sizes: Array) -> Floats:
    """The weight of a point, per cluster."""
    shares = sizes / sizes.sum()
    if len(sizes) > 2:  # as in DISCO, noise is a rival only to a lone cluster
        shares[:-1] = sizes[:-1] / sizes[:-1].sum()
    return np.asarray(np.log(1 / np.maximum(shares, LEAST_SHARE)) ** INFORMATION_POWER)


def _as_score(contrast_of_lengths: float, geometry: Geometry) -> float:
    """A cosine distance is the square of a length, and so is a ratio of two of them."""
    return 1 - (1 - contrast_of_lengths) ** 2 if geometry.metric == "cosine" else float(contrast_of_lengths)
