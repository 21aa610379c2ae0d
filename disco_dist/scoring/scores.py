"""A scored labelling: the parts per point, the table per cluster, and the summary."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.pieces import Piece
from disco_dist.inputs import Labels
from disco_dist.kernels.scoring import point_scores
from disco_dist.kernels.scoring.cluster_distances import Elsewhere
from disco_dist.kernels.scoring.point_scores import Tally
from disco_dist.scoring.merit import against_chance
from disco_dist.scoring.piece_scores import PieceScores, Surroundings, is_judged

# With an empty array of each.
PARTS: dict[str, Array] = {
    name: np.empty(0, np.int32 if name in ("cluster", "rival") else np.float64)
    for name in ("scores", "cluster", "core_distance", "a", "b", "rival", "sparse", "far")
}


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
        size, total, below_zero, _ = self.tally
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
            noise_bar = {
                "cluster": _plain(self.labels.names[self._bar_cluster]),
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
    """On a whole dendrogram."""

    def __init__(self, whole: Piece, labels: Labels) -> None:
        self._codes, self._core = np.asarray(labels.codes), whole.core
        sparsest = point_scores.sparsest_rows(self._codes, whole.core, len(labels.names))
        super().__init__(labels, len(whole.core), np.where(sparsest >= 0, whole.core[sparsest], np.nan), sparsest)
        alone = Surroundings(Elsewhere.nothing(self.n_clusters), self._largest_core[:-1], self.n_clusters, self.bar)
        self._piece = PieceScores(whole, self._codes, alone)
        self.tally = self._piece.tally

    def part(self, name: str, rows: slice = slice(None)) -> Array:
        piece = self._piece
        if name == "far":
            return piece.far(rows)
        if name == "sparse":
            return np.where(is_judged(self._codes[rows], self.bar), piece.scores[rows], np.nan)
        held: dict[str, Array] = {"cluster": self._codes, "core_distance": self._core, "scores": piece.scores}
        held |= {"a": piece.a, "b": piece.b, "rival": piece.rival}
        return held[name][rows]

    def main_rivals(self) -> Array:
        return point_scores.main_rivals(self._piece.votes(), self.n_clusters, self.n_clusters)

    def spread(self, rows: Array) -> tuple[float, Floats]:
        return float(np.nanmean(np.abs(self._piece.scores))), self._piece.scores[rows]


def _plain(label: Any) -> int | str:
    return int(label) if isinstance(label, int | np.integer) else str(label)


def _with_noise_name(labels: Labels) -> Array:
    """Integers where all the labels fit int64, and text otherwise."""
    names, noise = labels.names, labels.noise_name
    if names.dtype.kind in "iu" and isinstance(noise, int | np.integer) and max(names.max(initial=0), noise) < 2**63:
        return np.append(names.astype(np.int64), int(noise))
    return np.array([*map(str, names), str(noise)], np.dtypes.StringDType())
