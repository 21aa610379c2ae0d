"""The time and peak memory of every feature, at n and at ten times n points.

    python -m benchmarks.features   # or name some, such as tune

Features that measure every pair get a tenth of the rows. Each has first run on a few. Memory is what the call adds to
this process at its peak; for a command, it is the whole of its own process.
"""

import argparse
import ctypes
import gc
import logging
import os
import subprocess
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.spatial.distance import cdist

import disco_dist
from benchmarks.measuring import machine, peak_memory, to_zarr
from disco_dist.comparison.comparing import INDICES
from disco_dist.workloads import blobs, islands
from tests.support.annotated import write_annotated

WARM_UP_ROWS = 500
COMMAND = """
import atexit, pathlib
from disco_dist.cli.main import start
peak = lambda: pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
atexit.register(lambda: pathlib.Path("peak").write_text(str(1024 * int(peak()))))
start()
"""
COMMANDS = (
    "score points.npy labels.npy",
    "compare points.npy labels.npy --indices disco,silhouette",
    "tune points.npy",
    "predict best.zarr points.npy --out labels.parquet",
    "report scores.zarr --html report.html",
    "export scores.zarr scores.csv",
    "run job.yaml",
)
JOB = "{points: points.npy, labellings: {kept: {predict: best.zarr}}, out: results}"


class Data:
    def __init__(self, rows, folder):
        self.rows, self.folder = rows, Path(tempfile.mkdtemp(dir=folder))
        self.points, self.labels = blobs(rows, 3, clusters=20, seed=7)
        self.frame = pd.DataFrame(self.points, columns=["a", "b", "c"]).assign(label=self.labels)

    @cached_property
    def tree(self):
        return disco_dist.build_tree(self.points)

    @cached_property
    def result(self):
        return self.tree.score(self.labels, out=self.folder / "scores.zarr")

    def saved(self, name, save):
        save(self.folder / name)
        return self.folder / name


def sparse_rows(data):
    rng = np.random.default_rng(0)
    columns = rng.zipf(1.3, 12 * data.rows) % 50_000
    return scipy.sparse.csr_array((rng.random(len(columns)), columns, 12 * np.arange(data.rows + 1)))


# A feature takes the data, does what is not timed, and returns the call that is.
def scoring(make, **options):
    return lambda data: partial(disco_dist.disco_score, make(data), data.labels, **options)


def scoring_file(name, save, **options):
    return lambda data: partial(disco_dist.disco_score, data.saved(name, partial(save, data)), **options)


def on_tree(function, *arguments):
    return lambda data: partial(function, data.tree, *arguments)


def comparing(index):
    return lambda data: partial(disco_dist.compare, data.tree, data.labels, index)


def writing(function, name, **options):
    return lambda data: partial(function, data.result, data.folder / name, overwrite=True, **options)


def stored_model(data):
    disco_dist.tune(data.tree, algorithms="hdbscan", model=data.folder / "best.zarr")
    return data.folder / "best.zarr"


def command(line):
    def run(data):
        subprocess.run([sys.executable, "-c", COMMAND, *line.split()], cwd=data.folder, check=True, capture_output=True)
        return int((data.folder / "peak").read_text())

    def prepared(data):
        np.save(data.folder / "points.npy", data.points)
        np.save(data.folder / "labels.npy", data.labels)
        (data.folder / "job.yaml").write_text(JOB)
        if any(name in line for name in ("scores.zarr", "best.zarr", "job.yaml")):
            assert data.result
            stored_model(data)
        return partial(run, data)

    return prepared


def on_globe(data):
    return data.points[:, :2] / np.abs(data.points).max()


def wide(data):
    return islands(data.rows, 64, seed=7)[0]


def annotated(data, path):
    write_annotated(path, obs=pd.DataFrame({"label": pd.Categorical(data.labels)}), X=data.points)


