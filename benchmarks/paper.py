"""The experiments of the DISCO paper: its ablations, and how each index correlates with the adjusted Rand index.

    python benchmarks/paper.py --data FOLDER   # .npz files with `points` and `labels_truth`

Prints Markdown tables. Without --data, only the ablations.
"""

import argparse
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn import cluster
from sklearn.datasets import make_moons

import disco_dist
from disco_dist.arrays import Array

Curve = dict[float, float]

PUBLISHED = {
    "3-spiral": 0.89,
    "aggregation": 0.81,
    "chainlink": 0.93,
    "cluto-t4-8k": 0.44,
    "cluto-t7-10k": 0.49,
    "cluto-t8-8k": 0.91,
    "complex8": 0.96,
    "complex9": 0.56,
    "compound": 0.86,
    "dartboard1": 0.97,
    "diamond9": 0.99,
    "smile1": 0.97,
}
INDICES = ("disco", "dbcv", "silhouette", "calinski_harabasz", "dunn", "davies_bouldin")


def disc(count: int, seed: int, radius: float = 1, x: float = 0) -> Array:
    rng = np.random.default_rng(seed)
    angle, length = rng.uniform(0, 2 * np.pi, count), radius * np.sqrt(rng.random(count))
    return np.column_stack([x + length * np.cos(angle), length * np.sin(angle)])


def swapped_labels() -> Curve:
    points, labels = make_moons(1000, noise=0.05, random_state=0)
    lots, tree = np.random.default_rng(0).random(len(labels)), disco_dist.build_tree(points)
    return {share: tree.score(labels ^ (lots < share)).score for share in np.linspace(0, 0.5, 11)}


def parting_clusters() -> Curve:
    return {
        gap: disco_dist.disco_score(np.vstack([disc(400, 0), disc(400, 1, x=gap)]), np.repeat([0, 1], 400))
        for gap in (1, 2.25, 2.5, 3, 4, 6, 10)
    }


def blurring_moons() -> Curve:
    return {
        blur: disco_dist.disco_score(*make_moons(1000, noise=blur, random_state=0))
        for blur in (0.01, 0.03, 0.05, 0.07, 0.1, 0.2)
    }


def noise_part(name: str, noise: Array) -> float:
    points = np.vstack([disc(500, 0), noise])
    return float(disco_dist.build_tree(points).score(np.repeat([0, -1], [500, len(noise)])).part(name)[500:].mean())


def denser_noise() -> Curve:
    return {count: noise_part("sparse", disc(count, 1, 2, 20)) for count in (10, 30, 100, 300, 1000, 3000)}


def leaving_noise() -> Curve:
    return {distance: noise_part("far", np.array([[distance, 0]])) for distance in (0, 1.2, 1.5, 2, 4, 10)}


def growing_min_points() -> Curve:
    points, labels = make_moons(3000, noise=0.04, random_state=0)
    return {count: disco_dist.disco_score(points, labels, count) for count in (1, 2, 5, 10, 15, 20, 25, 30)}


ABLATIONS: dict[str, Callable[[], Curve]] = {
    "DISCO, by the share of swapped labels": swapped_labels,
    "DISCO, by the distance between the centres of two unit discs": parting_clusters,
    "DISCO, by the blur of two moons": blurring_moons,
    "Sparse, by the number of far noise points": denser_noise,
    "Far, by a noise point's distance from the centre of a unit disc": leaving_noise,
    "DISCO, by min_points": growing_min_points,
}


def labellings(points: Array, truth: Array, tree: disco_dist.Tree) -> dict[str, Array]:
    """Algorithms that take a number of clusters get the true one. None is tuned on the truth."""
    count, rng = len(np.unique(truth[truth >= 0])), np.random.default_rng(0)
    models = {
        "spectral": cluster.SpectralClustering(count, affinity="nearest_neighbors", random_state=0),
        "agglomerative": cluster.AgglomerativeClustering(count),
        "mean shift": cluster.MeanShift(bandwidth=cluster.estimate_bandwidth(points, n_samples=500), bin_seeding=True),
    }
    with warnings.catch_warnings(action="ignore"):  # that separate clusters make a graph of several parts
        fitted = {name: model.fit_predict(points) for name, model in models.items()}
    return fitted | {
        "truth": truth,
        "DBSCAN": disco_dist.dbscan(tree, float(np.quantile(tree.core_distances, 0.9))),
        "HDBSCAN": disco_dist.hdbscan(tree),
        "density peaks": disco_dist.density_peaks(tree),
        "k-means": disco_dist.kmeans(tree, count),
        "random": rng.integers(count, size=len(truth)),
        "random, 100 labels": rng.integers(100, size=len(truth)),
    }


def correlations(points: Array, truth: Array) -> list[float]:
    """Pearson's, over the labellings for which an index is defined. Davies-Bouldin is negated."""
    with disco_dist.build_tree(points) as tree:
        table = disco_dist.compare(tree, labellings(points, truth, tree), INDICES, truth=truth)
    table["davies_bouldin"] *= -1
    return [table[index].corr(table["ari"]) for index in INDICES]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with the paper's sets")
    arguments = parser.parse_args(argv)

    print("| Ablation | Values |\n|---|---|")
    for name, ablation in ABLATIONS.items():
        print(f"| {name} | {', '.join(f'{at:g}: {value:.2f}' for at, value in ablation().items())} |", flush=True)
    if arguments.data is None:
        return
    print(f"\n| Data | DISCO in the paper | {' | '.join(INDICES)} |\n|{'---|' * (len(INDICES) + 2)}")
    rows = {}
    for name, published in PUBLISHED.items():
        if (path := arguments.data / f"{name}.npz").exists():
            with np.load(path) as bundle:
                rows[name] = [published, *correlations(bundle["points"], bundle["labels_truth"])]
    if not rows:
        parser.error(f"{arguments.data} holds none of {', '.join(PUBLISHED)} as .npz")
    for name, row in (rows | {"**Mean**": np.mean(list(rows.values()), axis=0)}).items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in row)} |")


if __name__ == "__main__":
    main()
