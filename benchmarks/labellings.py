"""What each further labelling costs, as a share of the first score.

python benchmarks/labellings.py --points 1000000
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from disco_dist import compare
from disco_dist.api import build_tree, disco_score
from disco_dist.workloads import blobs


def labellings_of(points: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """From the easy to the hardest for the scorer, which is many clusters mixed at random."""
    rng = np.random.default_rng(0)
    tiles = np.floor(points[:, :2] / 4).astype(int) + 100
    return {
        "truth": truth,
        "merged": np.where(truth < 0, -1, truth // 5),
        "more noise": np.where(rng.random(len(truth)) < 0.2, -1, truth),
        "halves": (points[:, 0] > 0).astype(int),
        "tiles": tiles[:, 0] * 1000 + tiles[:, -1],
        "shuffled": rng.permutation(truth),
    }


def best_seconds(repeats: int, function: Callable[..., Any], *arguments: Any) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=1_000_000, help="(default: %(default)s)")
    parser.add_argument("--dimensions", type=int, default=2, help="(default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="the best time counts (default: %(default)s)")
    options = parser.parse_args(argv)
    disco_score(*blobs(2000, options.dimensions), block_size=700)  # loads the kernels
    points, truth = blobs(options.points, options.dimensions)
    labellings = labellings_of(points, truth)
    first = best_seconds(options.repeats, disco_score, points, truth)

    def show(step: str, seconds: float) -> None:
        print(json.dumps({"step": step, "seconds": round(seconds, 3), "ratio": round(seconds / first, 3)}), flush=True)

    show("first score", first)
    with build_tree(points) as tree:
        for name, labels in labellings.items():
            show(f"tree.score, {name}", best_seconds(options.repeats, tree.score, labels))
        show("compare, per labelling", best_seconds(options.repeats, compare, tree, labellings) / len(labellings))
        for index in ("calinski_harabasz", "silhouette"):
            show(index, best_seconds(min(options.repeats, 2), compare, tree, {"truth": truth}, index))


if __name__ == "__main__":
    main()
