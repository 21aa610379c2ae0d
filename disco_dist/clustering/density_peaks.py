"""Clusters as the basins of density peaks that stand clear of their saddles, after Chazal et al. (2013)."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from disco_dist.arrays import Indices
from disco_dist.clustering.checks import check_tree
from disco_dist.clustering.density_sample import Density, DensitySample
from disco_dist.kernels.clustering import climbing, cuts
from disco_dist.kernels.codes import OMITTED
from disco_dist.kernels.tree.edges import Edges, take
from disco_dist.settings import MAX_MIN_POINTS, real_number, whole_number
from disco_dist.tree import Tree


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
    k, prominence = check_k(k), check_prominence(prominence)
    sample = DensitySample(tree, whole_number("random_state", random_state, 0, 2**32 - 1), [k])
    return for_all_rows(next(basins(sample.at(k), [prominence])), sample.nearest_by_row())


def check_k(k: object) -> int:
    return whole_number("k", k, 2, MAX_MIN_POINTS - 1)


def check_prominence(prominence: object) -> float:
    return real_number("prominence", prominence, 0)


def basins(density: Density, prominences: Iterable[float]) -> Iterator[Indices]:
    """For each prominence, the sample's labels."""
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