SPATIAL = ("euclidean", "manhattan", "cosine", "correlation")
FEATURES = {
    **{metric: scoring(lambda data: data.points, metric=metric) for metric in SPATIAL},
    **{metric: scoring(on_globe, metric=metric) for metric in ("haversine", "geographic")},
    "64-d": scoring(wide),
    "64-d approximate": scoring(wide, method="approximate"),
    "pca": scoring(wide, standardize=True, pca=5),
    "min_points=50": scoring(lambda data: data.points, min_points=50),
    "rounded": scoring(lambda data: data.points.round()),
    "frame": scoring(lambda data: data.frame.drop(columns="label")),
    "npy": scoring(lambda data: data.saved("points.npy", partial(np.save, arr=data.points))),
    "zarr": scoring(lambda data: to_zarr(data.folder / "points.zarr", data.points)),
    "npz": scoring_file("a.npz", lambda data, path: np.savez(path, X=data.points, y=data.labels), label_column="y"),
    "csv": scoring_file("a.csv", lambda data, path: data.frame.to_csv(path, index=False), label_column="label"),
    "parquet": scoring_file("a.parquet", lambda data, path: data.frame.to_parquet(path), label_column="label"),
    "h5ad": scoring_file("a.h5ad", annotated, label_column="label"),
    "dbscan": on_tree(disco_dist.dbscan, 0.5),
    "hdbscan": on_tree(disco_dist.hdbscan, 50),
    "mdcut": on_tree(disco_dist.mdcut),
    "kmeans": on_tree(disco_dist.kmeans, 20),
    "density_peaks": on_tree(disco_dist.density_peaks),
    "tune": lambda data: partial(disco_dist.tune, data.points),
    "predict": lambda data: partial(disco_dist.tune(data.tree, algorithms="hdbscan").predict, data.points + 1e-3),
    "tune previous": lambda data: partial(disco_dist.tune, data.points, previous=stored_model(data)),
    "smooth": scoring(wide, smooth=True),
    "doubtful": lambda data: partial(data.tree.score(np.roll(data.labels, 1)).doubtful, 20),
    "changes": lambda data: partial(data.tree.score(np.arange(data.rows) // 10).changes, data.result),
    "print": lambda data: partial(str, data.tree.score(data.labels)),
    "plot": lambda data: data.tree.score(data.labels).plot,
    "assign_noise": lambda data: partial(disco_dist.assign_noise, data.tree, data.labels),
    **{f"compare {index}": comparing(index) for index in INDICES if index not in ("dunn", "dbcv")},
    "out": lambda data: partial(data.tree.score, data.labels, out=data.folder / "again.zarr"),
    "describe_clusters": lambda data: partial(disco_dist.describe_clusters, data.result, data.points),
    "report": writing(disco_dist.write_report, "report.html"),
    "export csv": writing(disco_dist.export_points, "scores.csv"),
    "export parquet": writing(disco_dist.export_points, "scores.parquet"),
    **{f"disco-dist {line.split()[0]}": command(line) for line in COMMANDS},
}
QUADRATIC = {
    "sparse": scoring(sparse_rows, metric="cosine"),
    "hamming": scoring(lambda data: wide(data) > 0, metric="hamming"),
    "precomputed": scoring(lambda data: cdist(data.points, data.points).astype(np.float32), metric="precomputed"),
    **{f"compare {index}": comparing(index) for index in ("dunn", "dbcv")},
}


def measure(feature, rows, folder):
    call = feature(Data(rows, folder))
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, started = peak_memory(os.getpid()), time.perf_counter()
    outcome = call()
    seconds = time.perf_counter() - started
    return seconds, (outcome if isinstance(outcome, int) else peak_memory(os.getpid()) - before) / 1e6


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", default=[*FEATURES, *QUADRATIC])
    parser.add_argument("--points", type=int, default=30_000, help="n")
    arguments = parser.parse_args(argv)
    print(machine())
    print("| Feature | n | n, s | 10n, s | Growth | n, MB | 10n, MB |\n|---|---|---|---|---|---|---|")
    for name in arguments.features:
        feature, rows = (FEATURES | QUADRATIC)[name], arguments.points // (10 if name in QUADRATIC else 1)
        with tempfile.TemporaryDirectory() as folder:
            _, small, large = (measure(feature, count, folder) for count in (WARM_UP_ROWS, rows, 10 * rows))
        times = f"{small[0]:.3g} | {large[0]:.3g} | {large[0] / small[0]:.1f}"
        print(f"| {name} | {rows:,} | {times} | {small[1]:,.0f} | {large[1]:,.0f} |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main()
