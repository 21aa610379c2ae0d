"""Neighbours within a leaf that is too large for all its pairs, from PyNNDescent."""

import threading
import warnings

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import borrowing, caching
from disco_dist.kernels.lists import Lists, insert, is_listed
from disco_dist.kernels.norms import Norm
from disco_dist.search.products.kernels.distances import reduced_distance

WIDTH = 30

# PyNNDescent runs on Numba's threads, and on some systems two callers at once abort the process.
_one_at_a_time = threading.Lock()


def refine(points: Array, ids: Indices, members: Indices, centre: Floats, lists: Lists, norm: Norm) -> None:
    """Merge each member's likely neighbours into its list. They are guessed by Euclidean distance under any norm."""
    offsets = points[members]
    offsets -= centre.astype(points.dtype)
    offsets /= max(offsets.max(), -offsets.min()) or 1  # so that float32 can square them
    with _one_at_a_time, caching("pynndescent"), warnings.catch_warnings():
        from pynndescent import NNDescent  # on first use, since the import takes seconds

        warnings.filterwarnings("ignore", "Failed to correctly find")  # other leaves fill short lists
        index = NNDescent(offsets, n_neighbors=min(WIDTH, len(members) - 1), random_state=0)
        graph = np.asarray(index.neighbor_graph[0], np.int32)
    _merge(points, ids, members, graph, norm, lists.distances, lists.neighbours)


@borrowing
def _merge(
    points: Array, ids: Indices, members: Indices, graph: Indices, norm: Norm, distances: Floats, neighbours: Indices
) -> None:
    for place, row in enumerate(members):
        for found in graph[place]:
            if found >= 0 and not is_listed(neighbours, row, ids[members[found]]):
                distance = reduced_distance(points, row, points, members[found], norm)
                if distance < distances[row, -1]:
                    insert(distances, neighbours, row, distance, ids[members[found]])
