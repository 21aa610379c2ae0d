"""From what each piece holds of each cluster to what it needs to know of the others.

Seen from above a piece, its members of a cluster are a count. Seen from its hole, they are also the heights at which
they join that. So a few numbers per piece and cluster give every distance that leaves a piece.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.dendrogram.pieces import Pieces

CELLS_PER_TASK = 1_000_000  # pieces times clusters


class ClusterCounts(NamedTuple):
    """A piece's share of some clusters. Noise is the cluster -1."""

    cluster: Indices
    size: Array
    to_hole: Floats  # summed
    nearest_to_hole: Floats
    largest_core: Floats
    sparsest_row: Array


class Entries(NamedTuple):
    """The clusters that matter to a piece: its own, and those that may be the nearest to one of its points."""

    cluster: Indices
    members: Array
    in_hole: Array
    to_others: Floats
    largest_core: Floats


class RangeSummary(NamedTuple):
    """What the coordinator learns of a range of clusters: the first three per cluster, and the rest per piece."""

    size: Array
    largest_core: Floats
    sparsest_row: Array
    hole_core: Floats
    far_above: Floats
    noise_in_hole: Mask
    noise_above: Floats


def cluster_ranges(pieces: Pieces, n_clusters: int) -> Array:
    """Where the clusters of each task begin, and the end."""
    return np.append(np.arange(-1, n_clusters, max(1, CELLS_PER_TASK // len(pieces.parent))), n_clusters)


def survey(pieces: Pieces, clusters: range, counts: list[ClusterCounts]) -> tuple[list[Entries], RangeSummary]:
    """Each piece's entries for a range of clusters, and its summary, from the counts of the occupied pieces."""
    shape, parent, floor = (len(pieces.parent), len(clusters)), pieces.parent, pieces.floor
    own, to_hole, nearest_to_hole = np.zeros(shape, np.int64), np.zeros(shape), np.full(shape, np.inf)
    largest, sparsest = np.full(len(clusters), -1.0), np.full(len(clusters), -1, np.int64)
    for piece, counted in zip(pieces.occupied, counts, strict=True):
        at = counted.cluster - clusters.start
        own[piece, at], to_hole[piece, at], nearest_to_hole[piece, at] = counted[1:4]
        is_tied = (counted.largest_core == largest[at]) & (counted.sparsest_row < sparsest[at])
        wins = (counted.largest_core > largest[at]) | is_tied
        largest[at[wins]], sparsest[at[wins]] = counted.largest_core[wins], counted.sparsest_row[wins]

    under = own.copy()
    for piece in range(len(parent) - 1):
        under[parent[piece]] += under[piece]
    size, in_hole = under[-1], under - own
    to_others, nearest = np.zeros(shape), np.full(shape, np.inf)  # neither in the piece nor in its hole
    for piece in reversed(range(len(parent) - 1)):
        above = parent[piece]
        beside = in_hole[above] - under[piece]
        to_others[piece] = to_others[above] + to_hole[above] + floor[above] * beside
        nearest[piece] = np.where(beside > 0, floor[above], np.minimum(nearest_to_hole[above], nearest[above]))

    names = np.arange(clusters.start, clusters.stop, dtype=np.int32)
    is_cluster, is_noise = (names >= 0) & (size > 0), names < 0
    entries = []
    for piece in pieces.occupied:
        absent = np.flatnonzero(is_cluster & (own[piece] == 0))
        heights = np.array([[floor[piece]], [pieces.ceiling[piece]]])
        rivals = absent[_may_be_lowest(*(to_others[piece, absent] + heights * in_hole[piece, absent]) / size[absent])]
        at = np.union1d(np.flatnonzero(is_cluster & (own[piece] > 0)), rivals)
        entries.append(
            Entries(names[at], size[at] - own[piece, at], in_hole[piece, at], to_others[piece, at], largest[at])
        )
    with np.errstate(invalid="ignore"):
        scale = np.maximum(nearest, largest)
        far = np.divide(nearest - largest, scale, out=np.zeros(shape), where=scale > 0)
    return entries, RangeSummary(
        size,
        np.where(size > 0, largest, np.nan),
        sparsest,
        np.where(is_cluster & (in_hole > 0), largest, -1.0).max(axis=1),
        far.min(axis=1, where=is_cluster & (nearest < np.inf), initial=np.inf),
        in_hole[:, is_noise].sum(axis=1) > 0,
        nearest.min(axis=1, where=is_noise, initial=np.inf),
    )


def _may_be_lowest(at_floor: Floats, at_ceiling: Floats) -> Mask:
    """Which lines may be lowest between two heights: the lowest at each end, and those that neither hides."""
    if not len(at_floor):
        return np.zeros(0, bool)
    first, last = np.argmin(at_floor), np.argmin(at_ceiling)
    is_kept = (at_floor < at_floor[last]) & (at_ceiling < at_ceiling[first])
    is_kept[[first, last]] = True
    return np.asarray(is_kept)
