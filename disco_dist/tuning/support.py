"""How far the density supports a clustering that was picked from many. docs/tuning.md gives the reasons."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.clustering.density_peaks import basins
from disco_dist.clustering.density_sample import LINKS, Density, DensitySample
from disco_dist.clustering.kernels import climbing
from disco_dist.kernels.codes import NOISE
from disco_dist.scoring.merit import information, is_dust
from disco_dist.tree import Tree

LINE_DIMENSION = 1.2
EXPLAINED_POWER = 2
FENCE, FENCE_K = 3, 20  # Tukey's outer one, in interquartile ranges
TAIL_SHARE = 0.012  # a Gaussian has 1% beyond it
BIN, GAP_ERRORS = 0.5, 5


class Support(NamedTuple):
    value: float
    significance: float  # of the second most prominent cluster, since any density has one peak


def chance_prominence(sample: DensitySample) -> float:
    """In standard errors: one more than the largest of n normal errors. On a line, the saddle is an extreme too."""
    level = 1 + math.sqrt(2 * math.log(len(sample.rows)))
    return level * (math.sqrt(2) if sample.near(LINKS).dimension < LINE_DIMENSION else 1)


def sure_peaks(sample: DensitySample) -> Indices:
    """Per point of the sample, the one that it climbs to, among peaks that no background has by chance."""
    return next(basins(sample.near(FENCE_K), [2 * chance_prominence(sample)]))


def weigh(tree: Tree, sample: DensitySample, peaks: Indices, labels: Indices, sizes: Array, scores: Floats) -> Support:
    """`peaks` are the sure ones. The sizes and mean scores are per cluster, with noise last."""
    if not (n_clusters := len(sizes) - 1):
        return Support(0.0, 0.0)
    own, linking = labels[sample.rows], sample.near(LINKS)
    filled = own.copy()
    climbing.spread_labels(filled, linking.densest_first, linking.links)
    prominence = _by_scores(tree, labels, sizes, scores, linking.dimension)
    if n_clusters == 1:  # as in DISCO, its rival is the noise
        shares, prominence = sizes / sizes.sum(), np.full(2, prominence.min())
        worth, significance = 1 + scores, float(prominence[0])
    else:
        by_scale = [_by_valleys(filled, n_clusters, sample.at(k)) for k in sample.scales]
        prominence = np.max([prominence[:-1], *by_scale], axis=0)
        shares = np.bincount(filled + 1, sample.weights, n_clusters + 1)[1:] / sample.weights.sum()
        worth, significance = 1 + scores[:-1], float(np.sort(prominence)[-2])
    confidence = ndtr(prominence - chance_prominence(sample))
    # A cluster that nothing speaks for must not make the others look smaller, and so more telling, than they are.
    is_doubtful = (confidence < 0.5) & (worth < 1)
    rest = shares[~is_doubtful].sum() if (~is_doubtful).sum() > 1 else 1
    value = shares * information(shares / (rest or 1)) @ (confidence * worth)

    # Outliers should be noise. Other noise and dust cost as far as their own scores fail to justify them.
    left_over = sizes / sizes.sum() * is_dust(sizes)
    is_outlier = _outliers(filled, sample.near(FENCE_K).log)
    # However sparse, noise that climbs to a peak of its own is a cluster that was missed.
    is_missed = (own == NOISE) & (own[peaks] == NOISE)
    left_over[-1] = np.average((own == NOISE) & ~is_outlier & ~is_missed, weights=sample.weights)
    wrong = np.average(is_missed + ((own != NOISE) & is_outlier) / 2, weights=sample.weights)
    explained = max(0, 1 - left_over @ (1 - scores.clip(0)) - wrong)
    return Support(float(value * explained**EXPLAINED_POWER), significance)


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


def _outliers(labels: Indices, log_density: Floats) -> Array:
    """The points that are far sparser than the rest of their cluster, if there are more than its tail explains."""
    ascending, sizes = log_density[np.lexsort((log_density, labels))], np.bincount(labels + 1)
    starts = np.cumsum(sizes) - sizes
    low, middle, high = (
        ascending[(starts + (sizes - 1).clip(0) * share).round().astype(int)] for share in (0.25, 0.5, 0.75)
    )
    # Much noise would drag the quartiles down, but it then has a level of its own.
    background = _background_level(log_density)
    fence = np.maximum(low - FENCE * (high - low), np.where(middle > background, background, -np.inf))
    is_outlier = log_density < fence[labels + 1]
    return np.asarray(is_outlier & (is_outlier.mean() > TAIL_SHARE))


def _background_level(log_density: Floats) -> float:
    """The lowest clear gap in the histogram of the log densities, or -inf."""
    counts, edges = np.histogram(log_density, np.arange(log_density.min(), log_density.max() + 2 * BIN, BIN))
    rims = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    is_gap = np.sqrt(2 * rims) - np.sqrt(2 * counts) > GAP_ERRORS
    if not is_gap.any():
        return -np.inf
    first = int(is_gap.argmax())
    return float(edges[first + counts[first : first + is_gap[first:].argmin()].argmin()] + BIN / 2)
