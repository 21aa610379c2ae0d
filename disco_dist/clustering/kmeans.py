"""k-means, the baseline: scikit-learn fits the centres, and tasks over the tree's blocks assign the points."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import vq

from disco_dist.arrays import Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.clustering import density_sample
from disco_dist.clustering.clusterer import Candidate, Clusterer, Sweep, check_tree
from disco_dist.clustering.kernels import cuts
from disco_dist.errors import InputError
from disco_dist.execution.process import thread_pools
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.codes import OMITTED
from disco_dist.metrics import Metric
from disco_dist.options import OPTIONS, Option, whole_number
from disco_dist.tree import Tree

SAMPLE_ROWS = 100_000
SAMPLE_BYTES = 64 << 20
ROWS_PER_CENTRE = 10  # the least that a sample holds, whatever its bytes
SEEDINGS = 3
KMEANS_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20)
BATCH_ROWS = 4096
ASSIGNED_BYTES = 8 << 20


@dataclass(frozen=True)
class KMeansFit:
    """The result of `fit_kmeans`.

    Attributes
    ----------
    labels : ndarray of int32
        Per input row: a cluster from 0, or -2 for an omitted row.
    centres : ndarray
        A row per cluster. For the metrics on a sphere, among the points' unit vectors; with `smooth`, in that space.
    sse : float
        The sum, over all the points, of the squared Euclidean distance to the nearest centre.
    """

    labels: Indices
    centres: Floats
    sse: float


def kmeans(tree: Tree, n_clusters: int, *, random_state: int = 0) -> Indices:
    """The labels of `fit_kmeans`."""
    return fit_kmeans(tree, n_clusters, random_state=random_state).labels


def fit_kmeans(tree: Tree, n_clusters: int, *, random_state: int = 0) -> KMeansFit:
    """k-means with k-means++ seeding on the tree's points, in mini-batches when they are many.

    Parameters
    ----------
    tree : Tree
        From `build_tree` or `open_tree`.
    n_clusters : int
        Data with fewer distinct points gives fewer clusters.
    random_state : int, default 0
        The seed of the sample and of the seeding.
    """
    check_tree(tree)
    tree.metric.check_coordinates("k-means")
    n_clusters = whole_number("n_clusters", n_clusters, 1, tree.blocks.n_points)
    random_state = OPTIONS["random_state"].checked("random_state", random_state)
    with tree.runner() as runner:
        sample = Sample(tree, runner, n_clusters, random_state)
        return assign(tree, runner, sample.centres(n_clusters))


class Sample:
    def __init__(self, tree: Tree, runner: Runner, most_clusters: int, random_state: int) -> None:
        blocks = tree.blocks
        size = max(min(SAMPLE_ROWS, SAMPLE_BYTES // (8 * blocks.dimensions)), ROWS_PER_CENTRE * most_clusters)
        self.is_whole, self._random_state = size >= blocks.n_points, random_state
        points = density_sample.draw(tree, runner, size, random_state)[1].astype(np.float64)
        self._origin = np.median(points, axis=0)
        self._points = points - self._origin
        self._n_distinct = len(density_sample.distinct(self._points)[0])

    def centres(self, n_clusters: int) -> Floats:
        """Fit this many centres, in working coordinates."""
        from sklearn.cluster import KMeans, MiniBatchKMeans

        n_clusters = min(n_clusters, self._n_distinct)
        options = {"init": "k-means++", "n_init": SEEDINGS, "random_state": self._random_state}
        if self.is_whole:
            model = KMeans(n_clusters, **options)
        else:
            model = MiniBatchKMeans(n_clusters, batch_size=BATCH_ROWS, compute_labels=False, **options)
        # One thread sums in one order, so a seed gives the same centres everywhere.
        with thread_pools("sklearn").limit(limits=1, user_api="openmp"):
            return np.asarray(model.fit(self._points).cluster_centers_ + self._origin)


def assign(tree: Tree, runner: Runner, centres: Floats) -> KMeansFit:
    blocks = tree.blocks
    nearest, errors = zip(*runner.map("k-means", _assign_block, (blocks, centres), blocks.numbers), strict=True)
    labels = np.full(tree.shape[0], OMITTED, np.int32)
    labels[tree.rows_by_position] = np.concatenate(nearest)
    numbers = cuts.number_by_first_row(labels)
    used = np.flatnonzero(numbers >= 0)
    with np.errstate(over="ignore"):
        sse = blocks.metric.unscaled(blocks.metric.unscaled(np.sum(errors)))  # twice, since it is a square
    to_user = tree.metric.unscaled if tree.smoothing else tree.space.to_user
    return KMeansFit(labels, to_user(centres[used[np.argsort(numbers[used])]]), float(sse))


def _assign_block(shared: tuple[Blocks, Floats], block: int) -> tuple[Indices, float]:
    blocks, centres = shared
    points, origin = blocks.points(block), np.median(centres, axis=0)
    nearest, sse = np.empty(len(points), np.int32), 0.0
    for rows in threads.slices(len(points), max(1, ASSIGNED_BYTES // (8 * max(centres.shape)))):
        # Centred, because the search expands squares into dot products.
        nearest[rows] = vq(points[rows] - origin, centres - origin, check_finite=False)[0]
        sse += float(np.square(points[rows] - centres[nearest[rows]]).sum())
    return nearest, sse


def _count_grid(n_points: int, min_clusters: int | None, max_clusters: int | None) -> list[int]:
    """The numbers of clusters to try: small ones, or as many spread over the range that the user allows."""
    if min_clusters is None and max_clusters is None:
        return [count for count in KMEANS_COUNTS if count <= n_points] or [1]
    fewest = min_clusters or min(2, max_clusters or 2)
    most = max_clusters or max(KMEANS_COUNTS[-1], 2 * fewest)
    if min_clusters is None:
        most = min(most, KMEANS_COUNTS[-1])  # a generous cap is no reason to fit thousands of centres
    few = most - fewest < len(KMEANS_COUNTS)
    counts = np.arange(fewest, most + 1) if few else np.geomspace(fewest, most, len(KMEANS_COUNTS)).round()
    return sorted({min(int(count), n_points) for count in counts})


def _sweep(sweep: Sweep) -> None:
    def enter(random_state: int, numbered: tuple[int, KMeansFit]) -> None:
        count, fit = numbered
        parameters = {"n_clusters": count, "random_state": random_state}
        sweep.enter(Candidate("kmeans", parameters, "n_clusters", sse=fit.sse), fit.labels, sweep.trees)

    tree, options, n_points = sweep.tree, sweep.options, sweep.tree.blocks.n_points
    counts = options["kmeans_clusters"] or _count_grid(n_points, options["min_clusters"], options["max_clusters"])
    if max(counts) > n_points:
        raise InputError(f"kmeans_clusters goes up to {max(counts):,}, but there are only {n_points:,} points.")
    with tree.runner() as over_blocks:
        sample = Sample(tree, over_blocks, max(counts), options["random_state"])
        centres = sweep.runner.map("k-means centres", Sample.centres, sample, counts)
        for batch in threads.slices(len(counts), sweep.at_once):
            fits = [assign(tree, over_blocks, some) for some in centres[batch]]
            sweep.runner.map(
                "k-means candidates", enter, options["random_state"], zip(counts[batch], fits, strict=True)
            )


def _sklearn_call(candidate: Candidate, _min_points: int, metric: Metric, points: str) -> str:
    arguments = "n_clusters={n_clusters}, n_init=3, random_state={random_state}".format(**candidate.parameters)
    return f"KMeans({arguments}).fit_predict({metric.working_expression(points)})"


_GRIDS = {"kmeans_clusters": Option(None, "Numbers of clusters for k-means", int, grid="2,3,4")}
CLUSTERER = Clusterer("kmeans", _GRIDS, _sweep, _sklearn_call, swept="kmeans_clusters", needs_coordinates="k-means")
