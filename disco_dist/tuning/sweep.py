"""Making each algorithm's candidates and entering them in the contest, several at a time."""

from collections import defaultdict
from functools import cached_property

from disco_dist.clustering import dbscan, kmeans, mdcut
from disco_dist.clustering.density_levels import Level
from disco_dist.clustering.hdbscan import CondensedTree, Hierarchy
from disco_dist.clustering.neighbourhoods import Neighbourhoods, Room, find_neighbourhoods
from disco_dist.execution.resources import measure, own_threads
from disco_dist.execution.runner import Runner
from disco_dist.kernels import cuts, threads
from disco_dist.plan import COORDINATOR_BYTES_PER_ROW, IDLE_PROCESS, USABLE_SHARE
from disco_dist.tree import Tree
from disco_dist.tuning import grids
from disco_dist.tuning.contest import Candidate, Contest
from disco_dist.tuning.search import Search

CANDIDATE_BYTES_PER_ROW = 120  # one scoring, and the clusterer's own vectors
HIERARCHY_BYTES_PER_ROW = 29
CACHE_SHARE = 0.25


def sweep(tree: Tree, search: Search, room: Room) -> Contest:
    """Passes over the points run where the tree's tasks do. Candidates run on threads here, beside the dendrogram."""
    budget = measure(tree.runner().client, room.get("memory_limit")).coordinator_memory
    spare = max(
        0, USABLE_SHARE * budget - IDLE_PROCESS - tree.shape[0] * (COORDINATOR_BYTES_PER_ROW + HIERARCHY_BYTES_PER_ROW)
    )
    fitting = int((1 - CACHE_SHARE) * spare / (tree.shape[0] * CANDIDATE_BYTES_PER_ROW))
    # Scoring on an approximate tree makes a pass over the blocks, which fills the cores by itself.
    at_once = 1 if tree.job.approximate else max(1, min(own_threads(), fitting))
    with Runner(at_once=at_once, cache_bytes=int(CACHE_SHARE * spare)) as runner:
        run = _Sweep(tree, search, room, runner, at_once)
        steps = {"dbscan": run.dbscan, "hdbscan": run.hdbscan, "mdcut": run.mdcut, "kmeans": run.kmeans}
        for algorithm in search.algorithms:
            steps[algorithm]()
    return run.contest


class _Sweep:
    def __init__(self, tree: Tree, search: Search, room: Room, runner: Runner, at_once: int) -> None:
        self.tree, self.search, self.room, self.runner, self.at_once = tree, search, room, runner, at_once
        self.contest = Contest(tree, search.limits)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.tree)

    def dbscan(self) -> None:
        def enter(links: cuts.BorderLinks, eps: float) -> None:
            self.contest.enter(Candidate("dbscan", {"eps": eps}, "eps"), dbscan.labels_at(self.tree, links, eps))

        radii = self.search.eps or grids.eps_grid(self.tree, self.hierarchy)
        self.runner.map("DBSCAN candidates", enter, dbscan.find_border_links(self.tree), radii)

    def hdbscan(self) -> None:
        def enter(hierarchy: Hierarchy, size: int) -> None:
            condensed = CondensedTree(hierarchy, size)
            for selection in self.search.selections:
                parameters = {"min_cluster_size": size, "selection": selection}
                candidate = Candidate("hdbscan", parameters, "min_cluster_size", selection)
                self.contest.enter(candidate, condensed.labels(selection))

        grid = self.search.min_cluster_sizes or grids.min_cluster_size_grid(self.tree.job.n_points)
        self.runner.map("HDBSCAN candidates", enter, self.hierarchy, grid)
        del self.hierarchy  # no later algorithm needs it

    def mdcut(self) -> None:
        tree, recipes = self.tree, self.search.recipes
        sharing: dict[tuple[Level, ...], list[mdcut.Recipe]] = defaultdict(list)

        def plan(near: Neighbourhoods, _item: None) -> None:
            for recipe, levels in mdcut.find_levels(tree, near, recipes).items():
                sharing[levels].append(recipe)

        def enter(near: Neighbourhoods, levels: tuple[Level, ...]) -> None:
            labellings = mdcut.labels_by_level(tree, near, levels) if levels else [mdcut.labels_after(tree, near, ())]
            for count, labels in enumerate(labellings, 1):
                for k_min, k_max, steepness in sharing[levels]:
                    parameters = {"k_range": [k_min, k_max], "steepness": steepness, "n_levels": count}
                    series = f"k {k_min}-{k_max}, steepness {steepness:g}"
                    last_level = levels[count - 1] if levels else None
                    self.contest.enter(
                        Candidate("mdcut", parameters, "n_levels", series, last_level=last_level), labels
                    )

        widest = max(recipe.ks(tree.job.n_points)[-1] for recipe in recipes)
        with find_neighbourhoods(tree, widest, self.room) as near:
            self.runner.map("MDCUT levels", plan, near, [None])  # as a task, for the cache of blocks
            self.runner.map("MDCUT candidates", enter, near, sharing)

    def kmeans(self) -> None:
        def enter(random_state: int, numbered: tuple[int, kmeans.KMeansFit]) -> None:
            count, fit = numbered
            parameters = {"n_clusters": count, "random_state": random_state}
            self.contest.enter(Candidate("kmeans", parameters, "n_clusters", sse=fit.sse), fit.labels)

        tree, search, limits = self.tree, self.search, self.search.limits
        counts = search.kmeans_clusters or grids.kmeans_grid(
            tree.job.n_points, limits.min_clusters, limits.max_clusters
        )
        with tree.runner() as over_blocks:
            sample = kmeans.Sample(tree, over_blocks, max(counts), search.random_state)
            centres = self.runner.map("k-means centres", kmeans.Sample.centres, sample, counts)
            for batch in threads.slices(len(counts), self.at_once):
                fits = [kmeans.assign(tree, over_blocks, some) for some in centres[batch]]
                self.runner.map("k-means candidates", enter, search.random_state, zip(counts[batch], fits, strict=True))
