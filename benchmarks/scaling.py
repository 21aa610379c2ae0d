"""Time, memory and disk of `disco-dist score` from Zarr, start-up included. Other flags are passed on to it."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import zarr

from benchmarks.measuring import family, machine, peak_memory, to_zarr
from disco_dist import workloads


def write_workload(folder, name, count, dimensions, seed=0, scattered=None):
    points, labels = getattr(workloads, name)(count, dimensions, seed=seed)
    if scattered:
        labels = np.random.default_rng(seed).integers(0, scattered, count)
    return to_zarr(folder / "points.zarr", points), to_zarr(folder / "labels.zarr", labels)


def disk_use(folder):
    with suppress(OSError):  # files come and go
        return sum(file.stat().st_size for file in folder.rglob("*"))
    return 0


def measure(folder, inputs, flags):
    scratch = folder / "scratch"
    command = [sys.executable, "-m", "disco_dist", "score", *inputs, "--json", "--scratch", str(scratch), *flags]
    peaks, cpu, disk, polls = {}, {}, 0, 0
    started = time.perf_counter()
    with subprocess.Popen([*command, "--out", str(folder / "out.zarr")], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            for pid in family(run.pid):
                peaks[pid] = max(peaks.get(pid, 0), peak_memory(pid))
                with suppress(psutil.Error):
                    cpu[pid] = sum(psutil.Process(pid).cpu_times()[:2])
            if (polls := polls + 1) % 20 == 0:
                disk = max(disk, disk_use(scratch))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        if run.returncode:
            raise SystemExit(run.returncode)
        summary = json.loads(run.stdout.read())
    stored = zarr.open_group(folder / "out.zarr", mode="r")
    assert np.isclose(stored["scores"][:].mean(), summary["score"])
    return {
        "points": summary["n_points"],
        "score": summary["score"],
        "blocks": stored.attrs["settings"]["blocks"],
        "seconds": seconds,
        "cpu": sum(cpu.values()),
        "coordinator_share": cpu[run.pid] / sum(cpu.values()),
        "coordinator": peaks.pop(run.pid) / 1e9,
        "worker": max(peaks.values(), default=0) / 1e9,
        "workers_seen": sum(peak > 100e6 for peak in peaks.values()),  # more than were asked for means a restart
        "disk": disk / 1e9,
    }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 300_000, 1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--workload", choices=["blobs", "tilted", "islands"], default="blobs")
    parser.add_argument("--dimensions", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scattered", type=int, metavar="CLUSTERS", help="score random labels")
    arguments, flags = parser.parse_known_args(argv)
    print(machine())
    print("| Points | Score | Blocks | Seconds | Coordinator, GB | Worker, GB | Workers seen | Scratch, GB ", end="")
    print("| CPU, s | Coordinator's share |\n" + "|---" * 10 + "|")
    rows = []
    for count in arguments.sizes:
        with tempfile.TemporaryDirectory() as name:
            inputs = write_workload(
                Path(name), arguments.workload, count, arguments.dimensions, arguments.seed, arguments.scattered
            )
            rows.append(measure(Path(name), inputs, flags))
        line = "| {points:,} | {score:.10f} | {blocks} | {seconds:.1f} | {coordinator:.2f} | {worker:.2f} "
        print(
            (line + "| {workers_seen} | {disk:.2f} | {cpu:.0f} | {coordinator_share:.1%} |").format(**rows[-1]),
            flush=True,
        )
    return rows


if __name__ == "__main__":
    main()
