"""The merit of a labelling, and how it stands against chance. docs/internals/ranking.md gives the reasons."""

import math

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.metrics import Metric
from disco_dist.scoring.kernels.point_scores import Tally

# Lower values merge neighbouring clusters, and higher ones break up a dominant one.
INFORMATION_POWER = 0.6
EXPLAINED_POWER = 3
CHANCE_ON_A_LINE = 0.5  # what the best labelling of uniform points stays below
STANDARD_ERRORS, LEAST_SEPARATION = 3, 0.01


def merit(tally: Tally, metric: Metric, dimensions: int) -> float:
    """The measure by which `compare` ranks. The metric and the dimensions are those of the working coordinates.

    A point's score counts by the information in its label, so a cluster that holds nearly everything earns nearly
    nothing for lying far from a few outliers. A wrong label earns 0, however wrong, as it does in the Rand index.
    """
    sizes = tally.size
    if not sizes[:-1].any():
        return -1.0
    # On a line no path leads round a chance gap, so any number of pieces scores well, and only the excess counts.
    chance = 1 - (1 - CHANCE_ON_A_LINE) ** metric.power if dimensions - metric.on_sphere <= 1 else 0
    earned = float(_weights(sizes) @ (tally.positive - chance * sizes) / sizes.sum())
    return earned * explained(sizes, tally.total / sizes.clip(1)) ** EXPLAINED_POWER


def explained(sizes: Array, mean_scores: Floats) -> float:
    """1, less the share of noise that its own score fails to justify. Tiny clusters count, or they would be free."""
    is_left_over = np.append(sizes[:-1] < math.sqrt(sizes.sum()) / 2, True)
    return 1 - float(sizes * is_left_over @ (1 - mean_scores.clip(0)) / sizes.sum())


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


def _weights(sizes: Array) -> Floats:
    """The weight of a point, per cluster."""
    shares = sizes / sizes.sum()
    if len(sizes) > 2:  # as in DISCO, noise is a rival only to a lone cluster
        shares[:-1] = sizes[:-1] / sizes[:-1].sum()
    return information(shares)


def information(shares: Floats) -> Floats:
    """How much a label tells that this share of the points has."""
    return np.asarray(np.log(1 / np.where(shares > 0, shares.clip(max=1), 1)) ** INFORMATION_POWER)
