"""Making each algorithm's candidates and entering them in the ranking, several at a time."""

from collections import defaultdict
from functools import cached_property

from disco_dist.building.budget import side_by_side
from disco_dist.clustering import dbscan, kmeans, mdcut
from disco_dist.clustering.density_levels import Level
from disco_dist.clustering.hdbscan import CondensedTree, Hierarchy
from disco_dist.clustering.neighbourhoods import MemoryOptions, Neighbourhoods, find_neighbourhoods
from disco_dist.execution.resources import measure
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.clustering import cuts
from disco_dist.tree import Tree
from disco_dist.tuning import grids
from disco_dist.tuning.ranking import Candidate, CandidateRanking
from disco_dist.tuning.request import Request

CLUSTERER_BYTES_PER_ROW = 15
HIERARCHY_BYTES_PER_ROW = 29


def sweep(tree: Tree, request: Request, memory: MemoryOptions) -> CandidateRanking:
    """Passes over the points run where the tree's tasks do. Candidates run on threads here, beside the dendrogram."""
    resources = measure(tree.runner().client, memory.get("memory_limit"))
    at_once, cache_bytes = side_by_side(tree.shape[0], resources, HIERARCHY_BYTES_PER_ROW, CLUSTERER_BYTES_PER_ROW)
    if tree.blocks.approximate:  # scoring then makes a pass over the blocks, which fills the cores by itself
        at_once = 1
    with Runner(at_once=at_once, cache_bytes=cache_bytes) as runner:
        run = _Sweep(tree, request, memory, runner, at_once)
        steps = {"dbscan": run.dbscan, "hdbscan": run.hdbscan, "mdcut": run.mdcut, "kmeans": run.kmeans}
        for algorithm in request.algorithms:
            steps[algorithm]()
    return run.ranking


class _Sweep:
    def __init__(self, tree: Tree, request: Request, memory: MemoryOptions, runner: Runner, at_once: int) -> None:
        self.tree, self.request, self.memory, self.runner, self.at_once = tree, request, memory, runner, at_once
        self.ranking = CandidateRanking(tree, request.limits)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.tree)

    def dbscan(self) -> None:
        def enter(links: cuts.BorderLinks, eps: float) -> None:
            self.ranking.enter(Candidate("dbscan", {"eps": eps}, "eps"), dbscan.labels_at(self.tree, links, eps))

        radii = self.request.eps or grids.eps_grid(self.tree, self.hierarchy)
        self.runner.map("DBSCAN candidates", enter, dbscan.find_border_links(self.tree), radii)

    def hdbscan(self) -> None:
        def enter(hierarchy: Hierarchy, size: int) -> None:
            condensed = CondensedTree(hierarchy, size)
            for selection in self.request.selections:
                parameters = {"min_cluster_size": size, "selection": selection}
                candidate = Candidate("hdbscan", parameters, "min_cluster_size", selection)
                self.ranking.enter(candidate, condensed.labels(selection))

        grid = self.request.min_cluster_sizes or grids.min_cluster_size_grid(self.tree.blocks.n_points)
        self.runner.map("HDBSCAN candidates", enter, self.hierarchy, grid)
        del self.hierarchy  # no later algorithm needs it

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
                        Candidate("mdcut", parameters, "n_levels", series, last_level=last_level), labels
                    )

        widest = max(choice.ks(tree.blocks.n_points)[-1] for choice in choices)
        with find_neighbourhoods(tree, widest, self.memory) as near:
            self.runner.map("MDCUT levels", plan, near, [None])  # as a task, for the cache of blocks
            self.runner.map("MDCUT candidates", enter, near, sharing)

    def kmeans(self) -> None:
        def enter(random_state: int, numbered: tuple[int, kmeans.KMeansFit]) -> None:
            count, fit = numbered
            parameters = {"n_clusters": count, "random_state": random_state}
            self.ranking.enter(Candidate("kmeans", parameters, "n_clusters", sse=fit.sse), fit.labels)

        tree, request, limits = self.tree, self.request, self.request.limits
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
