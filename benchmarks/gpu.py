"""A whole exact score on a GPU, beside the CPU's default and the bare float16 products of every pair.

python -m benchmarks.gpu embeddings.npy [--device cuda] [--rows 1000000]
"""

import argparse
import time

import numpy as np
import torch

from disco_dist import disco_score, workloads


def timed(call, *arguments, **options):
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


def bare_products(points, device):
    half = torch.tensor(points, device=device).half()
    return sum((rows @ half.T)[0, 0] for rows in half.split(2048)).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("embeddings", help="a .npy file of text embeddings, scored by cosine")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    sets = {
        "embeddings": lambda: (np.load(given.embeddings)[: given.rows], "cosine"),
        "islands": lambda: (workloads.islands(given.rows, 64, 200)[0], "euclidean"),
        "tilted": lambda: (workloads.tilted(given.rows, 512)[0], "euclidean"),
    }
    print("| Data | Device, s | CPU, s | Bare products, s | Difference of the scores |\n|---|---|---|---|---|")
    for name, make in sets.items():
        points, metric = make()
        labels = np.argsort(np.argsort(points[:, 0])) * 10 // len(points) - 1
        runs = []
        for device in (given.device, "cpu"):
            disco_score(points[:2000], labels[:2000], metric=metric, device=device)
            runs.append(timed(disco_score, points, labels, metric=metric, device=device))
        seconds = [runs[0][1], runs[1][1], timed(bare_products, points, given.device)[1]]
        print(f"| {name} |", *(f"{own:.1f} |" for own in seconds), f"{abs(runs[0][0] - runs[1][0]):.1e} |", flush=True)


if __name__ == "__main__":
    main()
