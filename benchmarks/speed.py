"""Us and the peers in turn, on the same data and cores: the table of docs/internals/speed.md.

Each contender has a process of its own, so that its peak memory is its own. It runs on a few rows to warm up.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import real_data
from benchmarks.measuring import approximating, family, machine, peak_memory, to_zarr
from disco_dist import compare, tune, workloads

CLUTO = Path(__file__).parents[2] / "shared" / "data" / "cluto-t8-8k.npz"
WARM_UP_ROWS = 4000
FEW_KNOWN = 1 / 51  # of the rows, since hdbscan takes minutes to prepare many for prediction


# A contender takes (points, labels, stack), does what is not timed, and returns the call that is.
def ours(points, labels, stack, method="exact", blocks=None, **options):
    from disco_dist.api import disco_score

    return partial(disco_score, points, labels, method=method, block_size=block_size(points, blocks), **options)


def block_size(points, blocks):
    """With room for the error of the sample that the blocks are cut from. None is the default."""
    return blocks and int(len(points) / blocks * 1.08)


def ours_on_workers(points, labels, stack, method="exact", workers=2, blocks=8, memory=None, **options):
    from disco_dist.api import disco_score
    from disco_dist.deploy.cluster import connect

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    if not _clients:
        each = json.dumps({"threads_per_worker": 1} | ({"memory_limit": memory} if memory else {}))
        (folder / "cluster.yaml").write_text(f"type: local\nworkers: {workers}\noptions: {each}\n")
        _clients.append(stack.enter_context(connect(cluster=folder / "cluster.yaml")))
    paths = to_zarr(folder / "points.zarr", points), to_zarr(folder / "labels.zarr", labels)
    options |= {"method": method, "client": _clients[0], "block_size": block_size(points, blocks)}
    return partial(disco_score, *paths, **options)


def scoring_only(points, labels, stack, random_clusters=False):
    from disco_dist.api import build_tree

    if random_clusters:
        labels = np.random.default_rng(0).integers(0, len(points) // 10, len(points))
    return partial(build_tree(points).score, labels)


def quitefastmst_tree(points, labels, stack):
    from quitefastmst import mst_euclid

    return partial(mst_euclid, points, M=4)


def sparse_neighbours(points, labels, stack):
    from joblib.externals.loky import get_reusable_executor
    from sklearn.neighbors import NearestNeighbors

    stack.callback(lambda: get_reusable_executor().shutdown())  # or this process would wait for its idle workers
    search = NearestNeighbors(n_neighbors=5, algorithm="brute", metric="cosine", n_jobs=-1)
    return lambda: search.fit(points).kneighbors(points)


def thousand_neighbours(points, labels, stack):
    from sklearn.neighbors import KDTree

    return lambda: KDTree(points).query(points, 1000)


def our_hdbscan(points, labels, stack):
    from disco_dist.api import build_tree
    from disco_dist.clustering.hdbscan import hdbscan

    return lambda: hdbscan(build_tree(points), 50)


def peer_hdbscan(points, labels, stack, module):
    model = importlib.import_module(module).HDBSCAN(min_cluster_size=50, min_samples=5)
    return partial(model.fit_predict, points)


def our_prediction(points, labels, stack, known_share=0.5):

    known, new = np.split(points, [int(known_share * len(points))])
    return partial(tune(known, algorithms="hdbscan", min_cluster_size=50, selection="eom").predict, new)


def peer_prediction(points, labels, stack):
    from hdbscan import HDBSCAN, approximate_predict

    known, new = np.split(points, [int(FEW_KNOWN * len(points))])
    return partial(approximate_predict, HDBSCAN(50, 4, prediction_data=True, core_dist_n_jobs=1).fit(known), new)


def ours_on_a_share(points, labels, stack, share, **options):
    return ours(points[: int(share * len(points))], labels[: int(share * len(points))], stack, **options)


def sampled_silhouette(points, labels, stack):

    return partial(compare, points, labels, "silhouette")


def peer_silhouette(points, labels, stack):
    """The same work: 5,000 points against all."""
    from sklearn.metrics import pairwise_distances_chunked

    points, members = points.astype(np.float32), np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return lambda: list(pairwise_distances_chunked(points[:5000], points, reduce_func=lambda rows, _: rows @ members))


def brute_force_neighbours(points, labels, stack):
    from sklearn.neighbors import NearestNeighbors

    points = points.astype(np.float32)  # its fast path takes no integers
    return lambda: NearestNeighbors(n_neighbors=30, algorithm="brute").fit(points).kneighbors(points)


def descent_graph(points, labels, stack, width=30, metric="euclidean"):
    from pynndescent import NNDescent

    return lambda: NNDescent(points, n_neighbors=width, metric=metric).neighbor_graph


def every_pair_once(points, labels, stack):
    def multiply(tile=2048):
        products = np.empty((tile, tile), np.float32)
        for first in range(0, len(points), tile):
            for second in range(first, len(points), tile):
                these, those = points[first : first + tile], points[second : second + tile]
                np.matmul(these, those.T, out=products[: len(these), : len(those)])

    return multiply


def clustpy_score(points, labels, stack):
    from clustpy.metrics.internal import disco_score

    return partial(disco_score, points, labels)


def glosses(scale):
    return real_data.glosses(int(117_659 * scale))


def blobs(dimensions, scale, rows=1_000_000):
    return workloads.blobs(int(rows * scale), dimensions)


def islands(scale):
    return workloads.islands(int(1_000_000 * scale), 64, clusters=200)


def fashion_mnist(scale):
    return tuple(array[: int(70_000 * scale)] for array in real_data.fashion_mnist())


def unlabelled(make, rows, scale):
    points = make(int(rows * scale))
    return points, real_data.tenths(points)


def gaussian_9d(rows):
    return np.random.default_rng(0).normal(size=(rows, 9))


def cluto(scale):
    data = np.load(CLUTO)
    return data["points"][: int(8000 * scale)], data["labels_truth"][: int(8000 * scale)]


def two_and_one(blocks):
    return [partial(ours_on_workers, workers=workers, blocks=blocks) for workers in (2, 1)]


PASSAGES = partial(unlabelled, real_data.passages, 1_000_000)
FEWER_PASSAGES = partial(unlabelled, partial(real_data.passages, words=10, seed=4), 400_000)
ROUGHLY = partial(ours, method="approximate", metric="cosine", blocks=8, tolerance=0.01)
WIDE_GRAPH = partial(descent_graph, width=60, metric="cosine")
IN_LITTLE_MEMORY = partial(ours_on_workers, method="approximate", blocks=None, memory="1.5GB")

# name: (data, our contender, what it is measured against)
RACES = {
    **{f"exact-{d}d": (partial(blobs, d), ours, quitefastmst_tree) for d in (2, 3, 5)},
    **{f"blocks-{d}d": (partial(blobs, d), ours_on_workers, partial(ours, blocks=1)) for d in (2, 3, 5)},
    "fashion-mnist": (fashion_mnist, ours, brute_force_neighbours),
    "approximate": (islands, partial(ours, method="approximate"), descent_graph),
    "approximate-blocks": (islands, partial(ours_on_workers, method="approximate"), descent_graph),
    "passages": (PASSAGES, partial(ours, method="approximate", metric="cosine"), WIDE_GRAPH),
    "passages-400": (FEWER_PASSAGES, partial(ours, method="auto", metric="cosine"), WIDE_GRAPH),
    "passages-blocks": (FEWER_PASSAGES, ROUGHLY, partial(descent_graph, metric="cosine")),
    "passages-growth": (FEWER_PASSAGES, ROUGHLY, partial(ours_on_a_share, share=1 / 4, **ROUGHLY.keywords)),
    "passages-workers": (PASSAGES, partial(IN_LITTLE_MEMORY, metric="cosine"), WIDE_GRAPH),
    "smooth": (PASSAGES, *(partial(ours, method="auto", metric="cosine", smooth=own) for own in (True, False))),
    "smooth-workers": (PASSAGES, *(partial(IN_LITTLE_MEMORY, metric="cosine", smooth=own) for own in (True, False))),
    "passages-exact": (
        partial(unlabelled, real_data.passages, 200_000),
        partial(ours, metric="cosine"),
        every_pair_once,
    ),
    "patches": (partial(unlabelled, real_data.patches, 1_000_000), partial(ours, method="approximate"), descent_graph),
    "gaussian-9d": (partial(unlabelled, gaussian_9d, 300_000), ours, partial(ours_on_a_share, share=1 / 10)),
    "cluto": (cluto, ours, clustpy_score),
    **{f"two-workers-{d}d": (partial(blobs, d), *two_and_one(blocks=None)) for d in (2, 3, 5)},
    **{f"two-workers-blocks-{d}d": (partial(blobs, d), *two_and_one(blocks=8)) for d in (2, 3, 5)},
    "many-clusters": (partial(blobs, 2), partial(scoring_only, random_clusters=True), scoring_only),
    "tf-idf": (glosses, partial(ours, metric="cosine"), sparse_neighbours),
    "min-points-1000": (partial(blobs, 2, rows=20_000), partial(ours, min_points=1000), thousand_neighbours),
    "min-points-6": (islands, partial(ours, method="approximate", min_points=6), partial(ours, method="approximate")),
    "silhouette": (fashion_mnist, sampled_silhouette, peer_silhouette),
    "predict": (partial(blobs, 2, rows=1_020_000), partial(our_prediction, known_share=FEW_KNOWN), peer_prediction),
    "predict-score": (partial(blobs, 2, rows=2_000_000), our_prediction, partial(ours_on_a_share, share=1 / 2)),
    **{
        f"{module}-{d}d": (partial(blobs, d), our_hdbscan, partial(peer_hdbscan, module=module))
        for module in ("fast_hdbscan", "hdbscan_rs")
        for d in (2, 5)
    },
}

# The state of a contender's process.
_stack, _clients, _calls = ExitStack(), [], []


def _prepare(make, scale, contender):
    points, labels = make(scale)
    for always in (True, False):  # by themselves, so few rows would take exact lists
        with approximating(always):
            contender(points[:WARM_UP_ROWS], labels[:WARM_UP_ROWS], _stack)()
    _calls.append(contender(points, labels, _stack))


def _run():
    started = time.perf_counter()
    _calls[0]()
    return time.perf_counter() - started, max(map(peak_memory, family(os.getpid())))


def _close():
    _stack.close()


def race(name, scale, repeats):
    make, *contenders = RACES[name]
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in contenders]
        for pool, contender in zip(pools, contenders, strict=True):
            stack.callback(pool.submit, _close)
            pool.submit(_prepare, make, scale, contender).result()
        turns = np.array([[pool.submit(_run).result() for pool in pools] for _ in range(repeats)])
    seconds, memory = turns[..., 0], turns[..., 1].max(axis=0) / 1e9
    return statistics.median(seconds[:, 0] / seconds[:, 1]), np.median(seconds, axis=0), memory


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=list(RACES), help=f"any of: {', '.join(RACES)}")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(argv)
    print(machine())
    print("| Race | Median ratio | Ours, s | Other, s | Ours, GB | Other, GB |\n|---|---|---|---|---|---|")
    ratios = {}
    for name in arguments.races:
        ratios[name], seconds, memory = race(name, arguments.scale, arguments.repeats)
        figures = [f"{value:.3g}" for value in (ratios[name], *seconds)] + [f"{value:.2f}" for value in memory]
        print(f"| {' | '.join([name, *figures])} |", flush=True)
    return ratios


if __name__ == "__main__":
    main()
