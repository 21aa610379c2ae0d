"""MDCUT, adapted from Louhichi, Gzara and Ben-Abdallah (2019): a DBSCAN per density level, the densest first."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from disco_dist.arrays import Indices, Mask
from disco_dist.building.searching_again import MemoryOptions
from disco_dist.clustering.checks import check_tree
from disco_dist.clustering.density_levels import ChangePoint, Level, agreed_levels, change_points
from disco_dist.clustering.neighbourhoods import Neighbourhoods, find_neighbourhoods
from disco_dist.errors import InputError
from disco_dist.geometry import Geometry
from disco_dist.kernels.clustering import cuts, level_links
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.settings import MAX_MIN_POINTS, real_number, whole_number
from disco_dist.tree import Tree


class MdcutParameters(NamedTuple):
    """What decides the density levels."""

    k_min: int
    k_max: int
    steepness: float

    @classmethod
    def checked(cls, k_range: Any, steepness: Any) -> "MdcutParameters":
        if np.shape(k_range) != (2,):
            raise InputError(f"k_range is {k_range!r}; it must be a pair such as (6, 12).")
        k_min = whole_number("the start of k_range", k_range[0], 1, MAX_MIN_POINTS - 1)
        k_max = whole_number("the end of k_range", k_range[1], k_min, MAX_MIN_POINTS - 1)
        return cls(k_min, k_max, real_number("steepness", steepness, 1))

    def ks(self, n_points: int) -> range:
        return range(min(self.k_min, n_points - 1), min(self.k_max, n_points - 1) + 1)


def mdcut(
    tree: Tree,
    k_range: tuple[int, int] = (6, 12),
    steepness: float = 3,
    *,
    n_levels: int | None = None,
    min_cluster_size: int | None = None,
    **memory: Unpack[MemoryOptions],
) -> Indices:
    """Cluster each density level in turn, which parts touching clusters of different density.

    Parameters
    ----------
    tree : Tree
        From `build_tree` or `open_tree`. Its `min_points` does not affect the labels.
    k_range : (int, int), default (6, 12)
        The first and last k whose k-distance curves vote on the levels. A point is not its own neighbour.
    steepness : float, default 3
        How many times steeper than its plateau a curve must get to end a level. Lower values find more levels.
    n_levels : int, optional
        Stop after this many levels, since the sparsest may be background noise. By default, all.
    min_cluster_size : int, optional
        Smaller clusters are left to later levels. By default, the larger of k + 1 and half the root of n.
    block_size, memory_limit, scratch : optional
        As in `build_tree`, for the wider neighbour search.

    Returns
    -------
    ndarray of int32
        Per input row: a cluster from 0, -1 for noise, or -2 for an omitted row.
    """
    check_tree(tree)
    if unknown := memory.keys() - MemoryOptions.__annotations__.keys():
        raise TypeError(f"mdcut() got an unexpected keyword argument {min(unknown)!r}")
    choice = MdcutParameters.checked(k_range, steepness)
    if n_levels is not None:
        n_levels = whole_number("n_levels", n_levels, 1, 2**31 - 1)
    if min_cluster_size is not None:
        min_cluster_size = whole_number("min_cluster_size", min_cluster_size, 1, 2**31 - 1)
    with find_neighbourhoods(tree, choice.ks(tree.blocks.n_points)[-1], memory) as near:
        levels = find_levels(tree, near, [choice])[choice]
        return labels_after(tree, near, levels[:n_levels], min_cluster_size)


def find_levels(
    tree: Tree, near: Neighbourhoods, choices: Sequence[MdcutParameters]
) -> dict[MdcutParameters, tuple[Level, ...]]:
    """Holds one curve at a time, and sorts each once for all the choices."""
    n_points = tree.blocks.n_points
    points: dict[MdcutParameters, list[ChangePoint]] = {choice: [] for choice in choices}
    for k in sorted({k for choice in points for k in choice.ks(n_points)}):
        curve = tree.blocks.geometry.to_distance(np.sort(near.k_distances(k)))
        for choice, found in points.items():
            if k in choice.ks(n_points):
                found += change_points(k, curve, choice.steepness)
    return {choice: agreed_levels(found, len(choice.ks(n_points))) for choice, found in points.items()}


def labels_after(
    tree: Tree, near: Neighbourhoods, levels: Sequence[Level], min_cluster_size: int | None = None
) -> Indices:
    labels = np.where(np.isnan(tree.core_distances), OMITTED, NOISE).astype(np.int32)
    for latest in labels_by_level(tree, near, levels, min_cluster_size):
        labels = latest
    return labels


def labels_by_level(
    tree: Tree, near: Neighbourhoods, levels: Sequence[Level], min_cluster_size: int | None = None
) -> Iterator[Indices]:
    """The labelling after each level."""
    n_points = tree.blocks.n_points
    cluster, previous_reach = np.full(n_points, NOISE, np.int32), -1.0
    for k, eps in levels:
        reach, free = _reduced(tree.blocks.geometry, eps), cluster == NOISE
        distances = near.k_distances(k)
        is_core = free & (previous_reach < distances) & (distances <= reach)
        del distances
        if is_core.any():
            group = _group_level(tree, near, is_core, free & ~is_core, eps, reach)
            members = np.flatnonzero(group >= 0)
            least = min_cluster_size or max(k + 1, math.sqrt(n_points) / 2)
            kept = members[np.bincount(group[members])[group[members]] >= least]
            cluster[kept] = group[kept]
        previous_reach = reach
        labels = np.full(tree.shape[0], OMITTED, np.int32)
        labels[near.rows] = cluster
        cuts.number_by_first_row(labels)
        yield labels


def _group_level(tree: Tree, near: Neighbourhoods, is_core: Mask, may_join: Mask, eps: float, reach: float) -> Indices:
    """Per position, a core point that names its cluster at this level, or NOISE."""
    blocks = near.blocks
    group = np.arange(blocks.n_points, dtype=np.int32)
    nearest_core = np.empty(blocks.n_points, np.int32)
    has_unlisted = np.empty(blocks.n_points, np.bool_)  # whether points within reach may be missing from its list
    for block in blocks.numbers:
        lists, span = blocks.lists(block), blocks.span(block)
        level_links.link_listed_cores(span.start, lists.distances, lists.neighbours, is_core, reach, group)
        nearest_core[span] = level_links.nearest_listed_cores(
            lists.distances, lists.neighbours, may_join[span], is_core, reach, near.rows
        )
        has_unlisted[span] = lists.distances[:, -1] <= reach
    level_links.unite_pairs(group, group[:0], group[:0])
    if not blocks.approximate:  # where exact searches are unaffordable, the lists have the last word
        _link_unlisted_cores(near, group, is_core, has_unlisted, _regions(tree, near, is_core, eps), reach)
        found = near.outsiders(may_join & has_unlisted & (nearest_core < 0), is_core, group, reach)
        nearest_core[found.source] = found.target
    return np.where(is_core, group, np.where(nearest_core >= 0, group[nearest_core], NOISE))


def _regions(tree: Tree, near: Neighbourhoods, is_core: Mask, eps: float) -> Indices:
    """Per position, a region of the tree. Cores in different regions are more than eps apart."""
    height = max(eps, float(tree.core_distances[near.rows[is_core]].max()))
    return cuts.cut(tree.dendrogram, tree.core_distances, height)[near.rows]


def _link_unlisted_cores(
    near: Neighbourhoods, group: Indices, is_core: Mask, has_unlisted: Mask, region: Indices, reach: float
) -> None:
    """Borůvka rounds on `group`. A region's largest group need not search, since the others will find it."""
    unsettled = is_core & has_unlisted
    while unsettled.any():
        sizes = np.bincount(group[unsettled], minlength=len(group))
        largest_first = np.flatnonzero(sizes)
        largest_first = largest_first[np.argsort(-sizes[largest_first], kind="stable")]
        searches = sizes > 0
        searches[largest_first[np.unique(region[largest_first], return_index=True)[1]]] = False
        found = near.outsiders(unsettled & searches[group], is_core, group, reach)
        if not len(found.source):
            return
        searches[group[found.source]] = False
        unsettled &= ~searches[group]  # a group that found nothing is whole
        level_links.unite_pairs(group, found.source, found.target)


def _reduced(geometry: Geometry, distance: float) -> float:
    """The largest reduced distance within `distance`, by bisection over the floats, so that no tie is rounded away."""
    low, high = 0, int(np.float64(np.finfo(np.float64).max).view(np.int64))
    with np.errstate(over="ignore"):
        while high - low > 1:
            middle = (low + high) // 2
            within = geometry.to_distance(np.array([middle], np.int64).view(np.float64))[0] <= distance
            low, high = (middle, high) if within else (low, middle)
    return float(np.int64(low).view(np.float64))
