"""Every distance from a few query points to a block, reduced per cluster for Silhouette and Dunn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import inlined, kernel, summing
from disco_dist.kernels.norms import ARC, ROOT, SUM, Norm
from disco_dist.kernels.simd import term

# A squared distance below this share of its terms has lost digits, and is measured again by differences.
CANCELLED = {np.float64: 1e-4, np.float32: 1e-2}
LARGEST_TERMS = 1e30  # beyond which a product may have overflowed
_Products = tuple[Array, Floats, Floats, float, float]


class PairSums(NamedTuple):
    """Running totals for some queries. They lie along the last axis, so that SIMD serves many at once."""

    coordinates: Floats  # (dimensions, queries)
    cluster: Indices
    sums: Floats  # (clusters, queries): the total distance to each cluster so far
    nearest_other: Floats  # the least distance to a point of another cluster
    farthest_own: Floats  # the greatest distance within the query's cluster


def begin(points: Array, cluster: Indices, n_clusters: int) -> PairSums:
    count = len(points)
    coordinates = np.ascontiguousarray(points.T, np.float64)
    return PairSums(coordinates, cluster, np.zeros((n_clusters, count)), np.full(count, np.inf), np.zeros(count))


@inlined
def distances_to(coordinates: Floats, target: Floats, form: int, out: Floats) -> None:
    """Fill `out` with distances by differences, since dot products lose every digit far from the origin."""
    norm, count = Norm(form != SUM), len(out)
    out[:] = 0
    paired = len(target) // 4 * 4
    for axis in range(0, paired, 4):  # four at a time, to load and store the totals less often
        w, x, y, z = target[axis], target[axis + 1], target[axis + 2], target[axis + 3]
        for query in range(count):
            out[query] += (term(coordinates[axis, query] - w, norm) + term(coordinates[axis + 1, query] - x, norm)) + (
                term(coordinates[axis + 2, query] - y, norm) + term(coordinates[axis + 3, query] - z, norm)
            )
    for axis in range(paired, len(target)):
        x = target[axis]
        for query in range(count):
            out[query] += term(coordinates[axis, query] - x, norm)
    if form == ROOT:
        for query in range(count):
            out[query] = np.sqrt(out[query])
    elif form == ARC:
        for query in range(count):
            out[query] = np.arcsin(min(np.sqrt(out[query]) / 2, 1.0))


@kernel
def add_targets(queries: PairSums, targets: Floats, clusters: Indices, form: int) -> None:
    """Take the distances to `targets`, of shape (points, dimensions), into the queries' totals and extremes."""
    distances = np.empty(len(queries.cluster))
    for target in range(len(targets)):
        distances_to(queries.coordinates, targets[target], form, distances)
        _take_in(queries, distances, clusters[target])


def by_products(queries: PairSums, form: int, precision: type[np.floating]) -> Callable[[Array, Indices], None]:
    """An `add_targets` that uses matrix products, which are faster in many dimensions. Not for Manhattan."""
    rows = np.ascontiguousarray(queries.coordinates.T)
    origin = np.median(rows, axis=0)
    scale = float(np.median(np.abs(rows - origin).max(axis=1))) or 1.0

    def centred(points: Floats) -> tuple[Array, Floats]:
        offsets = points - origin
        offsets /= scale
        return offsets.astype(precision, copy=False), np.einsum("ij,ij->i", offsets, offsets)

    def add(targets: Floats, clusters: Indices) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            those, target_norms = centred(targets)
            products = those @ these.T, norms, target_norms, scale * scale, CANCELLED[precision]
        _add_products(queries, rows, targets, clusters, products, form == ROOT)

    with np.errstate(over="ignore"):
        these, norms = centred(rows)
    return add


@summing
def _add_products(
    queries: PairSums, rows: Floats, targets: Floats, clusters: Indices, products: _Products, takes_root: bool
) -> None:
    values, norms, target_norms, unit, cancelled = products  # the values are (targets, queries)
    distances = np.empty(len(rows))
    for target in range(len(targets)):
        n_doubtful = 0
        for query in range(len(rows)):
            terms = norms[query] + target_norms[target]
            squared = terms - 2 * values[target, query]
            is_sound = (cancelled * terms < squared) & (terms < LARGEST_TERMS)
            distances[query], n_doubtful = squared * unit if is_sound else -1.0, n_doubtful + (not is_sound)
        for query in range(len(rows) if n_doubtful else 0):
            if distances[query] < 0:
                total = 0.0
                for axis in range(rows.shape[1]):
                    total += (rows[query, axis] - targets[target, axis]) ** 2
                distances[query] = total
        for query in range(len(rows) if takes_root else 0):
            distances[query] = np.sqrt(distances[query])
        _take_in(queries, distances, clusters[target])


@inlined
def _take_in(queries: PairSums, distances: Floats, cluster: int) -> None:
    _, own, sums, nearest_other, farthest_own = queries
    for query in range(len(own)):
        sums[cluster, query] += distances[query]
    for query in range(len(own)):
        nearest_other[query] = min(nearest_other[query], np.inf if own[query] == cluster else distances[query])
    for query in range(len(own)):
        farthest_own[query] = max(farthest_own[query], distances[query] if own[query] == cluster else 0.0)


def silhouettes(queries: PairSums, sizes: Array) -> Floats:
    """Per query, once every target is added: 0 for a cluster of one, and where both means are 0. Spoils `sums`."""
    own = queries.cluster, np.arange(len(queries.cluster))
    companions = sizes[queries.cluster] - 1
    a = queries.sums[own] / np.maximum(companions, 1)
    means = np.divide(queries.sums, sizes[:, None], out=queries.sums)
    means[own] = np.inf
    b = means.min(axis=0)
    larger = np.maximum(a, b)
    return np.asarray(np.divide(b - a, larger, out=np.zeros(len(a)), where=(companions > 0) & (larger > 0)))
