"""The approximate method on real text embeddings, against stored exact scores."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.measuring import add_leaves_flag, approximating
from benchmarks.real_data import passages
from disco_dist.api import build_tree

EXACT = Path(__file__).parents[2] / "shared" / "data" / "text" / "passages.npz"


def main():
    add_leaves_flag(parser := argparse.ArgumentParser(description=__doc__))
    always = parser.parse_args().leaves
    points, exact = passages(200_000), np.load(EXACT)
    print("| Labelling | Blocks | True error | Reported error |\n|---|---|---|---|")
    for block_size in (len(points), int(1.08 * len(points) / 8)):
        with approximating(always):
            tree = build_tree(points, metric="cosine", method="approximate", block_size=block_size)
        for name in ("evoc", "hdbscan", "kmeans", "dbscan"):
            result = tree.score(exact[f"labels_{name}"])
            error = abs(result.score - exact[f"scores_{name}"].mean(dtype=np.float64))
            print(f"| {name} | {tree.n_blocks} | {error:.6f} | {result.summary['error']:.6f} |", flush=True)


if __name__ == "__main__":
    main()
