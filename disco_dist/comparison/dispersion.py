"""The Calinski-Harabasz index: scatter between clusters over scatter within them."""

import math
from itertools import pairwise

import numpy as np

from disco_dist.arrays import Array
from disco_dist.comparison.members import Members, Value
from disco_dist.execution.runner import Runner
from disco_dist.kernels.indices import moments
from disco_dist.kernels.indices.moments import Moments

ROUND_BYTES = 32 << 20


def calinski_harabasz(members: Members, runner: Runner) -> Value:
    geometry = members.blocks.geometry
    if geometry.manhattan:
        return Value(math.nan, "it rests on variances, which the Manhattan metric does not have")
    within, centres = 0.0, []
    for clusters in _rounds(members):
        found = runner.map("Scatter of clusters", _block_moments, (members, clusters), members.occupied)
        names, parts = zip(*found, strict=True)
        whole = moments.merged(moments.concatenated(list(parts)), np.concatenate(names))
        within += float(whole.scatter.sum())
        centres.append(_pooled(whole._replace(scatter=np.zeros_like(whole.scatter))))
    if not within:
        return Value(math.nan, "no cluster has any extent")
    between = float(_pooled(moments.concatenated(centres)).scatter[0])
    ratio = between / within * (members.count - members.n_clusters) / (members.n_clusters - 1)
    return Value(ratio, "measured on unit vectors" if geometry.on_sphere else "")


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
