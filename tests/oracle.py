"""DISCO straight from its definition, in O(n²). It shares no code with the package."""

import numpy as np
from scipy.spatial.distance import cdist

EARTH_RADIUS = 6_371_008.8


def distances(points, metric="euclidean"):
    points = np.asarray(points, dtype=np.float64)
    if metric in ("haversine", "geographic"):
        latitude, longitude = (np.radians(points) if metric == "geographic" else points).T
        across = np.outer(np.cos(latitude), np.cos(latitude)) * np.sin((longitude[:, None] - longitude) / 2) ** 2
        angle = 2 * np.arcsin(np.sqrt(np.minimum(np.sin((latitude[:, None] - latitude) / 2) ** 2 + across, 1)))
        return angle * (EARTH_RADIUS if metric == "geographic" else 1)
    if metric == "precomputed":
        return points
    if metric == "hamming":
        return np.array([(points != point).mean(axis=1) for point in points])
    if metric in ("cosine", "correlation"):
        long = points.astype(np.longdouble)
        long -= long.mean(axis=1, keepdims=True) * (metric == "correlation")
        unit = long / np.linalg.norm(long, axis=1, keepdims=True)
        apart = (1 - unit @ unit.T).astype(np.float64)
        return np.where(apart < 1e-17, 0, apart)
    if metric == "manhattan":
        return cdist(points, points, "cityblock")
    if (np.abs(np.frexp(points)[1]) < 300).all():  # no square can overflow or vanish
        return cdist(points, points)
    return np.array([np.hypot.reduce(np.abs(points - point), axis=1) for point in points])


def connectivity(points, min_points=5, metric="euclidean"):
    """Core distances and the matrix of minimax mutual-reachability distances."""
    base = distances(points, metric)
    core = np.sort(base, axis=1)[:, min_points - 1]
    reach = np.maximum(base, np.maximum.outer(core, core))
    count = len(reach)
    minimax = np.zeros((count, count))
    # Prim's algorithm: a new point reaches the others through the one that it attaches to.
    attached, nearest, through = np.arange(count) == 0, reach[0].copy(), np.zeros(count, int)
    for _ in range(count - 1):
        new = np.where(attached, np.inf, nearest).argmin()
        minimax[new, attached] = minimax[attached, new] = np.maximum(minimax[through[new], attached], nearest[new])
        attached[new] = True
        through[reach[new] < nearest] = new
        nearest = np.minimum(nearest, reach[new])
    return core, minimax


def contrast(first, second):
    return 0.0 if max(first, second) == 0 else (first - second) / max(first, second)


def parts(points, labels, min_points=5, metric="euclidean"):
    """Per point: scores, core_distance, a, b, sparse and far; and `to_cluster`, the mean distance to each cluster."""
    labels = np.asarray(labels)
    core, minimax = connectivity(points, min_points, metric)
    clusters = [labels == name for name in np.unique(labels[labels != -1])]
    found = {name: np.full(len(labels), np.nan) for name in ("scores", "a", "b", "sparse", "far")}
    to_cluster = np.array([minimax[:, members].mean(axis=1) for members in clusters]).reshape(-1, len(labels)).T
    largest_core = [core[members].max() for members in clusters]
    for row, label in enumerate(labels):
        if not clusters:
            found["scores"][row] = -1
        elif label == -1:
            found["sparse"][row] = min(contrast(core[row], largest) for largest in largest_core)
            found["far"][row] = min(
                contrast(minimax[row, members].min(), largest)
                for members, largest in zip(clusters, largest_core, strict=True)
            )
            found["scores"][row] = min(found["sparse"][row], found["far"][row])
        else:
            own = labels == label
            rivals = [mean for members, mean in zip(clusters, to_cluster[row], strict=True) if not members[row]]
            rivals = rivals or list(minimax[row, labels == -1])
            if own.sum() > 1:
                found["a"][row] = minimax[row, own].sum() / (own.sum() - 1)
            if rivals:
                found["b"][row] = min(rivals)
            found["scores"][row] = contrast(found["b"][row], found["a"][row]) if rivals and own.sum() > 1 else 0
    return found | {"core_distance": core, "to_cluster": to_cluster}


def samples(points, labels, min_points=5, metric="euclidean"):
    return parts(points, labels, min_points, metric)["scores"]
