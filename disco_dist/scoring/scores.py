"""Score one labelling on a dendrogram: the parts per point, the table per cluster, and the summary."""

from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.inputs import Labels
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.scoring import cluster_distances, point_scores
from disco_dist.kernels.tree.dendrogram import Dendrogram
from disco_dist.once import computed_once

PARTS = ("scores", "cluster", "core_distance", "a", "b", "rival", "sparse", "far")


class Scored:
    def __init__(self, dendrogram: Dendrogram, core: Floats, labels: Labels) -> None:
        self.labels, self._dendrogram, self._core = labels, dendrogram, core
        codes, self.n_clusters = labels.codes, len(labels.names)
        self._sparsest = point_scores.sparsest_rows(codes, core, self.n_clusters)
        self._largest_core = np.where(self._sparsest >= 0, core[self._sparsest], np.nan)
        if self.n_clusters:
            self._bar_cluster = int(self._largest_core[:-1].argmax())
            self._bar = float(self._largest_core[self._bar_cluster])
            self._members = cluster_distances.members_by_cluster(dendrogram.order, codes, self.n_clusters)
            self._a, offers = cluster_distances.mean_distances(dendrogram, *self._members)
            if self.n_clusters == 1:
                cluster_distances.offer_nearest_noise(dendrogram, np.flatnonzero(codes == NOISE), offers)
            self._b, self._rival = point_scores.nearest_other(offers, codes, dendrogram.row_slot)
            del offers
        else:
            self._bar = np.nan
            self._a, self._rival = np.full(len(codes), np.nan), np.full(len(codes), -1, np.int32)
            self._b = self._a
        self.scores = point_scores.scores(codes, self._a, self._b, core, self._bar)
        self._tally = point_scores.tally(codes, self.scores, self.n_clusters)

    def part(self, name: str, rows: slice = slice(None)) -> Array:
        """One of PARTS, in input order. NaN (or -1 for `rival`) where it does not apply."""
        if name not in ("sparse", "far"):
            whole: dict[str, Array] = {
                "scores": self.scores,
                "cluster": self.labels.codes,
                "core_distance": self._core,
                "a": self._a,
                "b": self._b,
                "rival": self._rival,
            }
            return whole[name][rows]
        judged = (self.labels.codes[rows] == NOISE) & bool(self.n_clusters)
        if name == "sparse":
            return np.where(judged, self.scores[rows], np.nan)
        far = np.full(len(judged), np.nan)
        if judged.any():
            far[judged] = self._far_per_merge[self._dendrogram.row_slot[rows][judged] >> 1]
        return far

    @computed_once
    def _far_per_merge(self) -> Floats:
        return point_scores.far_per_merge(self._dendrogram, self.labels.codes, self._largest_core)

    def table(self) -> dict[str, Array]:
        """A row per cluster, then one for noise. `main_rival` is a row of this table, or -1."""
        size, total, below_zero = self._tally
        rivals = point_scores.main_rivals(*self._members, self._rival) if self.n_clusters else np.empty(0, np.int32)
        counted = np.where(size > 0, size, np.nan)
        return {
            "label": _with_noise_name(self.labels),
            "size": size,
            "mean_score": total / counted,
            "share_below_zero": below_zero / counted,
            "max_core_distance": self._largest_core,
            "main_rival": np.append(rivals, -1),
        }

    def summary(self) -> dict[str, Any]:
        size, total, _ = self._tally
        n_clustered, n_noise = int(size[:-1].sum()), int(size[-1])
        n_points = n_clustered + n_noise
        noise_bar = None
        if self.n_clusters:
            noise_bar = {
                "cluster": _plain(self.labels.names[self._bar_cluster]),
                "row": int(self._sparsest[self._bar_cluster]),
                "core_distance": self._bar,
            }
        return {
            "score": float(total.sum() / n_points),
            "n_points": n_points,
            "n_clusters": self.n_clusters,
            "n_noise": n_noise,
            "n_omitted": len(self.scores) - n_points,
            "clustered_score": float(total[:-1].sum() / n_clustered) if n_clustered else None,
            "noise_score": float(total[-1] / n_noise) if n_noise else None,
            "noise_share": n_noise / n_points,
            "largest_cluster_share": int(size[:-1].max(initial=0)) / n_points,
            "noise_bar": noise_bar,
        }


def _plain(label: Any) -> int | str:
    return int(label) if isinstance(label, int | np.integer) else str(label)


def _with_noise_name(labels: Labels) -> Array:
    """Integers where all the labels fit int64, and text otherwise."""
    names, noise = labels.names, labels.noise_name
    if names.dtype.kind in "iu" and isinstance(noise, int | np.integer) and max(names.max(initial=0), noise) < 2**63:
        return np.append(names.astype(np.int64), int(noise))
    return np.array([*map(str, names), str(noise)], np.dtypes.StringDType())
