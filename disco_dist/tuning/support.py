"""How far the density supports a clustering that was picked from many. docs/tuning.md gives the reasons."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.clustering.density_sample import LINKS, Density, DensitySample
from disco_dist.clustering.kernels import climbing
from disco_dist.scoring.merit import explained, information
from disco_dist.tree import Tree

LINE_DIMENSION = 1.2


class Support(NamedTuple):
    value: float
    significance: float  # of the second most prominent cluster, since any density has one peak


def chance_prominence(sample: DensitySample) -> float:
    """In standard errors: one more than the largest of n normal errors. On a line, the saddle is an extreme too."""
    level = 1 + math.sqrt(2 * math.log(len(sample.rows)))
    return level * (math.sqrt(2) if sample.near(LINKS).dimension < LINE_DIMENSION else 1)


def weigh(tree: Tree, sample: DensitySample, labels: Indices, sizes: Array, scores: Floats) -> Support:
    """The support of a labelling, from each cluster's size and mean score, with noise last."""
    if not (n_clusters := len(sizes) - 1):
        return Support(0.0, 0.0)
    linking, shares = sample.near(LINKS), sizes / sizes.sum()
    prominence = _by_scores(tree, labels, sizes, scores, linking.dimension)
    if n_clusters == 1:  # as in DISCO, its rival is the noise
        prominence[:] = prominence.min()
    else:
        climbing.spread_labels(filled := labels[sample.rows], linking.densest_first, linking.links)
        by_scale = [_by_valleys(filled, n_clusters, sample.at(k)) for k in sample.scales]
        prominence = np.max([prominence[:-1], *by_scale], axis=0)
        shares = np.bincount(filled + 1, sample.weights, n_clusters + 1)[1:] / sample.weights.sum()
    confidence, own_scores = ndtr(prominence - chance_prominence(sample)), scores[: len(shares)]
    # A background that is called a cluster must not make the others look smaller, and so more telling, than they are.
    credible = shares @ np.maximum(confidence, own_scores > 0)
    value = shares * information(shares / (credible or 1)) @ (confidence * (1 + own_scores))
    return Support(float(value) * explained(sizes, scores), float(np.sort(prominence)[-2]))


def _by_valleys(labels: Indices, n_clusters: int, density: Density) -> Floats:
    """Per cluster, how many standard errors its peak stands above its highest border with another."""
    peak = climbing.highest_points(labels, n_clusters, density.densest_first)
    saddle = climbing.highest_saddles(labels, n_clusters, density.log, density.links)
    if (is_apart := saddle == -np.inf).any():
        saddle[is_apart] = climbing.highest_saddles(labels, n_clusters, density.log, density.long_links)[is_apart]
    # A cluster that touches none counts k neighbours against 0, and the root of a Poisson count has an error of 1/2.
    depth = np.where(saddle > -np.inf, density.log[peak] - saddle, 2)
    # With a denser point among its k neighbours, the highest point lies on another cluster's slope.
    depth[(peak < 0) | (density.log[density.long_links[peak]] > density.log[peak, None]).any(axis=1)] = 0
    return np.asarray(depth / density.error)


def _by_scores(tree: Tree, labels: Indices, sizes: Array, scores: Floats, dimension: float) -> Floats:
    """The same from the mean scores, for clusters too small for the sample. Duplicates are no further evidence."""
    counts = np.full(len(scores), float(tree.settings.min_points))
    if len(heaped := labels[tree.core_distances == 0]):
        counts *= 1 - np.bincount(heaped % len(sizes), minlength=len(sizes)) / sizes.clip(1)
    log_ratio = -np.log1p(-scores.clip(0, 1 - 1e-9)) / tree.metric.power
    return np.asarray(dimension * log_ratio * np.sqrt(counts))
