"""DISCO per point and per cluster, from the distances of `cluster_distances`."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.kernels import threads
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.jit import inlined, kernel
from disco_dist.scoring.kernels.li_chao import Offers

ROUNDING = 1e-12  # a and b are often equal, yet summed in different orders


class Tally(NamedTuple):
    """Per cluster, with noise last."""

    size: Array
    total: Floats
    below_zero: Array
    squares: Floats


class Votes(NamedTuple):
    """How many members of a cluster have a rival. Clusters ascend, and a pair may come more than once."""

    cluster: Indices
    rival: Indices
    count: Indices  # type: ignore[assignment]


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
    """DISCO per row. `bar` is the largest core distance of any clustered point, and NaN if all is noise."""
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
    total, squares = np.zeros(n_clusters + 1), np.zeros(n_clusters + 1)
    for row in range(len(codes)):
        if codes[row] >= NOISE:
            squares[codes[row]] += point_scores[row] ** 2
            size[codes[row]] += 1
            total[codes[row]] += point_scores[row]
            below_zero[codes[row]] += point_scores[row] < -ROUNDING
    return Tally(size, total, below_zero, squares)


@kernel
def count_votes(members: Indices, starts: Array, rival: Indices) -> Votes:
    votes = Votes(np.empty_like(members), np.empty_like(members), np.empty_like(members))
    entry, filled = np.full(len(starts), -1, np.int64), 0  # per rival, its latest
    for cluster in range(len(starts) - 1):
        first = filled
        for member in members[starts[cluster] : starts[cluster + 1]]:
            chosen = rival[member]
            if entry[chosen] < first:
                votes.cluster[filled], votes.rival[filled], votes.count[filled] = cluster, chosen, 0
                entry[chosen], filled = filled, filled + 1
            votes.count[entry[chosen]] += 1
    return Votes(votes.cluster[:filled], votes.rival[:filled], votes.count[:filled])


@kernel
def main_rivals(votes: Votes, n_clusters: int, n_rivals: int) -> Indices:
    """Per cluster, the first of the rivals that most of its members have, or -1."""
    main, total = np.full(n_clusters, -1, np.int32), np.zeros(n_rivals + 1, np.int64)
    first = most = 0
    for vote, cluster in enumerate(votes.cluster):
        if cluster != votes.cluster[first]:
            for earlier in range(first, vote):
                total[votes.rival[earlier]] = 0
            first, most = vote, 0
        rival = votes.rival[vote]
        total[rival] += votes.count[vote]
        if total[rival] > most or (total[rival] == most and rival < main[cluster]):
            main[cluster], most = rival, total[rival]
    return main


@kernel
def to_hole(tree: Dendrogram, codes: Indices, n_clusters: int) -> tuple[Array, Floats, Floats]:
    """Per cluster, with noise last: its size, and the sum and the least of its distances to the last row."""
    joining = tree.height.copy()
    for merge in range((tree.row_slot[-1] >> 1) + 1, len(joining)):  # past the first path, which is the hole's
        joining[merge] = joining[tree.merge_slot[merge] >> 1]
    size, total = np.zeros(n_clusters + 1, np.int64), np.zeros(n_clusters + 1)
    least = np.full(n_clusters + 1, np.inf)
    for row in range(len(codes) - 1):
        code, height = codes[row], joining[tree.row_slot[row] >> 1]
        size[code], total[code], least[code] = size[code] + 1, total[code] + height, min(least[code], height)
    return size, total, least


@kernel
def far_per_merge(tree: Dendrogram, codes: Indices, cluster_core: Floats, hole_core: float, above: float) -> Floats:
    """The `far` of a noise point that hangs from each merge. The last two are those of the piece's `Outside`."""
    value = np.full(len(tree.height), -1.0)  # first the largest cluster core distance under each merge
    if hole_core >= 0:
        value[tree.row_slot[-1] >> 1] = hole_core
    for row in range(len(codes)):
        if codes[row] >= 0 and tree.row_slot[row] >= 0:
            merge = tree.row_slot[row] >> 1
            value[merge] = max(value[merge], cluster_core[codes[row]])
    for merge in range(len(value) - 1, 0, -1):
        parent = tree.merge_slot[merge] >> 1
        value[parent] = max(value[parent], value[merge])
    for merge in range(len(value)):
        # Counting a cluster again above where it was met is harmless: the contrast only rises with height.
        here = contrast(tree.height[merge], value[merge]) if value[merge] >= 0 else np.inf
        value[merge] = min(here, value[tree.merge_slot[merge] >> 1] if merge else above)
    return value
