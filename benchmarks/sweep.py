"""The time of a sweep of 50 DBSCAN and HDBSCAN candidates, as a multiple of one whole score.

    python benchmarks/sweep.py --points 1000000

Every timing starts from the points in memory, so each includes building the tree.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence

import numpy as np

from disco_dist import tune
from disco_dist.api import build_tree, disco_score
from disco_dist.workloads import blobs

N_RADII, N_SIZES = 30, 10  # each size gives two candidates, eom and leaf


def fastest[Outcome](run: Callable[[], Outcome], repeats: int) -> tuple[float, Outcome]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = run()
        seconds.append(time.perf_counter() - start)
    return min(seconds), outcome


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args(argv)

    tune(blobs(min(arguments.points, 60_000), 2)[0], kmeans_clusters=2)  # compiles the kernels
    points, labels = blobs(arguments.points, 2)
    with build_tree(points) as tree:
        radii = np.quantile(tree.core_distances, np.linspace(0.1, 0.995, N_RADII))
    sizes = np.geomspace(5, max(100, arguments.points // 50), N_SIZES).astype(int)

    score_seconds, _ = fastest(lambda: disco_score(points, labels), arguments.repeats)
    print(json.dumps({"run": "score", "n_points": len(points), "seconds": round(score_seconds, 2)}))
    sweeps = {
        "sweep": lambda: tune(points, algorithms=["dbscan", "hdbscan"], eps=radii, min_cluster_size=sizes),
        "defaults": lambda: tune(points),
    }
    for name, sweep in sweeps.items():
        seconds, tuning = fastest(sweep, arguments.repeats)
        figures = {"seconds": round(seconds, 2), "times_one_score": round(seconds / score_seconds, 1)}
        print(json.dumps({"run": name, "n_candidates": len(tuning.candidates), **figures}))


if __name__ == "__main__":
    main()
