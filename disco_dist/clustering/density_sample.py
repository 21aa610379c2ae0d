"""The k-NN density of a sample of a tree's points, at several k, with its sampling error."""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.kernels.lists import Lists
from disco_dist.neighbours import search_among
from disco_dist.search.interface import Search
from disco_dist.sparse_rows import SparseRows
from disco_dist.tree import Tree

SAMPLE_ROWS, FEWEST_ROWS, SAMPLE_VALUES = 20_000, 2_000, 1 << 23
SCALES = (5, 10, 20, 40, 80, 160)
LINKS = 10  # at any k, since longer links would step over thin gaps
LEAST_DISPERSION = 0.5  # of the Poisson error. A lattice has none, yet its shapes still have rough edges.
QUARTILES_TO_DEVIATION = 1.349


class Density(NamedTuple):
    k: int
    log: Floats  # per point, up to a constant
    densest_first: Indices
    links: Indices
    long_links: Indices  # a few from all of the k neighbours
    dimension: float  # intrinsic, at this scale
    error: float  # of one point's log density


class DensitySample:
    """A sample of a tree's points. Equal ones count as one with a weight, so that they do not pass for peaks."""

    def __init__(self, tree: Tree, random_state: int, further_ks: Iterable[int] = ()) -> None:
        blocks = tree.blocks
        size = min(SAMPLE_ROWS, max(FEWEST_ROWS, SAMPLE_VALUES // blocks.row_values))
        with tree.runner() as runner:
            rows, points = draw(tree, runner, size, random_state)
        firsts, self.weights = distinct(points)
        self.rows: Indices = rows[firsts]
        self._tree, self._points = tree, tree.metric.against(points[firsts], firsts)
        # Wider neighbourhoods than a quarter of the points would blur any two clusters.
        self.scales = [k for k in SCALES if 4 * k <= len(firsts)] or [self._possible(SCALES[0])]
        ks = {*self.scales, *map(self._possible, further_ks)}
        self._densities = self._estimate(ks)

    def _possible(self, k: int) -> int:
        return min(k, len(self.rows) - 1)

    def at(self, k: int) -> Density:
        return self._densities[self._possible(k)]

    def near(self, k: int) -> Density:
        return self.at(min(self.scales, key=lambda scale: abs(scale - k)))

    def _search(self, n_neighbours: int | None) -> AbstractContextManager[Search]:
        # The sample's size bounds the memory, so no budget should send it to disk.
        return search_among(self._points, self._tree.metric, n_neighbours, {"memory_limit": "1TB"})

    def _estimate(self, ks: set[int]) -> dict[int, Density]:
        if len(self.rows) == 1:
            no_links = np.empty((1, 0), np.int32)
            return {0: Density(0, np.zeros(1), np.zeros(1, np.int32), no_links, no_links, 1, 1)}
        lists = Lists.empty(len(self.rows), max(ks) + 1)
        with self._search(max(ks)) as search:
            places = search.blocks.all_rows()
            for block in search.blocks.numbers:
                own, rows = search.blocks.lists(block), places[search.blocks.span(block)]
                lists.distances[rows] = own.distances[:, : max(ks) + 1]
                lists.neighbours[rows] = places[own.neighbours[:, : max(ks) + 1]]
        # By place among equally near ones, so that the search's own order decides nothing.
        head = slice(0, 2 * LINKS)
        order = np.lexsort((lists.neighbours[:, head], lists.distances[:, head]))
        lists.neighbours[:, head] = np.take_along_axis(lists.neighbours[:, head], order, axis=1)
        return {k: _density(k, lists, self.weights, self._tree.blocks) for k in ks}

    def nearest_by_row(self) -> Indices:
        """Per input row, the place of the nearest point of the sample; -1 for an omitted row."""
        tree, nearest = self._tree, np.full(self._tree.shape[0], -1, np.int32)
        if len(self.rows) == tree.blocks.n_points:
            nearest[self.rows] = np.arange(len(self.rows))
            return nearest
        with self._search(None) as search, tree.runner() as runner:
            places, bundles = search.blocks.all_rows(), runner.share_out(tree.blocks.numbers)
            found = runner.map("Nearest sampled points", _nearest_sampled, (tree.blocks, search, self.rows), bundles)
        for bundle, parts in zip(bundles, found, strict=True):
            for block, part in zip(bundle, parts, strict=True):
                nearest[tree.rows_by_position[tree.blocks.span(block)]] = places[part]
        return nearest


def _nearest_sampled(shared: tuple[Blocks, Search, Indices], numbers: list[int]) -> list[Indices]:
    blocks, search, rows = shared
    return [search.exact.nearest(points_against(rows, blocks, block), 1).neighbours[:, 0] for block in numbers]


def _density(k: int, lists: Lists, weights: Array, blocks: Blocks) -> Density:
    """The density from k neighbours. Its error is about its difference from the density from half as many."""
    ranks = [k, max(1, k // 2)]
    log_radii = np.log(lists.distances[:, ranks].clip(np.finfo(float).tiny)) / (1 + blocks.metric.norm.is_squared)
    log_masses = np.log(np.column_stack([weights[lists.neighbours[:, : rank + 1]].sum(axis=1) for rank in ranks]))
    growth, most = float(np.median(log_radii[:, 0] - log_radii[:, 1])), blocks.dimensions
    dimension = min(math.log(ranks[0] / ranks[1]) / growth, most) if growth > 0 else most
    log_density, by_half = (log_masses - dimension * log_radii).T.copy()
    low, high = np.quantile(log_density - by_half, [0.25, 0.75])
    error = max((high - low) / QUARTILES_TO_DEVIATION, LEAST_DISPERSION / math.sqrt(k))
    densest_first = np.argsort(-log_density, kind="stable").astype(np.int32)
    links = (lists.neighbours[:, 1 : last + 1 : max(1, last // LINKS)].copy() for last in (min(k, LINKS), k))
    return Density(k, log_density, densest_first, next(links), next(links), dimension, error)


def draw(tree: Tree, runner: Runner, size: int, random_state: int) -> tuple[Indices, Array]:
    """Input rows from all the blocks, and their working coordinates: all of them, if there are no more than `size`."""
    positions = np.argsort(tree.rows_by_position)  # in input order, so that the block size changes nothing
    if size < len(positions):
        positions = np.random.default_rng(random_state).choice(positions, size, replace=False)
    rows = tree.rows_by_position[positions]
    return rows, tree.blocks.gather(runner, "Sampling", positions, partial(points_against, rows))[0]


def points_against(rows: Indices, blocks: Blocks, block: int) -> Any:
    """A block's points as queries for a search among these input rows."""
    return blocks.metric.against(blocks.points(block), rows)


def distinct(points: Any) -> tuple[Array, Array]:
    """The first place of each distinct point, ascending, and how often it occurs."""
    # Distinct points have distinct projections on a random line, and those are far cheaper to sort.
    if isinstance(points, SparseRows):
        used, places = np.unique(points.columns, return_inverse=True)
        projections = points.sums(points.values * np.random.default_rng(0).normal(size=len(used))[places])
    else:
        projections = np.einsum("ij,j->i", points - points[0], np.random.default_rng(0).normal(size=points.shape[1]))
    _, firsts, counts = np.unique(projections, return_index=True, return_counts=True)
    return np.sort(firsts), counts[np.argsort(firsts)]
