"""CPU seconds of each method on one Gaussian cloud, the worst case for every index: the basis of method="auto"."""

import argparse
import time

import numpy as np

from disco_dist.api import build_tree

SHAPES = ["25000x10", "100000x10", "25000x12", "100000x12", "50000x64"]


def cpu_seconds(points, method):
    build_tree(points[:1500], method=method)  # loads the kernels
    started = time.process_time()
    build_tree(points, method=method)
    return time.process_time() - started


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="ROWSxCOLUMNS")
    print("| Rows | Columns | Exact | Approximate |\n|---|---|---|---|")
    table = []
    for shape in parser.parse_args(argv).shapes:
        rows, columns = map(int, shape.split("x"))
        points = np.random.default_rng(0).normal(size=(rows, columns)).astype(np.float32)
        table.append([cpu_seconds(points, method) for method in ("exact", "approximate")])
        print(f"| {rows:,} | {columns} | {table[-1][0]:.1f} | {table[-1][1]:.1f} |", flush=True)
    return table


if __name__ == "__main__":
    main()
