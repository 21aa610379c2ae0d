"""The approximate method where single edges set the score, over many seeds, for docs/internals/quality.md."""

import argparse

import numpy as np

from benchmarks import hard_cases
from benchmarks.measuring import add_leaves_flag, approximating
from disco_dist.api import build_tree, disco_score

# name: (maker, whether its few columns are rotated into many)
CASES = {
    "bridge": (hard_cases.bridge, True),
    "tracks": (lambda n, seed: hard_cases.tracks(n, 20, seed), True),
    "heavy-tails": (hard_cases.heavy_tails, True),
    "spikes": (hard_cases.spikes, False),
}
DIMENSIONS, BLOCKS = (16, 32, 64, 128, 256), (1, 4, 8)


def measure(name, rows, seed, tolerance):
    """The true error of the mean, and the reported one. The seed also picks the columns and the blocks."""
    make, is_flat = CASES[name]
    points, labels = make(rows, seed=seed)
    exact = disco_score(points, labels, method="exact")
    if is_flat:
        points = hard_cases.rotated(points, DIMENSIONS[seed % len(DIMENSIONS)], seed)
    block_size = int(1.08 * rows / BLOCKS[seed % len(BLOCKS)])
    result = build_tree(
        points, method="approximate", block_size=block_size, random_state=seed, tolerance=tolerance
    ).score(labels)
    return abs(result.score - exact), result.summary["error"]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tolerance", type=float, default=0.001)
    add_leaves_flag(parser)
    arguments = parser.parse_args(argv)
    print("| Data | Largest true error | Largest reported error | Runs within their report |\n|---|---|---|---|")
    runs = {}
    for name in arguments.cases:
        with approximating(arguments.leaves):
            runs[name] = np.array(
                [measure(name, arguments.rows, seed, arguments.tolerance) for seed in range(arguments.seeds)]
            )
        true, reported = runs[name].T
        within = (true <= reported + 1e-9).sum()
        print(f"| {name} | {true.max():.6f} | {reported.max():.6f} | {within} of {len(true)} |", flush=True)
    return runs


if __name__ == "__main__":
    main()
