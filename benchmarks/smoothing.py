"""What `smooth` gains on labelled embeddings, and whether it finds structure where there is none.

    python -m benchmarks.smoothing FOLDER   # a NAME.npz for each set, with `codes` and `labels`
    python -m benchmarks.smoothing          # single Gaussians, and random labellings of them

The first needs umap-learn, hdbscan and evoc. Agreement is adjusted mutual information, with noise as one class.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score
from sklearn.preprocessing import normalize

import disco_dist
from benchmarks.measuring import timed


def flipped(truth, share, rng):
    count = truth.max() + 1
    return np.where(rng.random(len(truth)) < share, (truth + rng.integers(1, count, len(truth))) % count, truth)


def labellings(points, truth, reduced):
    from hdbscan import HDBSCAN

    rng, count = np.random.default_rng(0), truth.max() + 1
    found = {"truth": truth, **{f"{share:.0%} flipped": flipped(truth, share, rng) for share in (0.1, 0.3)}}
    found |= {f"random {k}": rng.integers(0, k, len(truth)) for k in (2, count)}
    for k in (max(2, count // 4), count, 2 * count, 5 * count):
        found[f"k-means {k}"] = KMeans(k, random_state=0, max_iter=30).fit_predict(points)
    return found | {f"HDBSCAN {size}": HDBSCAN(size).fit_predict(reduced) for size in (5, 15, 50, 150)}


def on_embeddings(folder):
    from evoc import EVoC
    from hdbscan import HDBSCAN
    from umap import UMAP

    def by_umap(points):
        reduced = UMAP(n_components=5, metric="cosine", min_dist=0).fit_transform(points)
        return reduced, HDBSCAN(10).fit_predict(reduced)

    contenders = {
        "tune": lambda points: (tuning := disco_dist.tune(points, metric="cosine"), tuning.labels),
        "UMAP and HDBSCAN": by_umap,
        "EVoC": lambda points: (None, EVoC().fit_predict(points)),
    }
    for number, path in enumerate(sorted(folder.glob("*.npz"))):
        with np.load(path) as bundle:
            points, truth = normalize(bundle["codes"].astype(np.float32)), np.unique_inverse(bundle["labels"])[1]
        for work in contenders.values() if not number else ():
            work(points[:5000])  # to compile
        runs = {name: timed(work, points) for name, work in contenders.items()}
        print(f"{path.stem}: structure {runs['tune'][0][0].has_structure}")
        for name, ((_, labels), seconds) in runs.items():
            print(f"  {name}: AMI {adjusted_mutual_info_score(truth, labels):.3f} in {seconds:.1f} s")
        given = labellings(points, truth, runs["UMAP and HDBSCAN"][0][0])
        agreement = [adjusted_mutual_info_score(truth, labels) for labels in given.values()]
        is_wrong = (wrong := flipped(truth, 0.03, np.random.default_rng(1))) != truth
        for smooth in (False, True):
            tree = disco_dist.build_tree(points, metric="cosine", smooth=smooth)
            table = disco_dist.compare(tree, given)
            place = table.index.get_indexer(list(given))
            doubtful = tree.score(wrong).doubtful(len(truth))
            doubt = np.zeros(len(truth))
            doubt[doubtful.index] = np.arange(len(doubtful), 0, -1)
            mended = doubtful["suggested"].reindex(np.flatnonzero(is_wrong)).fillna(-1) == truth[is_wrong]
            print(
                f"  smooth={smooth}: Spearman {spearmanr(-place, agreement)[0]:.2f}, "
                f"truth separated {table.loc['truth', 'separated']}, "
                f"AUC {roc_auc_score(is_wrong, doubt):.3f}, true label suggested {mended.mean():.0%}",
                flush=True,
            )


def gaussian(rng):
    """300 to 5,000 points in 12 to 400 dimensions, whose variances fall as a power from 0 to 2. Half are off centre."""
    count, width = (round(np.exp(rng.uniform(*np.log(ends)))) for ends in ((300, 5000), (12, 400)))
    points = rng.normal(size=(count, width)) * np.arange(1, width + 1) ** -rng.uniform(0, 1)
    return points + rng.normal(size=width) * points.std() * rng.integers(2)


def on_gaussians(count, seed):
    rng, structured, separated = np.random.default_rng(seed), 0, 0
    for number in range(count):
        points, metric = gaussian(rng), ("euclidean", "cosine")[number % 2]
        if (tuning := disco_dist.tune(points, metric=metric)).has_structure:
            structured += 1
            print(f"{points.shape}, {metric}, smooth={tuning.summary['smooth']}: {tuning}", flush=True)
        tree = disco_dist.build_tree(points, metric=metric, smooth=True)
        for clusters in (2, rng.integers(3, 80)):
            separated += tree.score(rng.integers(0, clusters, len(points))).summary["separated"]
    print(f"{structured} of {count} have structure, and {separated} of {2 * count} random labellings are separated.")
    return structured, separated


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    on_embeddings(arguments.folder) if arguments.folder else on_gaussians(arguments.count, arguments.seed)
