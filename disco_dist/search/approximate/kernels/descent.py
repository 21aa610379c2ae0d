"""First guesses at a block's neighbours, from PyNNDescent."""

import threading
import warnings

import numba
import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import borrowing, caching
from disco_dist.kernels.lists import Lists, insert, is_listed
from disco_dist.kernels.norms import Norm
from disco_dist.search.products.kernels.cell_index import reduced_distance

FEWEST_TREES = 4
NARROWEST_IN_BYTES = 16  # a narrower descent is over before its codes have paid for themselves

# PyNNDescent runs on Numba's threads, and on some systems two callers at once abort the process.
_one_at_a_time = threading.Lock()

LARGE_ROWS = 25_000  # past a megabyte, also as bytes, its trees are built in another way
LARGE_WIDTH = 30  # with rounds enough to go on from bytes to floats
LARGE_RANK = 4  # so that they converge soon


def descend(points: Array, width: int, in_bytes: bool, seed: int, cores: int) -> Indices:
    """Per point, about its `width` nearest, or -1. `in_bytes` says that 8 bits per value tell neighbours apart.

    The guesses are Euclidean under any norm. Probes mend them sooner than PyNNDescent compiles for Manhattan.
    """
    with _one_at_a_time, caching("pynndescent"), warnings.catch_warnings():
        from pynndescent import NNDescent  # on first use, since the import takes seconds

        warnings.filterwarnings("ignore", "Failed to correctly find")  # short lists are filled by later searches
        index = NNDescent(
            points,
            n_neighbors=min(width, points.shape[0] - 1),
            n_trees=max(FEWEST_TREES, width // 5),
            n_iters=width // 3,  # probes mend the last errors more cheaply than further rounds do
            delta=1 / width,
            random_state=seed,
            progressive_build=in_bytes and width >= NARROWEST_IN_BYTES,
            n_jobs=min(cores, numba.config.NUMBA_NUM_THREADS),
        )
        return np.asarray(index.neighbor_graph[0], np.int32)


def fill_lists(points: Array, graph: Indices, first_id: int, norm: Norm, lists: Lists) -> None:
    """Fill empty lists with the graph's neighbours, at distances from float64 differences."""
    threads.each(
        lambda rows: _fill_lists(
            points, graph, rows.start, rows.stop, first_id, norm, lists.distances, lists.neighbours
        ),
        threads.shares(len(points), 4096),
    )


@borrowing
def _fill_lists(
    points: Array,
    graph: Indices,
    start: int,
    stop: int,
    first_id: int,
    norm: Norm,
    distances: Floats,
    neighbours: Indices,
) -> None:
    for row in range(start, stop):
        limit = insert(distances, neighbours, row, 0.0, first_id + row)
        # A list with places left takes its neighbours' neighbours, or its first probe would measure all that it meets.
        for step in range(graph.shape[1]):
            through = graph[row, step] if step else row
            if limit < np.inf or through < 0:
                break
            for other in graph[through, : distances.shape[1] + 2]:  # the spare ones may overtake, once measured
                if other >= 0 and not is_listed(neighbours, row, first_id + other):
                    distance = reduced_distance(points, row, points, other, norm)
                    if distance < limit:
                        limit = insert(distances, neighbours, row, distance, first_id + other)


def large_descents(in_bytes: bool) -> None:
    """Compile the kernels of PyNNDescent that small data does not reach."""
    # Rows of whole cache lines have kernels of their own, as do several threads.
    for columns, cores in ((48, 1), (64, 2)):
        rng = np.random.default_rng(0)
        points = rng.random((LARGE_ROWS, LARGE_RANK), np.float32) @ rng.random((LARGE_RANK, columns), np.float32)
        descend(points, LARGE_WIDTH, in_bytes, seed=0, cores=cores)
