"""Making each algorithm's candidates and entering them in the ranking, several at a time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

from disco_dist.arrays import Indices
from disco_dist.building.searching_again import MemoryOptions
from disco_dist.clustering import dbscan, density_peaks, kmeans, mdcut
from disco_dist.clustering.density_levels import Level
from disco_dist.clustering.density_sample import DensitySample
from disco_dist.clustering.hdbscan import CondensedTree, Hierarchy
from disco_dist.clustering.neighbourhoods import Neighbourhoods, find_neighbourhoods
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.clustering import cuts
from disco_dist.tree import Tree
from disco_dist.tuning import grids
from disco_dist.tuning.ranking import Candidate, CandidateRanking
from disco_dist.tuning.request import Request


def sweep(
    trees: Sequence[Tree], request: Request, memory: MemoryOptions, at_once: int, cache_bytes: int
) -> CandidateRanking:
    """Passes over the points run where the tree's tasks do. Candidates run on threads here, beside the dendrogram."""
    tree = trees[0]
    if tree.blocks.approximate:  # scoring then makes a pass over the blocks, which fills the cores by itself
        at_once = 1
    with Runner(at_once=at_once, cache_bytes=cache_bytes) as runner:
        run = _Sweep(trees, request, memory, runner, at_once)
        for each in trees:
            run.cuts(each)
        for algorithm, step in (("mdcut", run.mdcut), ("kmeans", run.kmeans), ("density_peaks", run.density_peaks)):
            if algorithm in request.algorithms:
                step()
    return run.ranking


class _Sweep:
    """The trees differ in min_points alone. Labels that do not depend on it are scored on each of them."""

    def __init__(
        self, trees: Sequence[Tree], request: Request, memory: MemoryOptions, runner: Runner, at_once: int
    ) -> None:
        self.tree, self.trees, self.request, self.memory = trees[0], trees, request, memory
        self.runner, self.at_once = runner, at_once
        self.sample = DensitySample(self.tree, request.random_state, request.peak_ks)
        self.ranking = CandidateRanking(self.sample, self.tree.shape[0], request.limits)

    def cuts(self, tree: Tree) -> None:
        def enter_dbscan(links: cuts.BorderLinks, eps: float) -> None:
            self.ranking.enter(Candidate("dbscan", {"eps": eps}, "eps"), dbscan.labels_at(tree, links, eps), [tree])

        def enter_hdbscan(hierarchy: Hierarchy, size: int) -> None:
            condensed = CondensedTree(hierarchy, size)
            for selection in request.selections:
                parameters = {"min_cluster_size": size, "selection": selection}
                candidate = Candidate("hdbscan", parameters, "min_cluster_size", selection)
                self.ranking.enter(candidate, condensed.labels(selection), [tree])

        request, hierarchy = self.request, cache(partial(Hierarchy, tree))
        if "dbscan" in request.algorithms:
            radii = request.eps or grids.eps_grid(tree, hierarchy())
            self.runner.map("DBSCAN candidates", enter_dbscan, dbscan.find_border_links(tree), radii)
        if "hdbscan" in request.algorithms:
            sizes = request.min_cluster_sizes or grids.min_cluster_size_grid(tree.blocks.n_points)
            self.runner.map("HDBSCAN candidates", enter_hdbscan, hierarchy(), sizes)

    def density_peaks(self) -> None:
        def enter(nearest: Indices, k: int) -> None:
            prominences = self.request.prominences
            for prominence, basins in zip(
                prominences, density_peaks.basins(self.sample.at(k), prominences), strict=True
            ):
                parameters = {"k": max(2, k), "prominence": prominence, "random_state": self.request.random_state}
                candidate = Candidate("density_peaks", parameters, "prominence", f"k {parameters['k']}")
                self.ranking.enter(candidate, density_peaks.for_all_rows(basins, nearest), self.trees)

        ks = self.request.peak_ks or self.sample.scales
        self.runner.map("Density-peak candidates", enter, self.sample.nearest_by_row(), ks)

    def mdcut(self) -> None:
        tree, choices = self.tree, self.request.choices
        sharing: dict[tuple[Level, ...], list[mdcut.MdcutParameters]] = defaultdict(list)

        def plan(near: Neighbourhoods, _item: None) -> None:
            for choice, levels in mdcut.find_levels(tree, near, choices).items():
                sharing[levels].append(choice)

        def enter(near: Neighbourhoods, levels: tuple[Level, ...]) -> None:
            labellings = mdcut.labels_by_level(tree, near, levels) if levels else [mdcut.labels_after(tree, near, ())]
            for count, labels in enumerate(labellings, 1):
                for k_min, k_max, steepness in sharing[levels]:
                    parameters = {"k_range": [k_min, k_max], "steepness": steepness, "n_levels": count}
                    series = f"k {k_min}-{k_max}, steepness {steepness:g}"
                    last_level = levels[count - 1] if levels else None
                    self.ranking.enter(
                        Candidate("mdcut", parameters, "n_levels", series, last_level=last_level), labels, self.trees
                    )

        widest = max(choice.ks(tree.blocks.n_points)[-1] for choice in choices)
        with find_neighbourhoods(tree, widest, self.memory) as near:
            self.runner.map("MDCUT levels", plan, near, [None])  # as a task, for the cache of blocks
            self.runner.map("MDCUT candidates", enter, near, sharing)

    def kmeans(self) -> None:
        def enter(random_state: int, numbered: tuple[int, kmeans.KMeansFit]) -> None:
            count, fit = numbered
            parameters = {"n_clusters": count, "random_state": random_state}
            self.ranking.enter(Candidate("kmeans", parameters, "n_clusters", sse=fit.sse), fit.labels, self.trees)

        tree, request, limits = self.tree, self.request, self.request.limits
        if tree.blocks.is_sparse or not tree.blocks.geometry.is_spatial:
            return
        counts = request.kmeans_clusters or grids.kmeans_grid(
            tree.blocks.n_points, limits.min_clusters, limits.max_clusters
        )
        with tree.runner() as over_blocks:
            sample = kmeans.Sample(tree, over_blocks, max(counts), request.random_state)
            centres = self.runner.map("k-means centres", kmeans.Sample.centres, sample, counts)
            for batch in threads.slices(len(counts), self.at_once):
                fits = [kmeans.assign(tree, over_blocks, some) for some in centres[batch]]
                self.runner.map(
                    "k-means candidates", enter, request.random_state, zip(counts[batch], fits, strict=True)
                )
