"""k-means, the baseline: scikit-learn fits the centres, and tasks over the tree's blocks assign the points."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import vq
from threadpoolctl import threadpool_limits

from disco_dist.arrays import Floats, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.building.prepare import check_coordinates
from disco_dist.clustering import sampling
from disco_dist.clustering.checks import check_tree
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.clustering import cuts
from disco_dist.kernels.codes import OMITTED
from disco_dist.settings import whole_number
from disco_dist.tree import Tree

SAMPLE_ROWS = 100_000
SAMPLE_BYTES = 64 << 20
ROWS_PER_CENTRE = 10  # the least that a sample holds, whatever its bytes
SEEDINGS = 3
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
        A row per cluster. For the metrics on a sphere, in the space of the points' unit vectors.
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
    check_coordinates("k-means", tree.blocks.geometry, tree.blocks.is_sparse)
    n_clusters = whole_number("n_clusters", n_clusters, 1, tree.blocks.n_points)
    random_state = whole_number("random_state", random_state, 0, 2**32 - 1)
    with tree.runner() as runner:
        sample = Sample(tree, runner, n_clusters, random_state)
        return assign(tree, runner, sample.centres(n_clusters))


class Sample:
    def __init__(self, tree: Tree, runner: Runner, most_clusters: int, random_state: int) -> None:
        blocks = tree.blocks
        size = max(min(SAMPLE_ROWS, SAMPLE_BYTES // (8 * blocks.dimensions)), ROWS_PER_CENTRE * most_clusters)
        self.is_whole, self._random_state = size >= blocks.n_points, random_state
        points = sampling.draw(tree, runner, size, random_state)[1].astype(np.float64)
        self._origin = np.median(points, axis=0)
        self._points = points - self._origin
        self._n_distinct = len(sampling.distinct(self._points)[0])

    def centres(self, n_clusters: int) -> Floats:
        """In working coordinates."""
        from sklearn.cluster import KMeans, MiniBatchKMeans

        n_clusters = min(n_clusters, self._n_distinct)
        options = {"init": "k-means++", "n_init": SEEDINGS, "random_state": self._random_state}
        if self.is_whole:
            model = KMeans(n_clusters, **options)
        else:
            model = MiniBatchKMeans(n_clusters, batch_size=BATCH_ROWS, compute_labels=False, **options)
        # One thread sums in one order, so a seed gives the same centres everywhere.
        with threadpool_limits(1, user_api="openmp"):
            return np.asarray(model.fit(self._points).cluster_centers_ + self._origin)


def assign(tree: Tree, runner: Runner, centres: Floats) -> KMeansFit:
    blocks = tree.blocks
    nearest, errors = zip(*runner.map("k-means", _assign_block, (blocks, centres), blocks.numbers), strict=True)
    labels = np.full(tree.shape[0], OMITTED, np.int32)
    labels[tree.rows_by_position] = np.concatenate(nearest)
    numbers = cuts.number_by_first_row(labels)
    used = np.flatnonzero(numbers >= 0)
    with np.errstate(over="ignore"):
        sse = blocks.geometry.unscaled(blocks.geometry.unscaled(np.sum(errors)))  # twice, since it is a square
    centres, space = blocks.geometry.unscaled(centres[used[np.argsort(numbers[used])]]), tree.space
    if space.origins and space.reduction is None:
        centres = centres + np.array(space.origins, np.float64)
    return KMeansFit(labels, centres, float(sse))


def _assign_block(shared: tuple[Blocks, Floats], block: int) -> tuple[Indices, float]:
    blocks, centres = shared
    points, origin = blocks.points(block), np.median(centres, axis=0)
    nearest, sse = np.empty(len(points), np.int32), 0.0
    for rows in threads.slices(len(points), max(1, ASSIGNED_BYTES // (8 * max(centres.shape)))):
        # Centred, because the search expands squares into dot products.
        nearest[rows] = vq(points[rows] - origin, centres - origin, check_finite=False)[0]
        sse += float(np.square(points[rows] - centres[nearest[rows]]).sum())
    return nearest, sse
