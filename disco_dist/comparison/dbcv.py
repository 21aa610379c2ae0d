"""DBCV (Moulavi et al., 2014), with the conventions of `hdbscan.validity_index`."""

import math
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.comparison.kernels import cluster_trees
from disco_dist.comparison.members import FOLDER, Members, Value
from disco_dist.comparison.pairwise import MOST_QUERIES, TILE, VALUES_PER_CALL
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.codes import group_by

CORES = f"{FOLDER}/cores"
MEMBERS_PER_TASK = 4096


class _Spanned(NamedTuple):
    sparseness: float  # the heaviest edge between inner points
    cores: Floats  # inf for a leaf, which has no part in any separation


def dbcv(members: Members, runner: Runner) -> Value:
    """The DBCV index. A task holds one whole cluster, and later measures a few points against each block."""
    blocks = members.blocks
    places, clusters = zip(*map(members.of_block, blocks.numbers), strict=True)
    rows = np.concatenate([blocks.rows(block)[some] for block, some in enumerate(places)])
    cluster, by_row = np.concatenate(clusters), np.argsort(rows)  # in input order, which breaks the ties
    order, sizes = group_by(cluster[by_row], members.n_clusters)
    of_cluster = np.split(by_row[order], np.cumsum(sizes)[:-1])
    ends = np.flatnonzero(np.diff(np.cumsum(sizes) // MEMBERS_PER_TASK, append=-1)) + 1
    bundles = [of_cluster[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]
    spanned = [each for part in runner.map("Spanning clusters", _span, members, bundles) for each in part]

    cores = np.empty(members.count)
    cores[by_row[order]] = np.concatenate([each.cores for each in spanned])
    members.records.write(CORES, {"cores": cores})
    inner = np.flatnonzero(cores < np.inf)
    batches = [inner[some] for some in threads.slices(len(inner), MOST_QUERIES)]
    reach = np.maximum(np.concatenate(runner.map("Separating clusters", _separate, members, batches)), cores[inner])
    np.minimum.at(separation := np.full(len(sizes), np.inf), cluster[inner], reach)

    sparseness = np.array([each.sparseness for each in spanned])
    larger = np.maximum(separation, sparseness)
    validity = np.divide(separation - sparseness, larger, out=np.zeros(len(sizes)), where=(larger > 0) & (sizes > 1))
    if sizes.max() <= 1:
        return Value(math.nan, "no cluster has two points")
    return Value(float(sizes @ validity) / blocks.n_points)


def _span(members: Members, clusters: list[Array]) -> list[_Spanned]:
    chosen = np.sort(np.concatenate(clusters))
    points = members.gather(chosen)[0].astype(np.float64, copy=False)
    return [_span_cluster(members, points[np.searchsorted(chosen, numbers)]) for numbers in clusters]


def _span_cluster(members: Members, points: Floats) -> _Spanned:
    blocks, coordinates = members.blocks, np.ascontiguousarray(points.T)
    form, power = blocks.metric.pair_form, blocks.dimensions - blocks.metric.on_globe
    cores = np.concatenate(
        threads.each(
            lambda some: cluster_trees.all_points_cores(coordinates, points[some], form, power),
            threads.slices(len(points), MOST_QUERIES),
        )
    )
    partner, weight = cluster_trees.prim(coordinates, points, cores, form)
    is_inner = np.bincount(partner, minlength=len(points)) + (np.arange(len(points)) > 0) > 1
    is_inner[0] |= not is_inner.any()
    between_inner = weight[is_inner[1:] & is_inner[partner]]
    return _Spanned((between_inner if len(between_inner) else weight).max(initial=0), np.where(is_inner, cores, np.inf))


def _separate(members: Members, chosen: Array) -> Floats:
    blocks, (points, own), least = members.blocks, members.gather(chosen), np.full(len(chosen), np.inf)
    tiles = [(some, np.ascontiguousarray(points[some].T, np.float64)) for some in threads.slices(len(own), TILE)]
    for block in members.occupied:
        places, clusters = members.of_block(block)
        cores = members.records.view(CORES, "cores")[0][members.starts[block] : members.starts[block + 1]]
        inner = np.flatnonzero(cores < np.inf)
        for step in threads.slices(len(inner), max(1, VALUES_PER_CALL // blocks.dimensions)):
            some = inner[step]
            targets = blocks.points(block)[places[some]].astype(np.float64, copy=False), clusters[some], cores[some]
            for tile, coordinates in tiles:
                threads.stop_if_asked()
                cluster_trees.lower_separations(coordinates, own[tile], *targets, blocks.metric.pair_form, least[tile])
    return least
