"""How far the density supports a clustering that was picked from many. docs/internals/ranking.md gives the reasons."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.clustering.density_sample import LINKS, Density, DensitySample
from disco_dist.clustering.kernels import climbing
from disco_dist.report.text import AMPLE_DIMENSIONS
from disco_dist.scoring.merit import STANDARD_ERRORS, explained, information
from disco_dist.sparse_rows import SparseRows
from disco_dist.tree import Tree

SMOOTHING_FACTOR = 2  # smoothed points share their neighbours, so chance clumps among them are more prominent


class Support(NamedTuple):
    value: float
    significance: float  # of the second most prominent cluster, since any density has one peak
    is_mostly_sure: bool = False  # most points lie in clusters that beat chance, or are justified noise
    only_pair: tuple[int, ...] = ()  # those clusters, if there are just two


def chance_prominence(sample: DensitySample) -> float:
    """What any of n normal errors exceeds as rarely as one does STANDARD_ERRORS. On a line, so does the saddle."""
    level = -float(ndtri(ndtr(-STANDARD_ERRORS) / len(sample.rows)))
    level *= SMOOTHING_FACTOR if sample.is_smoothed else 1
    return level * (math.sqrt(2) if round(sample.near(LINKS).dimension) <= 1 else 1)


def weigh(tree: Tree, sample: DensitySample, labels: Indices, sizes: Array, scores: Floats, merit: float) -> Support:
    """The support of a labelling, from its merit and each cluster's size and mean score, with noise last."""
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
    sure_share, accounted = float(shares @ confidence), explained(sizes, scores)
    if sample.is_smoothed:  # real clusters then have gaps, which merit sees. Elsewhere they may touch, and score 0.
        value = merit * sure_share
    else:
        # A background that is called a cluster must not make the others look smaller, and so more telling.
        credible = shares @ np.maximum(confidence, own_scores > 0)
        value = float(shares * information(shares / (credible or 1)) @ (confidence * (1 + own_scores))) * accounted
    sure = tuple(np.flatnonzero(confidence[:n_clusters] > 0.5).tolist())
    return Support(value, float(np.sort(prominence)[-2]), sure_share * accounted > 0.5, sure if len(sure) == 2 else ())


def are_ends_of_one_cloud(tree: Tree, sample: DensitySample, labels: Indices, pair: tuple[int, ...]) -> bool:
    """Whether two clusters are only the two ends of an elongated cloud, at which its directions gather.

    Take the line through their means. A unit vector's step along it, over its length across it, does not depend on
    the length that it had. For one Gaussian, that ratio has one peak.
    """
    blocks = tree.smoothing.points if tree.smoothing else tree.blocks
    if not (pair and blocks.metric.on_sphere) or blocks.metric.on_globe:
        return False
    positions, row_at = blocks.find(sample.rows)
    positions = positions[np.argsort(row_at[positions])]
    with tree.runner() as runner:
        points: Any = blocks.gather(runner, "Sampling", positions, Blocks.points)[0]
    points = points.on_columns(np.unique(points.columns)) if isinstance(points, SparseRows) else points
    # Half of them give the line, or in many dimensions it would part any two sets.
    own, is_fitted = labels[row_at[positions]], np.random.default_rng(0).random(len(positions)) < 0.5
    one, other = (points[(own == cluster) & is_fitted].sum(axis=0) for cluster in pair)
    # Side by side in few dimensions, they may be shapes that no line parts.
    may_be_shapes = one @ other >= 0 and blocks.dimensions <= AMPLE_DIMENSIONS and not tree.smoothing
    if may_be_shapes or not (one.any() and other.any()):
        return False
    line = one / np.linalg.norm(one) - other / np.linalg.norm(other)
    along = points[~is_fitted] @ line / np.linalg.norm(line)
    ratio = along / np.sqrt((1 - along**2).clip(1e-12))
    low, high = sorted(np.quantile(ratio[own[~is_fitted] == cluster], [0.5, 0.25, 0.75]).tolist() for cluster in pair)
    # Windows from one median to the other, each no wider than the middle half of either cluster.
    apart, spread = high[0] - low[0], min(low[2] - low[1], high[2] - high[1])
    steps = int(np.clip(np.ceil(apart / (spread or np.inf)), 2, len(ratio)))
    counts = np.sqrt(np.histogram(ratio, low[0] + (np.arange(steps + 2) - 0.5) * apart / steps)[0])
    return bool(min(counts[0], counts[-1]) - counts.min() < STANDARD_ERRORS / math.sqrt(2))


def _by_valleys(labels: Indices, n_clusters: int, density: Density) -> Floats:
    """Per cluster, how many standard errors its peak stands above its highest border with another."""
    peak, densest_last = np.full(n_clusters + 1, -1), density.densest_first[::-1]
    peak[labels[densest_last]] = densest_last  # the last one stays, and NOISE takes the spare place
    peak = peak[:-1]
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
