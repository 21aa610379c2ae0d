"""The time and size of a report, from the start of the command to its end.

python benchmarks/report.py --points 1000000
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from disco_dist.api import build_tree
from disco_dist.workloads import blobs

SECONDS_ALLOWED, BYTES_ALLOWED = 60, 10**7


def confetti(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The hardest to compress: every pixel is filled, with a colour unlike its neighbours'."""
    rng = np.random.default_rng(0)
    return rng.random((count, 2)), np.where(rng.random(count) < 0.3, -1, rng.integers(0, count // 10, count))


def shapes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture in the docs: one cluster is split in two, and another is mistaken for noise."""
    rng = np.random.default_rng(0)

    def arc(share: float, x: float, y: float, inner: float, outer: float, turn: tuple = (0, 1)) -> np.ndarray:
        size = int(share * count)
        placed = np.sqrt(rng.uniform(inner**2, outer**2, size)) * np.exp(2j * np.pi * rng.uniform(*turn, size))
        return np.column_stack([x + placed.real, y + placed.imag])

    parts = {
        "upper arc": arc(0.26, 0, 0, 2.15, 2.6, (0, 0.5)),
        "lower arc": arc(0.26, 2.4, 1.2, 2.15, 2.6, (0.5, 1)),
        "ring": arc(0.2, -0.8, -3.9, 1.15, 1.5),
        "core": arc(0.05, -0.8, -3.9, 0, 0.5),
        "left": arc(0.08, 3.4, -3.7, 0, 1, (0.25, 0.75)),
        "right": arc(0.08, 3.4, -3.7, 0, 1, (-0.25, 0.25)),
        "-1": np.vstack([arc(0.04, 4.3, 2.3, 0, 0.45), rng.uniform((-3.4, -5.8), (5.6, 3.2), (count * 3 // 100, 2))]),
    }
    return np.vstack(list(parts.values())), np.repeat(list(parts), [len(part) for part in parts.values()])


WORKLOADS = {"blobs": lambda count: blobs(count, 2), "confetti": confetti, "shapes": shapes}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=1_000_000, help="(default: %(default)s)")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["blobs", "confetti"])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the pages here, as WORKLOAD.html")
    options = parser.parse_args(argv)
    for name in options.workloads:
        points, labels = WORKLOADS[name](options.points)
        with tempfile.TemporaryDirectory() as folder, build_tree(points) as tree:
            store, page = Path(folder, f"{name}.zarr"), Path(options.keep or folder, f"{name}.html")
            result = tree.score(labels, out=store)
            start = time.perf_counter()
            subprocess.run([sys.executable, "-m", "disco_dist", "report", store, "--html", page], check=True)
            seconds, size = time.perf_counter() - start, page.stat().st_size
        figures = {
            "workload": name,
            "n_clusters": result.summary["n_clusters"],
            "seconds": round(seconds, 1),
            "megabytes": round(size / 1e6, 2),
            "ratio_to_a_minute": round(seconds / SECONDS_ALLOWED, 3),
            "ratio_to_10_megabytes": round(size / BYTES_ALLOWED, 3),
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
