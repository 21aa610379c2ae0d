"""Calinski-Harabasz and Davies-Bouldin, which set the spread about the clusters' means against that between them."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from disco_dist.arrays import Array
from disco_dist.comparison.kernels import moments
from disco_dist.comparison.kernels.moments import Moments
from disco_dist.comparison.members import FOLDER, Members, Value
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads

ROUND_BYTES = 32 << 20
MEANS = f"{FOLDER}/means"


def calinski_harabasz(members: Members, runner: Runner) -> Value:
    metric = members.blocks.metric
    if not metric.norm.is_squared:
        return Value(math.nan, "it rests on variances, which the Manhattan metric does not have")
    within, centres = 0.0, []
    for whole in _cluster_moments(members, runner):
        within += float(whole.scatter.sum())
        centres.append(_pooled(whole._replace(scatter=np.zeros_like(whole.scatter))))
    if not within:
        return Value(math.nan, "no cluster has any extent")
    between = float(_pooled(moments.concatenated(centres)).scatter[0])
    ratio = between / within * (members.count - members.n_clusters) / (members.n_clusters - 1)
    return Value(ratio, "measured on unit vectors" if metric.on_sphere else "")


def davies_bouldin(members: Members, runner: Runner) -> Value:
    metric = members.blocks.metric
    if not metric.norm.is_squared:
        return Value(math.nan, "it rests on means, which the Manhattan metric does not have")
    if members.n_clusters == members.count:
        return Value(math.nan, "every cluster is a single point")
    whole = moments.concatenated(list(_cluster_moments(members, runner)))
    members.records.write(MEANS, {"anchor": whole.anchor, "offset": whole.offset})
    found = runner.map("Distances to the means", _distances_to_means, members, runner.share_out(members.occupied))
    spread, means = np.sum(found, axis=0) / whole.size, (whole.anchor - whole.anchor[0]) + whole.offset
    worst = threads.each(
        partial(_worst_ratios, means, spread), threads.slices(len(means), max(1, ROUND_BYTES // 32 // len(means)))
    )
    if np.isnan(index := float(np.concatenate(worst).mean())):
        return Value(math.nan, "two clusters have the same mean")
    return Value(index, "measured on unit vectors" if metric.on_sphere else "")


def _distances_to_means(members: Members, numbers: list[int]) -> Array:
    (anchor, offset), total = members.records.view(MEANS, "anchor", "offset"), np.zeros(members.n_clusters)
    for block in numbers:
        points, (places, clusters) = members.blocks.points(block), members.of_block(block)
        for step in threads.slices(len(places), max(1, ROUND_BYTES // 32 // points.shape[1])):
            own = clusters[step]
            np.add.at(total, own, np.linalg.norm((points[places[step]] - anchor[own]) - offset[own], axis=1))
    return total


def _worst_ratios(means: Array, spread: Array, some: slice) -> Array:
    from scipy.spatial.distance import cdist  # slow to import

    apart = cdist(means[some], means)
    apart[apart == 0] = np.nan
    np.fill_diagonal(apart[:, some], np.inf)
    return np.asarray(((spread[some, None] + spread) / apart).max(axis=1))


def _cluster_moments(members: Members, runner: Runner) -> Iterator[Moments]:
    for clusters in _rounds(members):
        found = runner.map("Scatter of clusters", _block_moments, (members, clusters), members.occupied)
        names, parts = zip(*found, strict=True)
        yield moments.merged(moments.concatenated(list(parts)), np.concatenate(names))


def _rounds(members: Members) -> list[range]:
    """Ranges of clusters whose moments fit in memory. For many tiny clusters, they are as large as the points."""
    parts = np.zeros(members.n_clusters, np.int64)
    for block in members.occupied:
        parts[members.of_block(block)[1]] += 1  # once per block, however often a cluster is repeated
    rounds = np.cumsum(parts) * (16 * members.blocks.dimensions + 24) // ROUND_BYTES
    cuts = [0, *(np.flatnonzero(np.diff(rounds)) + 1).tolist(), members.n_clusters]
    return [range(start, stop) for start, stop in pairwise(cuts)]


def _block_moments(shared: tuple[Members, range], block: int) -> tuple[Array, Moments]:
    members, wanted = shared
    places, clusters = members.of_block(block)
    taken = (clusters >= wanted.start) & (clusters < wanted.stop)
    names, group = np.unique(clusters[taken], return_inverse=True)
    return names, moments.of_points(members.blocks.points(block), places[taken], group, len(names))


def _pooled(parts: Moments) -> Moments:
    return moments.merged(parts, np.zeros(len(parts.size), np.int32))
