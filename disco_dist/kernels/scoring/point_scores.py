"""DISCO per point and per cluster, from the distances of `cluster_distances`."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.jit import inlined, kernel
from disco_dist.kernels.scoring.li_chao import Offers
from disco_dist.kernels.tree.dendrogram import Dendrogram

ROUNDING = 1e-12  # a and b are often equal, yet summed in different orders


class Tally(NamedTuple):
    """Per cluster, with noise last."""

    size: Array
    total: Floats
    below_zero: Array


@inlined
def contrast(larger_is_good: float, smaller_is_good: float) -> float:
    scale = max(larger_is_good, smaller_is_good)
    return (larger_is_good - smaller_is_good) / scale if scale > 0 else 0.0


@kernel
def sparsest_rows(codes: Indices, core: Floats, n_clusters: int) -> Array:
    """Per cluster, with noise last: the first row of the largest core distance, or -1."""
    largest, rows = np.full(n_clusters + 1, -1.0), np.full(n_clusters + 1, -1, np.int64)
    for row in range(len(codes)):
        if codes[row] >= NOISE and core[row] > largest[codes[row]]:
            largest[codes[row]], rows[codes[row]] = core[row], row
    return rows


def nearest_other(offers: Offers, codes: Indices, row_slot: Indices) -> tuple[Floats, Indices]:
    """b and the rival cluster per row: NaN and -1 where there is none."""
    other_mean, rival = np.empty(len(codes)), np.empty(len(codes), np.int32)
    threads.each(
        lambda rows: _take_offers(offers, codes[rows], row_slot[rows], other_mean[rows], rival[rows]),
        threads.shares(len(codes), 100_000),
    )
    return other_mean, rival


@kernel
def _take_offers(offers: Offers, codes: Indices, row_slot: Indices, other_mean: Floats, rival: Indices) -> None:
    distance, cluster = offers
    for row in range(len(codes)):
        side, merge = row_slot[row] & 1, row_slot[row] >> 1
        other_mean[row], rival[row] = np.nan, -1
        if codes[row] >= 0 and merge >= 0 and distance[side, merge] < np.inf:
            other_mean[row], rival[row] = distance[side, merge], cluster[side, merge]


@kernel
def scores(codes: Indices, own_mean: Floats, other_mean: Floats, core: Floats, bar: float) -> Floats:
    """`bar` is the largest core distance of any clustered point, and NaN if all is noise."""
    result = np.full(len(codes), np.nan)
    for row in range(len(codes)):
        if codes[row] >= 0:
            defined = not np.isnan(own_mean[row] + other_mean[row])
            result[row] = contrast(other_mean[row], own_mean[row]) if defined else 0.0
        elif codes[row] == NOISE:
            # far is never below sparse, so the smaller of the two is sparse.
            result[row] = -1.0 if np.isnan(bar) else contrast(core[row], bar)
    return result


@kernel
def tally(codes: Indices, point_scores: Floats, n_clusters: int) -> Tally:
    size, below_zero = np.zeros(n_clusters + 1, np.int64), np.zeros(n_clusters + 1, np.int64)
    total = np.zeros(n_clusters + 1)
    for row in range(len(codes)):
        if codes[row] >= NOISE:
            size[codes[row]] += 1
            total[codes[row]] += point_scores[row]
            below_zero[codes[row]] += point_scores[row] < -ROUNDING
    return Tally(size, total, below_zero)


@kernel
def main_rivals(members: Indices, starts: Array, rival: Indices) -> Indices:
    """Per cluster, the rival that most of its members have, or -1."""
    main = np.full(len(starts) - 1, -1, np.int32)
    votes = np.zeros(len(starts), np.int32)
    for cluster in range(len(main)):
        rivals, most = rival[members[starts[cluster] : starts[cluster + 1]]], 0
        for candidate in rivals:
            votes[candidate] += 1
            if votes[candidate] > most:
                main[cluster], most = candidate, votes[candidate]
        for candidate in rivals:
            votes[candidate] = 0
    return main


@kernel
def far_per_merge(tree: Dendrogram, codes: Indices, cluster_core: Floats) -> Floats:
    """The `far` of a noise point that hangs from each merge."""
    value = np.full(len(tree.height), -1.0)  # first the largest cluster core distance under each merge
    for row in range(len(codes)):
        if codes[row] >= 0 and tree.row_slot[row] >= 0:
            merge = tree.row_slot[row] >> 1
            value[merge] = max(value[merge], cluster_core[codes[row]])
    for merge in range(len(value) - 1, 0, -1):
        above = tree.merge_slot[merge] >> 1
        value[above] = max(value[above], value[merge])
    for merge in range(len(value)):
        # Counting a cluster again above where it was met is harmless: the contrast only rises with height.
        here = contrast(tree.height[merge], value[merge]) if value[merge] >= 0 else np.inf
        value[merge] = min(here, value[tree.merge_slot[merge] >> 1]) if merge else here
    return value
