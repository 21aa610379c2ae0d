"""The approximate method against the exact one: the table of docs/internals/quality.md."""

import argparse
from itertools import product

import numpy as np

from benchmarks import hard_cases
from benchmarks.measuring import add_leaves_flag, approximating
from benchmarks.real_data import fashion_mnist
from disco_dist.api import build_tree
from disco_dist.workloads import islands

# name: (maker, rows, options)
CASES = {
    "fashion-mnist": (lambda n: tuple(array[:n] for array in fashion_mnist()), 70_000, {}),
    "islands": (lambda n: islands(n, 64), 60_000, {}),
    "islands-no-noise": (lambda n: islands(n, 64, noise=0), 60_000, {}),
    "close-clusters": (hard_cases.close_clusters, 50_000, {}),
    "tiny-islands": (hard_cases.tiny_islands, 100_000, {}),
    "duplicated": (hard_cases.duplicated, 60_000, {}),
    "sentences": (hard_cases.sentences, 40_000, {"metric": "cosine"}),
    "far-apart": (hard_cases.far_apart, 60_000, {}),
    "islands-500": (lambda n: islands(n, 64), 60_000, {"min_points": 500}),
    "islands-manhattan": (lambda n: islands(n, 64), 60_000, {"metric": "manhattan"}),
}


def measure(name, points, truth, options, tolerances=(0.001,)):
    """Per tolerance, a row for one block and one for eight or more, each with the worse of two labellings."""
    exact = build_tree(points, method="exact", **options)
    core = exact.core_distances
    labellings = [truth, np.where(core > np.quantile(core, 0.8), -1, truth)]
    expected = [exact.score(labels).samples for labels in labellings]
    for tolerance, block_size in product(tolerances, (len(points), len(points) // 8)):
        tree = build_tree(points, method="approximate", block_size=block_size, tolerance=tolerance, **options)
        results = [tree.score(labels) for labels in labellings]
        errors = [result.samples - scores for result, scores in zip(results, expected, strict=True)]
        reported = np.array([result.summary["error"] for result in results])
        yield {
            "data": name,
            "tolerance": tolerance,
            "blocks": tree.n_blocks,
            "mean": max(abs(error.mean()) for error in errors),
            "p99": max(np.quantile(abs(error), 0.99) for error in errors),
            "max": max(abs(error).max() for error in errors),
            "reported": reported.max(),
            "within": int((np.abs(np.mean(errors, axis=1)) <= reported + 1e-9).sum()),
            "recall": tree.audit["recall"],
        }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--tolerances", type=float, nargs="+", default=[0.001])
    add_leaves_flag(parser)
    arguments = parser.parse_args(argv)
    print("| Data | Tolerance | Blocks | Error of the mean | Reported |", end="")
    print(" Within it, of 2 | 99th percentile | Maximum | Recall |")
    print("|---|---|---|---|---|---|---|---|---|")
    rows = []
    for name in arguments.cases:
        make, count, options = CASES[name]
        with approximating(arguments.leaves):
            measured = list(measure(name, *make(int(count * arguments.scale)), options, arguments.tolerances))
        for row in measured:
            line = (
                "| {data} | {tolerance} | {blocks} | {mean:.6f} | {reported:.6f} |"
                " {within} | {p99:.4f} | {max:.3f} | {recall:.3f} |"
            )
            print(line.format(**row), flush=True)
            rows.append(row)
    return rows


if __name__ == "__main__":
    main()
