"""The parameter values that `tune` tries unless the user gives some."""

from decimal import ROUND_CEILING, Context

import numpy as np

from disco_dist.clustering.hdbscan import Hierarchy
from disco_dist.tree import Tree

K_RANGES = ((4, 8), (6, 12), (10, 20))
STEEPNESS = (2.0, 3.0, 4.0, 6.0)
CORE_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 1.0)
LARGEST_SPLITS = 12
N_CLUSTER_SIZES = 10
SMALLEST_CLUSTER = 5
PROMINENCES = (1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0)
KMEANS_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20)


def eps_grid(tree: Tree, hierarchy: Hierarchy) -> list[float]:
    """Radii that make given shares of the points core, and those just short of joining the largest groups."""
    heights = hierarchy.dendrogram.height
    radii = np.nanquantile(tree.core_distances, CORE_SHARES, method="higher").tolist()
    steps = np.unique(np.concatenate([[0.0], heights, radii]))
    splits = np.argsort(-hierarchy.sizes.smaller, kind="stable")[:LARGEST_SPLITS]
    below_splits = np.searchsorted(steps, heights[splits]) - 1
    places = np.unique(np.concatenate([np.searchsorted(steps, radii), np.maximum(below_splits, 0)]))
    steps = np.append(steps, 2 * steps[-1] or 1.0)
    return [_short_number_between(steps[place], steps[place + 1]) for place in places]


def _short_number_between(low: float, high: float) -> float:
    """Easy to type, and clear of both ends, where another library's rounding could give another clustering."""
    margin = (high - low) / 10
    for digits in range(2, 17):
        number = float(Context(digits, ROUND_CEILING).create_decimal(low + margin))
        if low <= number < high - margin:
            return number
    return float(low)


def min_cluster_size_grid(n_points: int) -> list[int]:
    """Evenly on a log scale, up to a fifth of the points."""
    smallest = max(2, min(SMALLEST_CLUSTER, n_points // 4))
    sizes = np.geomspace(smallest, max(smallest, n_points // 5), N_CLUSTER_SIZES)
    return sorted({int(float(f"{size:.2g}") + 0.5) for size in sizes})


def kmeans_grid(n_points: int, min_clusters: int | None, max_clusters: int | None) -> list[int]:
    """Small counts, or as many spread over the range that the user allows."""
    if min_clusters is None and max_clusters is None:
        return [count for count in KMEANS_COUNTS if count <= n_points] or [1]
    fewest = min_clusters or min(2, max_clusters or 2)
    most = max_clusters or max(KMEANS_COUNTS[-1], 2 * fewest)
    if min_clusters is None:
        most = min(most, KMEANS_COUNTS[-1])  # a generous cap is no reason to fit thousands of centres
    few = most - fewest < len(KMEANS_COUNTS)
    counts = np.arange(fewest, most + 1) if few else np.geomspace(fewest, most, len(KMEANS_COUNTS)).round()
    return sorted({min(int(count), n_points) for count in counts})
