"""The merit of a labelling, and how it stands against chance. docs/tuning.md and docs/results.md give the reasons."""

import math

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.metrics import METRICS, Metric
from disco_dist.scoring.kernels.point_scores import Tally

# Lower values merge neighbouring clusters, and higher ones break up a dominant one.
INFORMATION_POWER = 0.6
EXPLAINED_POWER = 3
# Smaller clusters earn no more weight, or dust would outweigh real clusters in large data.
LEAST_SHARE = 0.01
CHANCE_ON_A_LINE = 0.5  # what the best labelling of uniform points stays below
STANDARD_ERRORS, LEAST_SEPARATION = 3, 0.01
AMPLE_DIMENSIONS = 10  # in more, gaps in density are rare


def merit(sizes: Array, mean_scores: Floats, metric: Metric, dimensions: int) -> float:
    """The merit of a labelling, from each cluster's size and mean DISCO score, with noise last.

    A point's score counts by the information in its label, so a cluster that holds nearly everything earns nearly
    nothing for lying far from a few outliers. Noise costs as far as its own score fails to justify it, and so do
    tiny clusters, which would otherwise be a free way to be rid of noise.
    """
    if not sizes[:-1].any():
        return -1.0
    scores, mass = np.nan_to_num(mean_scores), sizes / sizes.sum()
    explained = 1 - float((mass * (1 - np.maximum(scores, 0)))[np.append(is_dust(sizes)[:-1], True)].sum())
    # On a line no path leads round a chance gap, so any number of pieces scores well, and only the excess counts.
    chance = 1 - (1 - CHANCE_ON_A_LINE) ** metric.power if dimensions - metric.on_sphere <= 1 else 0
    return float(mass * _weights(sizes) @ (scores - chance)) * explained**EXPLAINED_POWER


def is_dust(sizes: Array) -> Array:
    return sizes < math.sqrt(sizes.sum()) / 2


def against_chance(tally: Tally) -> tuple[float, bool]:
    """The separation, and whether it is beyond that of shuffled labels.

    Shuffled, a point is on average as far from its own cluster as from any other, and its rival is the nearest of
    those. So its expected score is at most about 0, and no shuffle need be scored.
    """
    if not tally.size[:-1].any():
        return -1.0, False
    weights = _weights(tally.size)
    if not (whole := float(weights @ tally.size)):
        return 0.0, False
    separation = float(weights @ tally.total) / whole
    # The scores of a dominant cluster all hang on the few points outside it, so only those count as independent.
    outside = max(1, int(tally.size.sum() - tally.size[:-1].max()))
    variance = max(weights**2 @ tally.squares / whole**2, weights @ tally.squares / whole / outside)
    return separation, separation > max(LEAST_SEPARATION, STANDARD_ERRORS * math.sqrt(variance))


def next_step(metric: str, dimensions: int, is_standardized: bool, may_tune: bool = True) -> str:
    """What to try for a labelling that is not separated."""
    dimensions, has_one_unit = (
        1 if METRICS[metric].measure else dimensions,
        is_standardized or METRICS[metric].on_sphere,
    )
    fewer = AMPLE_DIMENSIONS if dimensions > AMPLE_DIMENSIONS else 2
    steps = [f"fewer dimensions, with --pca {fewer} (pca={fewer})"] * (dimensions > 2)
    steps += ["--standardize, if the columns' units differ"] * (dimensions > 1 and not has_one_unit)
    steps += ["tune, which searches for a labelling that is separated"] * may_tune
    return f"Try {'; or '.join(steps)}." if steps else ""


def _weights(sizes: Array) -> Floats:
    """The weight of a point, per cluster."""
    shares = sizes / sizes.sum()
    if len(sizes) > 2:  # as in DISCO, noise is a rival only to a lone cluster
        shares[:-1] = sizes[:-1] / sizes[:-1].sum()
    return information(shares)


def information(shares: Floats) -> Floats:
    """How much a label tells that this share of the points has."""
    return np.asarray(np.log(1 / shares.clip(LEAST_SHARE, 1)) ** INFORMATION_POWER)


def adjusted_rand_index(these: Indices, those: Indices) -> float:
    """The index with noise as one more group. scikit-learn's checks take far longer, and `tune` needs thousands."""
    one, other, both = (_pairs(labels) for labels in (these, those, (these.astype(np.int64) << 32) + those))
    expected = one * other / max(1, len(these) * (len(these) - 1) // 2)
    return 1.0 if one == other == both else (both - expected) / ((one + other) / 2 - expected)


def _pairs(labels: Array) -> int:
    sizes = np.unique(labels, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2
