"""The plan against the memory that processes really take."""

import json
import sys

import numpy as np
import pytest

from benchmarks import scaling
from disco_dist import tune, workloads
from disco_dist.api import disco_score
from tests.support.processes import run
from tests.support.scoring import invoke

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


@pytest.mark.parametrize(
    ("workload", "rows", "columns", "where"),
    [
        ("blobs", 1_500_000, 2, ["--memory-limit", "800MB"]),
        ("blobs", 1_500_000, 2, ["--workers", "1", "--memory-limit", "600MB"]),
        ("tilted", 36_000, 512, ["--workers", "1", "--memory-limit", "700MB"]),
    ],
)
def test_the_measured_peak_is_within_the_plan(tmp_path, workload, rows, columns, where):
    disco_score(*getattr(workloads, workload)(3000, columns), block_size=1000)  # compiling would take memory too
    inputs = scaling.write_workload(tmp_path, workload, rows, columns)
    plan = json.loads(invoke("score", *inputs, *where, "--dry-run", "--json").stdout)
    measured = scaling.measure(tmp_path, inputs, where)
    assert measured["blocks"] > 1
    planned = {"worker": plan["memory_per_process"], "coordinator": plan["coordinator_memory"]}
    if not plan["workers"]:
        planned = {"coordinator": max(planned.values())}
    for process, promised in planned.items():
        assert promised / 2 < measured[process] * 1e9 <= promised * 1.1, process
        assert process == "coordinator" or measured[process] * 1e9 < 0.8 * plan["memory_budget"]


def test_tune_keeps_to_its_limit_or_refuses_it(tmp_path):
    tune(workloads.blobs(30_000, 2)[0], out=tmp_path / "warm.zarr", block_size=9000)
    np.save(tmp_path / "points.npy", workloads.blobs(1_000_000, 2)[0])
    flags = [
        "--eps",
        "0.1,0.2",
        "--min-cluster-size",
        "50",
        "--k-range",
        "6-12",
        "--kmeans-clusters",
        "5",
        "--peak-k",
        "9",
    ]
    command = ["tune", tmp_path / "points.npy", *flags, "--out", tmp_path / "out.zarr", "--memory-limit"]
    assert "needs 479 MB" in invoke(*command, "450MB", status=2).stderr
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    printed = run(sys.executable, "-c", f"{program}; from disco_dist.cli.main import start; start()", *command, "500MB")
    assert 1024 * int(printed.stdout.split("VmHWM:")[1].split()[0]) < 500e6
