"""Whole exact scores on a GPU, beside the CPU's default and the bare float16 products of every pair.

python -m benchmarks.gpu embeddings.npy [--large five-million.npy] [--device cuda] [--rows 1000000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks import real_data
from benchmarks.measuring import approximating, timed, to_zarr
from benchmarks.real_data import tenths
from disco_dist import disco_score, workloads

ALLOWED_BYTES = 8e9
ROWS_PER_PRODUCT, WARM_UP_ROWS = 2048, 20_000


def bare_products(points, device):
    half = torch.tensor(points, device=device).half()
    return timed(lambda: sum((rows @ half.T)[0, 0] for rows in half.split(ROWS_PER_PRODUCT)).item())[1]


def show(*cells):
    print("|", *(f"{cell:.3g} |" if isinstance(cell, float) else f"{cell} |" for cell in cells), flush=True)


def from_memory(name, points, device, metric="euclidean"):
    labels, scores, seconds = tenths(points), [], []
    for where in (device, "cpu"):
        method = "approximate" if where == "cpu" else "exact"  # as the whole will be searched
        for always in (True, False):
            with approximating(always):
                disco_score(points[:WARM_UP_ROWS], labels[:WARM_UP_ROWS], metric=metric, method=method, device=where)
        score, taken = timed(disco_score, points, labels, metric=metric, device=where)
        scores.append(score)
        seconds.append(taken)
    show(name, *seconds, bare_products(points, device), abs(scores[0] - scores[1]))


def first_run(points, device, folder):
    """The command's time from an empty kernel cache, less that of the next run."""
    paths = to_zarr(folder / "few.zarr", points), to_zarr(folder / "labels.zarr", tenths(points))
    command = [sys.executable, "-m", "disco_dist", "score", *map(str, paths), "--metric=cosine", f"--device={device}"]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}, "check": True, "capture_output": True}
    first, later = (timed(subprocess.run, command, **options)[1] for _ in range(2))
    show("The first run's extra time", first - later, "", "", "")


def in_little_memory(points, device, folder):
    products, path = bare_products(points, device), to_zarr(folder / "large.zarr", points)
    if (gpu := torch.empty(0, device=device).device).type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(ALLOWED_BYTES / torch.cuda.mem_get_info(gpu)[1], gpu)
    seconds = timed(disco_score, path, tenths(points), metric="cosine", device=device)[1]
    show(f"{len(points):,} from Zarr, with {ALLOWED_BYTES / 1e9:g} GB", seconds, "", products, "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("embeddings", help="a .npy file of text embeddings, scored by cosine")
    parser.add_argument("--large", help="another, which is scored from Zarr in 8 GB of the GPU's memory")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    print("| Data | Device, s | CPU, s | Bare products, s | Difference of the scores |\n|---|---|---|---|---|")
    from_memory("embeddings", embeddings := np.load(given.embeddings)[: given.rows], given.device, "cosine")
    from_memory("patches", real_data.patches(given.rows), given.device)
    from_memory("islands", workloads.islands(given.rows, 64, 200)[0], given.device)
    from_memory("tilted", workloads.tilted(given.rows, 512)[0], given.device)
    with tempfile.TemporaryDirectory() as folder:
        first_run(embeddings, given.device, Path(folder))
        if given.large:
            in_little_memory(np.load(given.large), given.device, Path(folder))


if __name__ == "__main__":
    main()
