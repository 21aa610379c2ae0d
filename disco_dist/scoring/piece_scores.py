"""The scorer: one labelling on one piece of a dendrogram. A small dendrogram is a single piece."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.pieces import Piece
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.scoring import cluster_distances, point_scores
from disco_dist.kernels.scoring.cluster_distances import Elsewhere
from disco_dist.kernels.scoring.point_scores import Votes
from disco_dist.once import computed_once


class Surroundings(NamedTuple):
    """All that a piece needs to know of the whole. The defaults say that there is no other piece."""

    elsewhere: Elsewhere  # per cluster that matters here, like the next
    largest_core: Floats
    n_clusters: int
    bar: float  # the largest core distance of any clustered point; NaN if all is noise
    hole_core: float = -1.0  # the largest of the clusters that have a member in the hole
    far_above: float = np.inf  # the least `far` from the clusters' members that are neither here nor in the hole
    noise_in_hole: bool = False
    noise_above: float = np.inf  # the distance to the nearest other noise point


class PieceScores:
    """`codes` has an entry for each row of the piece, which counts among the clusters of the surroundings."""

    def __init__(self, piece: Piece, codes: Indices, around: Surroundings) -> None:
        self._piece, self._codes, self._around = piece, codes, around
        tree, count = piece.dendrogram, len(around.largest_core)
        self._members = cluster_distances.members_by_cluster(tree.order, codes, count)
        if count:
            self.a, offers = cluster_distances.mean_distances(tree, *self._members, around.elsewhere)
            if around.n_clusters == 1:
                noise = np.append(np.flatnonzero(codes == NOISE), np.full(int(around.noise_in_hole), len(codes) - 1))
                cluster_distances.offer_nearest_noise(tree, noise, around.noise_above, offers)
            self.b, self.rival = point_scores.nearest_other(offers, codes, tree.row_slot)
            del offers
        else:
            self.a = self.b = np.full(len(codes), np.nan)
            self.rival = np.full(len(codes), -1, np.int32)
        self.scores = point_scores.scores(codes, self.a, self.b, piece.core, around.bar)
        self.tally = point_scores.tally(codes, self.scores, count)

    def votes(self) -> Votes:
        return point_scores.count_votes(*self._members, self.rival)

    def far(self, rows: slice = slice(None)) -> Floats:
        judged = is_judged(self._codes[rows], self._around.bar)
        far = np.full(len(judged), np.nan)
        if judged.any():
            far[judged] = self._far_per_merge[self._piece.dendrogram.row_slot[rows][judged] >> 1]
        return far

    @computed_once
    def _far_per_merge(self) -> Floats:
        around = self._around
        return point_scores.far_per_merge(
            self._piece.dendrogram, self._codes, around.largest_core, around.hole_core, around.far_above
        )


def is_judged(codes: Indices, bar: float) -> Array:
    """Which rows have `sparse` and `far`."""
    return np.asarray((codes == NOISE) & ~np.isnan(bar))
