"""How well `tune` chooses: the adjusted Rand index of its pick, of its best candidate, and of two baselines.

    python benchmarks/tuning.py --data FOLDER   # .npz files with `points`, and `labels_truth` or `labels`
    python benchmarks/tuning.py --points 2000   # generated sets, and those that come with scikit-learn

Prints a Markdown table. Noise counts as one class. Of several reference labellings, the most similar counts.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import disco_dist
from disco_dist.arrays import Array

Labelled = tuple[Array, Array]
Shape = Callable[[np.random.Generator, int, int], Array]

BUNDLED = ("iris", "wine", "breast_cancer", "digits")
HEADINGS = ("Pick", "Best candidate", "Highest DISCO", "Default HDBSCAN")


def ellipsoid(rng: np.random.Generator, count: int, dimensions: int) -> Array:
    return rng.normal(size=(count, dimensions)) * rng.uniform(0.2, 1, dimensions) / 2


def box(rng: np.random.Generator, count: int, dimensions: int) -> Array:
    return rng.uniform(-1, 1, (count, dimensions)) * rng.uniform(0.3, 1, dimensions)


def arc(rng: np.random.Generator, count: int, dimensions: int) -> Array:
    angle = rng.uniform(0, rng.uniform(2, 6), count)
    points = rng.normal(size=(count, dimensions)) * 0.08
    points[:, :2] += np.column_stack([np.cos(angle), np.sin(angle)])
    return points


def heavy_tailed(rng: np.random.Generator, count: int, dimensions: int) -> Array:
    return rng.standard_t(4, (count, dimensions)) / 4


SHAPES: dict[str, list[Shape]] = {
    "ellipsoids": [ellipsoid],
    "boxes": [box],
    "arcs": [arc],
    "heavy tails": [heavy_tailed],
    "mixed": [ellipsoid, box, arc, heavy_tailed],
}


def scene(rng: np.random.Generator, shapes: list[Shape], count: int, dimensions: int, noise: float) -> Labelled:
    """Two to twelve turned shapes of unequal size and density, some of them close together, in uniform noise."""
    n_clusters = int(rng.integers(2, 13))
    sizes = np.maximum(10, rng.dirichlet(np.full(n_clusters, 2.0)) * count * (1 - noise)).astype(int)
    radii, centres = rng.uniform(0.5, 2, n_clusters), np.zeros((n_clusters, dimensions))
    for cluster in range(1, n_clusters):
        step = rng.normal(size=dimensions)
        step *= rng.uniform(0.3, 2) / np.linalg.norm(step)
        centres[cluster] = centres[rng.integers(cluster)]
        while (
            np.linalg.norm(centres[:cluster] - centres[cluster], axis=1) < 1.5 * (radii[:cluster] + radii[cluster])
        ).any():
            centres[cluster] += step
    parts = []
    for size, radius, centre in zip(sizes, radii, centres, strict=True):
        turn = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
        parts.append(centre + radius * shapes[rng.integers(len(shapes))](rng, size, dimensions) @ turn)
    n_noise = int(count * noise)
    parts.append(rng.uniform(centres.min(axis=0) - 4, centres.max(axis=0) + 4, (n_noise, dimensions)))
    return np.concatenate(parts), np.repeat([*range(n_clusters), -1], [*sizes, n_noise])


def held_out_groups(count: int, seed: int) -> Iterator[tuple[str, list[Labelled]]]:
    rng = np.random.default_rng(seed)
    for name, shapes in SHAPES.items():
        yield (
            name,
            [scene(rng, shapes, count, dimensions, noise) for dimensions in (2, 3, 6, 20) for noise in (0, 0.05, 0.25)],
        )
    for name in BUNDLED:
        points, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, [((points if name == "digits" else scale(points))[:count], truth[:count])]


def stored_groups(folder: Path) -> Iterator[tuple[str, list[Labelled]]]:
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as bundle:
            if "points" in bundle and (truth := bundle.get("labels_truth", bundle.get("labels"))) is not None:
                yield path.stem, [(bundle["points"], truth)]


def measure(points: Array, truth: Array) -> tuple[list[float], bool]:
    """The index under each of HEADINGS, and whether `tune` saw structure."""

    def index(labels: Array) -> float:
        return max(adjusted_rand_score(reference, labels) for reference in np.atleast_2d(truth))

    with disco_dist.build_tree(points) as tree:
        tuning = disco_dist.tune(tree)
        distinct = tuning.candidates.query("same_as == rank")
        agreement = [
            index(getattr(disco_dist, algorithm)(tree, **json.loads(parameters)))
            for algorithm, parameters in zip(distinct["algorithm"], distinct["parameters"], strict=True)
        ]
    pick = index(tuning.labels)
    baseline = index(HDBSCAN(copy=True).fit_predict(points))
    return [pick, max(agreement), agreement[distinct["disco"].argmax()], baseline], tuning.has_structure


def print_row(name: str, measured: list[tuple[list[float], bool]]) -> None:
    means = np.mean([indices for indices, _ in measured], axis=0)
    structured = f"{sum(found for _, found in measured)} of {len(measured)}"
    print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in means)} | {structured} |", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder of labelled sets, in place of the generated ones")
    parser.add_argument("--points", type=int, default=2000, help="the size of a generated set")
    parser.add_argument("--per-group", type=int, help="measure only this many sets of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)

    groups = stored_groups(arguments.data) if arguments.data else held_out_groups(arguments.points, arguments.seed)
    print(f"| Data | {' | '.join(HEADINGS)} | Structure seen |\n|{'---|' * (len(HEADINGS) + 2)}")
    everything = []
    for name, sets in groups:
        measured = [measure(*labelled) for labelled in sets[: arguments.per_group]]
        print_row(name, measured)
        everything += measured
    if not everything:
        parser.error(f"{arguments.data} holds no .npz file with points and labels")
    print_row("**Mean**", everything)
    pick, best = np.mean([indices for indices, _ in everything], axis=0)[:2]
    print(f"\nThe picks reach {pick / best:.2f} of the best candidates' index.")


if __name__ == "__main__":
    main()
