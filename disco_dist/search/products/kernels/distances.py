"""Distances between points, and from points to centres, that lose no digits or say how many they may."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import inlined, kernel, summing
from disco_dist.kernels.norms import Norm


@summing
def reduced_distance(these: Array, this: int, those: Array, that: int, norm: Norm) -> float:
    """A distance from float64 differences, which is right however far the data lies from the origin."""
    total = 0.0
    for axis in range(these.shape[1]):  # with a loop for each metric, Numba would count references at every call
        step = np.float64(these[this, axis]) - np.float64(those[that, axis])
        total += step * step if norm.is_squared else abs(step)
    return total


@inlined
def plain_distance(these: Array, this: int, those: Array, that: int, norm: Norm) -> float:
    reduced = reduced_distance(these, this, those, that, norm)
    return float(np.sqrt(reduced) if norm.is_squared else reduced)


@inlined
def as_plain(reduced: float, norm: Norm) -> float:
    """Rounded up, for a limit that distances are compared with."""
    return float((np.sqrt(reduced) if norm.is_squared else reduced) * (1 + 1e-12))


def centre_distances(
    centres: Floats, queries: Array, norm: Norm, buffer: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Plain distances, (centres, queries). Each is off by at most its centre's margin plus its query's.

    `buffer` is a flat array to hold them, since fresh memory costs as much as the products.
    """
    size = len(centres) * len(queries)
    distances = (np.empty(size) if buffer is None else buffer[:size]).reshape(len(centres), len(queries))
    if not norm.is_squared:
        from scipy.spatial.distance import cdist  # slow to import

        return cdist(centres, queries, "cityblock", out=distances), np.zeros(len(centres)), np.zeros(len(queries))
    origin = np.median(centres[:: -(-len(centres) // 9)], axis=0)
    centres, queries = centres - origin, queries - origin
    centre_norms, query_norms = np.einsum("ij,ij->i", centres, centres), np.einsum("ij,ij->i", queries, queries)
    np.matmul(centres, queries.T, out=distances)
    _products_to_distances(distances, centre_norms, query_norms)
    # The expansion is off by under (d + 4) eps (|c| + |q|)², and so its root by under the root of that.
    slack = (centres.shape[1] + 4) * np.finfo(np.float64).eps
    return distances, np.sqrt(slack * centre_norms), np.sqrt(slack * query_norms)


@kernel
def _products_to_distances(products: Floats, centre_norms: Floats, query_norms: Floats) -> None:
    for centre in range(len(centre_norms)):
        for query in range(len(query_norms)):
            squared = centre_norms[centre] + query_norms[query] - 2 * products[centre, query]
            products[centre, query] = np.sqrt(max(squared, 0.0))


@summing
def projections(
    points: Array, rows: Indices, origin: Floats, line: Floats, goal: Floats, norm: Norm
) -> tuple[Floats, Floats]:
    """Per row, how far from the origin it lies along the line, and its plain distance to the goal."""
    along, distances = np.empty(len(rows)), np.empty(len(rows))
    for place in range(len(rows)):
        row, projection, distance = np.uint32(rows[place]), 0.0, 0.0
        for axis in range(points.shape[1]):
            projection += (points[row, axis] - origin[axis]) * line[axis]
            step = points[row, axis] - goal[axis]
            distance += step * step if norm.is_squared else abs(step)
        along[place], distances[place] = projection, np.sqrt(distance) if norm.is_squared else distance
    return along, distances
