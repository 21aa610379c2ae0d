"""`disco-dist score --tree --out` on S3 against a shared folder: the table of docs/internals/speed.md.

    micromamba create -y -p servers -c conda-forge minio-server seaweedfs
    sudo python -m benchmarks.object_storage servers/bin/minio [ROW ...]

It runs in namespaces of its own, so nothing listens on the machine's network.
"""

import argparse
import json
import os
import subprocess
import tempfile
import threading
import time
import uuid
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import zarr

import disco_dist
from benchmarks import s3_cluster
from benchmarks.s3_proxy import in_a_row
from disco_dist import api, workloads
from disco_dist.execution import cache
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.options import with_defaults
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location

DELAY = 0.03


class Bench:
    def __init__(self, proxy, folder, log):
        self.proxy, self.shared, self.private, self.log = proxy, folder / "shared", folder / "private", log
        self.private.mkdir()
        os.environ["TMPDIR"] = str(self.private)

    def inputs(self, points, labels):
        """Store them in both places. Returns the two folders."""
        name, rows = uuid.uuid4().hex, min(len(points), 8_000_000 // points[:1].nbytes)
        roots = f"{self.shared}/{name}", f"s3://runs/{name}"
        for root in roots:
            for own, array in (("points", points), ("labels", labels)):
                zarr.create_array(f"{root}/{own}.zarr", data=array, chunks=(rows, *array.shape[1:]))
        return roots

    def command(self, *arguments, failing=0.0):
        """The seconds that it takes, and its requests."""
        with self.proxy.recording(DELAY, failing) as requests:
            started = time.monotonic()
            done = subprocess.run([s3_cluster.BIN / "disco-dist", *map(str, arguments)], capture_output=True, text=True)
            seconds = time.monotonic() - started
        if done.returncode:
            raise RuntimeError(done.stderr)
        if self.log:
            lines = [
                json.dumps(vars(request) | {"start": request.start - started, "end": request.end - started})
                for request in requests
            ]
            (self.log / f"{len(list(self.log.iterdir()))}.jsonl").write_text(
                "\n".join([json.dumps(done.stderr), *lines])
            )
        return seconds, requests

    def score(self, root, *flags, failing=0.0):
        for name in ("tree", "out"):
            remove(Location(f"{root}/{name}.zarr"))
        stores = "--tree", f"{root}/tree.zarr", "--out", f"{root}/out.zarr", "--scheduler", s3_cluster.SCHEDULER
        return self.command("score", f"{root}/points.zarr", f"{root}/labels.zarr", *stores, *flags, failing=failing)

    def serving_time(self):
        return sum(self.proxy.process.cpu_times()[:2]) + time.process_time()

    def workers(self, count):
        return s3_cluster.workers(count, self.private)

    def warm_up(self, points, labels):
        for root in self.inputs(points[:5000], labels[:5000]):
            self.score(root, "--block-size", 2100)


def assert_equal_scores(roots):
    np.testing.assert_allclose(
        *(disco_dist.open_result(f"{root}/out.zarr").samples[:] for root in roots), atol=1e-12, rtol=0
    )


def show(name, seconds, requests, more=""):
    read, written = (sum(getattr(request, way) for request in requests) / 1e6 for way in ("received", "sent"))
    counts = (
        f"{len(requests):,} requests, {in_a_row(requests):,} in a row, {read:,.0f} MB read, {written:,.0f} MB written"
    )
    print(f"{name}: {seconds:.1f} s, {counts}{more}", flush=True)


def against_a_folder(bench, name, points, labels, *flags, workers=3, turns=1):
    roots = bench.inputs(points, labels)
    with bench.workers(workers):
        bench.warm_up(points, labels)
        bench.score(roots[0], *flags)  # some kernels serve only this size
        for _ in range(turns):
            on_disk, before = bench.score(roots[0], *flags)[0], bench.serving_time()
            seconds, requests = bench.score(roots[1], *flags)
            share = sum(request.received for request in requests) / points.nbytes
            show(
                name,
                seconds,
                requests,
                f"; {share:.1f} times the input read; {seconds / on_disk:.2f} times a folder's {on_disk:.1f} s; "
                f"{bench.serving_time() - before:.0f} CPU seconds in the server and the proxy",
            )
    assert_equal_scores(roots)
    return roots[1]


def small(bench):
    against_a_folder(bench, "10,000 x 2", *workloads.blobs(10_000, 2))


def many_blocks(bench):
    root = against_a_folder(bench, "5M x 2", *workloads.blobs(5_000_000, 2), "--block-size", 150_000, workers=2)
    show("its report", *bench.command("report", f"{root}/out.zarr", "--html", bench.private / "report.html"))


def large(bench):
    against_a_folder(bench, "6M x 2", *workloads.blobs(6_000_000, 2), turns=5)


def wide(bench):
    against_a_folder(
        bench,
        "150,000 x 128",
        np.random.default_rng(0).normal(size=(150_000, 128)).astype("f4"),
        np.arange(150_000) % 5,
        turns=3,
    )


def faults(bench):
    """2% of the requests fail, a worker is killed, and another loses its link for ten seconds."""
    for form, rows in (("whole", 3_000_000), ("in pieces", 8_200_000)):
        roots = bench.inputs(*workloads.blobs(rows, 2))
        with bench.workers(3) as processes:
            bench.score(roots[0])
            cut = partial(s3_cluster.shell, "ip link set host1 down; sleep 10; ip link set host1 up")
            for seconds, fault in ((5, processes[0].kill), (9, cut)):
                threading.Timer(seconds, fault).start()
            show(f"with faults, {form}", *bench.score(roots[1], failing=0.02))
        assert_equal_scores(roots)


def critical_path(proxy, root, n_workers, delay=DELAY):
    """Plan for many workers and run each task alone, with the cache of its worker.

    Returns the seconds and the requests in a row if a stage takes as long as its busiest worker, and all the requests.
    """
    resources, stages, start_runner = Resources(n_workers, 1, 4 * 10**9, 16 * 10**9), [], Runner.__init__

    def run(runner, graph, *_others):
        stages.append(windows := [])
        for worker, (task,) in enumerate(graph.values()):
            context = replace(task.args[0], cache=f"worker {worker % n_workers}", threads=1)
            started = time.monotonic()
            yield task.func(context, *task.args[1:])
            windows.append((worker % n_workers, started, time.monotonic()))

    with (
        mock.patch("disco_dist.building.prepare.measure", return_value=resources),
        mock.patch.object(
            Runner, "__init__", lambda self, client=None, **given: start_runner(self, **given | {"at_once": n_workers})
        ),
        mock.patch.object(Runner, "_run", lambda *given: list(run(*given))),
        mock.patch.dict(
            cache._caches, {f"worker {number}": cache.LRUCache(1, cache._size) for number in range(n_workers)}
        ),
        proxy.recording(delay) as requests,
    ):
        options, started = (
            with_defaults({}, store=f"{root}/tree.zarr", scratch=f"{root}/scratch", client=False),
            time.monotonic(),
        )
        api.score(f"{root}/points.zarr", f"{root}/labels.zarr", None, -1, options, f"{root}/out.zarr")
        seconds = time.monotonic() - started
    count, own = 0, list(requests)
    for windows in stages:
        chains, busy = Counter(), Counter()
        for worker, start, end in windows:
            chains[worker] += in_a_row([request for request in requests if start <= request.start < end])
            busy[worker] += end - start
        own = [request for request in own if not windows[0][1] <= request.start < windows[-1][2]]
        count, seconds = count + max(chains.values()), seconds - busy.total() + max(busy.values())
    return seconds, count + in_a_row([request for request in own if "run.lock" not in request.path]) + LOCKING, requests


LOCKING = 10  # requests in a row, to take and release two locks. Their renewals hold up nothing.


def planned(bench):
    root = bench.inputs(*workloads.blobs(6_000_000, 2))[1]
    seconds, count, requests = critical_path(bench.proxy, root, 64)
    print(f"6M x 2 for 64 workers: {len(requests):,} requests, and {count} in {seconds:.1f} s on the critical path")


ROWS = {row.__name__.replace("_", "-"): row for row in (small, many_blocks, large, wide, planned, faults)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server", type=Path, help="the program weed of SeaweedFS, or minio")
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--log", type=Path, help="a folder for each command's log and requests")
    arguments = parser.parse_args()
    s3_cluster.enter_namespaces()
    with (
        tempfile.TemporaryDirectory() as folder,
        s3_cluster.s3_server(arguments.server.resolve(), Path(folder, "s3")) as proxy,
    ):
        bench = Bench(proxy, Path(folder), arguments.log)
        for row in arguments.rows:
            ROWS[row](bench)


if __name__ == "__main__":
    main()
