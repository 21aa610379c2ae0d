"""MDCUT, adapted from Louhichi, Gzara and Ben-Abdallah (2019): a DBSCAN per density level, the densest first."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from disco_dist.arrays import Floats, Indices, Mask
from disco_dist.blocks import Blocks
from disco_dist.clustering import dbscan
from disco_dist.clustering.clusterer import Candidate, Clusterer, Sweep, check_tree
from disco_dist.clustering.density_levels import ChangePoint, Level, agreed_levels, change_points
from disco_dist.clustering.kernels import cuts, level_links
from disco_dist.errors import InputError
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.kernels.edges import Edges, joined, take
from disco_dist.neighbours import search_among
from disco_dist.options import MAX_MIN_POINTS, MemoryOptions, Option, memory_options, takes_options, whole_number
from disco_dist.search.interface import Groups, Search
from disco_dist.tree import Tree


@dataclass(frozen=True)
class Neighbourhoods:
    """Longer neighbour lists for a tree's points, by position in `blocks`, with reduced distances."""

    search: Search
    rows: Indices  # the input row at each position

    @property
    def blocks(self) -> Blocks:
        return self.search.blocks

    def k_distances(self, k: int) -> Floats:
        """To the k-th neighbour, not counting the point itself."""
        distances = np.empty(self.blocks.n_points)
        for block in self.blocks.numbers:
            distances[self.blocks.span(block)] = self.blocks.distances(block)[:, k]
        return distances

    def outsiders(self, asking: Mask, allowed: Mask, group: Indices, reach: float) -> Edges:
        """Edges within reach, from asking points to allowed points of another group. Groups are below n_points.

        They include the shortest such edge of every group that has one.
        """
        parts, limit = [], np.nextafter(reach, np.inf)
        for block in self.blocks.numbers:
            if (here := asking[self.blocks.span(block)]).any():
                found = self.search.exact.outsiders(block, here, Groups(group, allowed), limit)
                parts.append(take(found, found.target >= 0))
        return joined(parts)


@contextmanager
def find_neighbourhoods(tree: Tree, n_neighbours: int, memory: MemoryOptions) -> Iterator[Neighbourhoods]:
    """Search by the tree's own method, on its cluster if it has one. Longer lists may need smaller blocks."""
    options = asdict(tree.settings) | dict(tree.search_options(memory), client=tree.runner().client)
    with search_among(tree.blocks, tree.metric, n_neighbours, options) as search:
        yield Neighbourhoods(search, tree.rows_by_position[search.blocks.all_rows()])


def _checked_range(name: str, pair: Any) -> tuple[int, int]:
    if np.asarray(pair, object).shape != (2,):
        raise InputError(f"{name} is {pair!r}; it must be a pair such as (6, 12).")
    first = whole_number(f"the start of {name}", pair[0], 1, MAX_MIN_POINTS - 1)
    return first, whole_number(f"the end of {name}", pair[1], first, MAX_MIN_POINTS - 1)


K_RANGE = Option(None, "MDCUT's ranges of neighbours", tuple, check=_checked_range, grid="4-8,6-12")
STEEPNESS = Option(None, "MDCUT's steepness", float, limits=(1, math.inf), grid="2,3")
K_RANGES, STEEPNESSES = ((4, 8), (6, 12), (10, 20)), (2.0, 3.0, 4.0, 6.0)


class MdcutParameters(NamedTuple):
    """The parameters that decide the density levels."""

    k_min: int
    k_max: int
    steepness: float

    def ks(self, n_points: int) -> range:
        return range(min(self.k_min, n_points - 1), min(self.k_max, n_points - 1) + 1)


@takes_options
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

    Returns
    -------
    ndarray of int32
        Per input row: a cluster from 0, -1 for noise, or -2 for an omitted row.
    """
    check_tree(tree)
    choice = MdcutParameters(*_checked_range("k_range", k_range), STEEPNESS.checked_value("steepness", steepness))
    if n_levels is not None:
        n_levels = whole_number("n_levels", n_levels, 1)
    if min_cluster_size is not None:
        min_cluster_size = whole_number("min_cluster_size", min_cluster_size, 1)
    with find_neighbourhoods(tree, choice.ks(tree.blocks.n_points)[-1], memory) as near:
        levels = find_levels(tree, near, [choice])[choice]
        return deque(labels_by_level(tree, near, levels[:n_levels], min_cluster_size), maxlen=1).pop()


def find_levels(
    tree: Tree, near: Neighbourhoods, choices: Sequence[MdcutParameters]
) -> dict[MdcutParameters, tuple[Level, ...]]:
    """The density levels for each choice. It holds one curve at a time, and sorts each only once."""
    n_points = tree.blocks.n_points
    points: dict[MdcutParameters, list[ChangePoint]] = {choice: [] for choice in choices}
    for k in sorted({k for choice in points for k in choice.ks(n_points)}):
        curve = tree.metric.to_distance(np.sort(near.k_distances(k)))
        for choice, found in points.items():
            if k in choice.ks(n_points):
                found += change_points(k, curve, choice.steepness)
    return {choice: agreed_levels(found, len(choice.ks(n_points))) for choice, found in points.items()}


def labels_by_level(
    tree: Tree, near: Neighbourhoods, levels: Sequence[Level], min_cluster_size: int | None = None
) -> Iterator[Indices]:
    """The labelling after each level, or without any, one that is all noise."""
    if not levels:
        yield np.where(np.isnan(tree.core_distances), OMITTED, NOISE).astype(np.int32)
    n_points = tree.blocks.n_points
    cluster, previous_reach = np.full(n_points, NOISE, np.int32), -1.0
    for k, eps in levels:
        reach, free = tree.metric.to_reduced(eps), cluster == NOISE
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
    if near.search.proves_bounds:  # where exact searches are unaffordable, the lists have the last word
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


def _sweep(sweep: Sweep) -> None:
    def plan(near: Neighbourhoods, _item: None) -> None:
        for choice, levels in find_levels(tree, near, choices).items():
            sharing[levels].append(choice)

    def enter(near: Neighbourhoods, levels: tuple[Level, ...]) -> None:
        for count, labels in enumerate(labels_by_level(tree, near, levels), 1):
            last_level = {"eps": levels[count - 1].eps, "min_samples": levels[count - 1].k + 1} if levels else {}
            for k_min, k_max, steepness in sharing[levels]:
                parameters = {"k_range": [k_min, k_max], "steepness": steepness, "n_levels": count}
                series = f"k {k_min}-{k_max}, steepness {steepness:g}"
                # One level is nearly DBSCAN.
                candidate = Candidate(
                    "mdcut", parameters, "n_levels", series, in_sklearn=last_level, keeps_own_call=count == 1
                )
                sweep.enter(candidate, labels, sweep.trees)

    tree, k_ranges, slopes = sweep.tree, sweep.options["k_range"] or K_RANGES, sweep.options["steepness"] or STEEPNESSES
    choices = [MdcutParameters(first, last, slope) for first, last in k_ranges for slope in slopes]
    sharing: dict[tuple[Level, ...], list[MdcutParameters]] = defaultdict(list)
    widest = max(choice.ks(tree.blocks.n_points)[-1] for choice in choices)
    with find_neighbourhoods(tree, widest, memory_options(sweep.options)) as near:
        sweep.runner.map("MDCUT levels", plan, near, [None])  # as a task, for the cache of blocks
        sweep.runner.map("MDCUT candidates", enter, near, sharing)


CLUSTERER = Clusterer(
    "mdcut", {"k_range": K_RANGE, "steepness": STEEPNESS}, _sweep, dbscan.sklearn_call, is_in_sklearn=False
)
