"""First guesses at a block's neighbours, from PyNNDescent."""

import atexit
import importlib
import shutil
import tempfile
import threading
import warnings
from types import ModuleType

import numba
import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.cells.cell_index import insert, reduced_distance
from disco_dist.kernels.jit import kernel

WIDTH = 20

# PyNNDescent runs on Numba's threads, and on some systems two callers at once abort the process.
_one_at_a_time = threading.Lock()


def load_pynndescent() -> ModuleType:
    """On first use, since the import takes seconds."""
    try:
        return importlib.import_module("pynndescent")
    except RuntimeError:  # it insists on a cache, and neither the install nor the user's cache folder is writable
        numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="disco-dist-kernels-")
        atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
        return importlib.import_module("pynndescent")


def seed_lists(
    points: Array, first_id: int, manhattan: bool, distances: Floats, neighbours: Indices, seed: int, cores: int
) -> None:
    """Fill empty lists with PyNNDescent's neighbours, at distances recomputed in float64."""
    with _one_at_a_time, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to correctly find")  # short lists are filled by later searches
        graph = (
            load_pynndescent()
            .NNDescent(
                _as_unit_float32(points),
                metric="manhattan" if manhattan else "euclidean",
                n_neighbors=min(WIDTH, len(points) - 1),
                random_state=seed,
                progressive_build=False,  # its 8-bit codes cannot tell apart the points of a tight cluster
                n_jobs=min(cores, numba.config.NUMBA_NUM_THREADS),
            )
            .neighbor_graph[0]
        )
    threads.each(
        lambda rows: _measure(points, graph, rows.start, rows.stop, first_id, manhattan, distances, neighbours),
        threads.shares(len(points), 4096),
    )


def doubtful(distances: Floats, neighbours: Indices, first_id: int) -> Array:
    """The points whose list is unfilled, or reaches much farther than that of their nearest neighbour.

    NN-descent improves a list through the points that list its owner, and hardly any list an outlier.
    """
    last = distances[:, -1]
    return np.flatnonzero(np.isinf(last) | (last > 2 * last[np.maximum(neighbours[:, 1] - first_id, 0)]))


def _as_unit_float32(points: Array) -> Array:
    """Centred and scaled by medians, so that neither an offset nor an outlier uses up float32's digits."""
    sample = points[:: -(-len(points) // 1000)].astype(np.float64)
    origin = np.median(sample, axis=0)
    spreads = np.abs(sample - origin).max(axis=1)
    scale = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
    scaled = np.empty(points.shape, np.float32)
    for rows in threads.slices(len(points), 1024):
        scaled[rows] = np.clip((points[rows] - origin) / scale, -1e15, 1e15)
    return scaled


@kernel
def _measure(
    points: Array,
    graph: Indices,
    start: int,
    stop: int,
    first_id: int,
    manhattan: bool,
    distances: Floats,
    neighbours: Indices,
) -> None:
    for row in range(start, stop):
        limit = insert(distances, neighbours, row, 0.0, first_id + row)
        for other in graph[row]:
            if other >= 0 and other != row:
                distance = reduced_distance(points, row, points, other, manhattan)
                if distance < limit:
                    limit = insert(distances, neighbours, row, distance, first_id + other)
