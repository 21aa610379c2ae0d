"""Clusters as the basins of density peaks that stand clear of their saddles, after Chazal et al. (2013)."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from disco_dist.arrays import Indices
from disco_dist.clustering import hdbscan
from disco_dist.clustering.clusterer import Candidate, Clusterer, Sweep, check_tree
from disco_dist.clustering.density_sample import Density, DensitySample
from disco_dist.clustering.kernels import climbing, cuts
from disco_dist.kernels.codes import OMITTED
from disco_dist.kernels.edges import Edges, take
from disco_dist.options import MAX_MIN_POINTS, OPTIONS, Option
from disco_dist.tree import Tree

PEAK_K = Option(None, "Neighbours in the density that has the peaks", int, limits=(2, MAX_MIN_POINTS - 1), grid="10,40")
PROMINENCE = Option(None, "The least prominences of a peak", float, limits=(0, math.inf), grid="3,5")
PROMINENCES = (1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0, 18.0)


def density_peaks(tree: Tree, k: int = 20, prominence: float = 4, *, random_state: int = 0) -> Indices:
    """Every point climbs to a peak of the density, which parts clusters that touch. No point is noise.

    Past 20,000 points, a sample climbs, and the others follow their nearest point in it.

    Parameters
    ----------
    tree : Tree
        From `build_tree` or `open_tree`. Its `min_points` does not affect the labels.
    k : int, default 20
        The neighbours, within the sample, from which a density is estimated.
    prominence : float, default 4
        A peak joins a higher one unless its log density exceeds their saddle's by `prominence / sqrt(k)`.
    random_state : int, default 0
        The seed of the sample.

    Returns
    -------
    ndarray of int32
        Per input row: a cluster from 0, or -2 for an omitted row.
    """
    check_tree(tree)
    k, prominence = PEAK_K.checked_value("k", k), PROMINENCE.checked_value("prominence", prominence)
    sample = DensitySample(tree, OPTIONS["random_state"].checked("random_state", random_state), [k])
    return for_all_rows(next(basins(sample.at(k), [prominence])), sample.nearest_by_row())


def basins(density: Density, prominences: Iterable[float]) -> Iterator[Indices]:
    """The sample's labels at each prominence."""
    peak = climbing.climb(density.densest_first, density.links)
    points, ranks = np.nonzero(peak[:, None] != peak[density.links])
    others = density.links[points, ranks]
    saddles = Edges(peak[points], peak[others], np.minimum(density.log[points], density.log[others]))
    saddles = take(saddles, np.argsort(-saddles.weight, kind="stable"))
    for prominence in prominences:
        yield climbing.merge_low_peaks(saddles, density.log, prominence / math.sqrt(max(1, density.k)))[peak]


def for_all_rows(sampled_labels: Indices, nearest: Indices) -> Indices:
    labels = np.append(sampled_labels, np.int32(OMITTED))[nearest]
    cuts.number_by_first_row(labels)
    return labels


def _sweep(sweep: Sweep) -> None:
    def enter(nearest: Indices, k: int) -> None:
        prominences = sweep.options["prominence"] or PROMINENCES
        for prominence, labels in zip(prominences, basins(sweep.sample().at(k), prominences), strict=True):
            parameters = {"k": max(2, k), "prominence": prominence, "random_state": sweep.options["random_state"]}
            nearest_call = {"min_cluster_size": max(2, k), "selection": "leaf"}
            candidate = Candidate("density_peaks", parameters, "prominence", f"k {max(2, k)}", in_sklearn=nearest_call)
            sweep.enter(candidate, for_all_rows(labels, nearest), sweep.trees)

    ks = sweep.options["peak_k"] or sweep.sample().scales
    sweep.runner.map("Density-peak candidates", enter, sweep.sample().nearest_by_row(), ks)


_GRIDS = {"peak_k": PEAK_K, "prominence": PROMINENCE}
CLUSTERER = Clusterer("density_peaks", _GRIDS, _sweep, hdbscan.sklearn_call, is_in_sklearn=False, swept="prominence")
