"""A scored labelling: the parts per point, the table per cluster, and the summary."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.dendrogram.pieces import Piece
from disco_dist.execution.runner import Runner
from disco_dist.inputs import Labels, without_rows
from disco_dist.kernels.codes import NOISE
from disco_dist.lazy import computed_once
from disco_dist.scoring.kernels import cluster_distances, point_scores
from disco_dist.scoring.kernels.cluster_distances import Elsewhere
from disco_dist.scoring.kernels.point_scores import Tally, Votes
from disco_dist.scoring.merit import against_chance
from disco_dist.scoring.review import dense_noise, joined_clusters
from disco_dist.search.interface import CoreCorrector, Cores

# With an empty array of each.
PARTS: dict[str, Array] = {
    name: np.empty(0, np.int32 if name in ("cluster", "rival") else np.float64)
    for name in ("scores", "cluster", "core_distance", "a", "b", "rival", "sparse", "far")
}


class Outside(NamedTuple):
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
    """The scores of one piece. `codes` has an entry per row, which counts among the clusters of `outside`."""

    def __init__(self, piece: Piece, codes: Indices, outside: Outside) -> None:
        self._piece, self._codes, self._outside = piece, codes, outside
        tree, count = piece.dendrogram, len(outside.largest_core)
        self._members = cluster_distances.members_by_cluster(tree.order, codes, count)
        if count:
            self.a, offers = cluster_distances.mean_distances(tree, *self._members, outside.elsewhere)
            if outside.n_clusters == 1:
                noise = np.append(np.flatnonzero(codes == NOISE), np.full(int(outside.noise_in_hole), len(codes) - 1))
                cluster_distances.offer_nearest_noise(tree, noise, outside.noise_above, offers)
            self.b, self.rival = point_scores.nearest_other(offers, codes, tree.row_slot)
            del offers
        else:
            self.a = self.b = np.full(len(codes), np.nan)
            self.rival = np.full(len(codes), -1, np.int32)
        self.scores = point_scores.scores(codes, self.a, self.b, piece.core, outside.bar)
        self.tally = point_scores.tally(codes, self.scores, count)

    def votes(self) -> Votes:
        return point_scores.count_votes(*self._members, self.rival)

    def joined(self) -> dict[str, Array]:
        return joined_clusters(self._piece.dendrogram, *self._members, self._outside.largest_core, self.b)

    def dense_noise(self) -> dict[str, Array]:
        return dense_noise(self._piece.dendrogram, self._codes, self.scores, self.far, self._outside.bar)

    def far(self, rows: slice = slice(None)) -> Floats:
        judged = is_judged(self._codes[rows], self._outside.bar)
        far = np.full(len(judged), np.nan)
        if judged.any():
            far[judged] = self._far_per_merge[self._piece.dendrogram.row_slot[rows][judged] >> 1]
        return far

    @computed_once
    def _far_per_merge(self) -> Floats:
        outside = self._outside
        return point_scores.far_per_merge(
            self._piece.dendrogram, self._codes, outside.largest_core, outside.hole_core, outside.far_above
        )


def sparsest_clustered(codes: Indices, core: Floats, count: int) -> Cores:
    return Cores(rows := np.flatnonzero(codes >= 0), core[rows]).largest(count)


def is_judged(codes: Indices, bar: float) -> Array:
    """Which rows have `sparse` and `far`."""
    return np.asarray((codes == NOISE) & ~np.isnan(bar))


class Scored(ABC):
    tally: Tally

    def __init__(self, labels: Labels, n_rows: int, largest_core: Floats, sparsest_row: Array) -> None:
        """The arrays have an entry per cluster, and then one for noise."""
        self.labels, self.n_rows, self.n_clusters = labels, n_rows, len(labels.names)
        self._largest_core, self._sparsest = largest_core, sparsest_row
        self._bar_cluster = int(largest_core[:-1].argmax()) if self.n_clusters else -1
        self.bar = float(largest_core[self._bar_cluster]) if self.n_clusters else np.nan

    @abstractmethod
    def part(self, name: str, rows: slice = slice(None)) -> Array:
        """One of PARTS, in input order. NaN (or -1 for `rival`) where it does not apply."""

    @abstractmethod
    def main_rivals(self) -> Array: ...

    @abstractmethod
    def spread(self, rows: Array) -> tuple[float, Floats]:
        """The mean magnitude of the scores, and the scores of the rows that the audit found wrong."""

    def table(self) -> dict[str, Array]:
        """A row per cluster, then one for noise. `main_rival` is a row of this table, or -1."""
        size, total, below_zero, *_ = self.tally
        counted = np.where(size > 0, size, np.nan)
        return {
            "label": _with_noise_name(self.labels),
            "size": size,
            "mean_score": total / counted,
            "share_below_zero": below_zero / counted,
            "max_core_distance": self._largest_core,
            "main_rival": np.append(self.main_rivals(), -1),
        }

    def summary(self) -> dict[str, Any]:
        size, total, *_ = self.tally
        separation, is_separated = against_chance(self.tally)
        n_clustered, n_noise = int(size[:-1].sum()), int(size[-1])
        n_points = n_clustered + n_noise
        noise_bar = None
        if self.n_clusters:
            label = self.labels.names[self._bar_cluster]
            noise_bar = {
                "cluster": int(label) if isinstance(label, int | np.integer) else str(label),
                "row": int(self._sparsest[self._bar_cluster]),
                "core_distance": self.bar,
            }
        return {
            "score": float(total.sum() / n_points),
            "n_points": n_points,
            "n_clusters": self.n_clusters,
            "n_noise": n_noise,
            "n_omitted": self.n_rows - n_points,
            "clustered_score": float(total[:-1].sum() / n_clustered) if n_clustered else None,
            "noise_score": float(total[-1] / n_noise) if n_noise else None,
            "noise_share": n_noise / n_points,
            "largest_cluster_share": int(size[:-1].max(initial=0)) / n_points,
            "noise_bar": noise_bar,
            "separation": separation,
            "separated": is_separated,
        }


class ScoredWhole(Scored):
    """A labelling scored on a whole dendrogram."""

    def __init__(self, whole: Piece, labels: Labels) -> None:
        np.empty(31 << 20, np.uint8)  # having freed so much, glibc reuses one score's pages for the next: 5% faster
        self._codes, self._core = np.asarray(labels.codes), whole.core
        sparsest = point_scores.sparsest_rows(self._codes, whole.core, len(labels.names))
        super().__init__(labels, len(whole.core), np.where(sparsest >= 0, whole.core[sparsest], np.nan), sparsest)
        alone = Outside(Elsewhere.nothing(self.n_clusters), self._largest_core[:-1], self.n_clusters, self.bar)
        self.piece = PieceScores(whole, self._codes, alone)
        self.tally = self.piece.tally

    def part(self, name: str, rows: slice = slice(None)) -> Array:
        piece = self.piece
        if name == "far":
            return piece.far(rows)
        if name == "sparse":
            return np.where(is_judged(self._codes[rows], self.bar), piece.scores[rows], np.nan)
        held: dict[str, Array] = {**vars(piece), "cluster": self._codes, "core_distance": self._core}
        return held[name][rows]

    def main_rivals(self) -> Array:
        return point_scores.main_rivals(self.piece.votes(), self.n_clusters, self.n_clusters)

    def spread(self, rows: Array) -> tuple[float, Floats]:
        return float(np.nanmean(np.abs(self.piece.scores))), self.piece.scores[rows]


def score_whole(
    whole: Piece, labels: Labels, correct_cores: CoreCorrector | None, open_runner: Callable[[], Runner]
) -> ScoredWhole:
    dendrogram, core = whole
    labels = replace(labels, codes=np.asarray(labels.codes))
    if len(dendrogram.order) < len(core):
        labels = without_rows(labels, np.isnan(core))
    if correct_cores and len(labels.names) and ((codes := np.asarray(labels.codes)) == NOISE).any():
        with open_runner() as runner:
            corrected = correct_cores(partial(sparsest_clustered, codes, core), runner)
        if len(corrected.rows):
            core = core.copy()
            core[corrected.rows] = corrected.cores
    return ScoredWhole(Piece(dendrogram, core), labels)


def _with_noise_name(labels: Labels) -> Array:
    """Integers where all the labels fit int64, and text otherwise."""
    names, noise = labels.names, labels.noise_name
    if names.dtype.kind in "iu" and isinstance(noise, int | np.integer) and max(names.max(initial=0), noise) < 2**63:
        return np.append(names.astype(np.int64), int(noise))
    return np.array([*map(str, names), str(noise)], np.dtypes.StringDType())
