"""The plan against the memory that processes really take."""

import json
import sys

import numpy as np
import pytest

from benchmarks import scaling
from disco_dist import InputError, tune, workloads
from disco_dist.api import disco_score
from disco_dist.execution.resources import Resources
from tests.support.plans import plan_for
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
@pytest.mark.slow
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


@pytest.mark.slow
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
    assert "needs 487 MB" in invoke(*command, "450MB", status=2).stderr
    program = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    printed = run(sys.executable, "-c", f"{program}; from disco_dist.cli.main import start; start()", *command, "500MB")
    assert 1024 * int(printed.stdout.split("VmHWM:")[1].split()[0]) < 500e6


@pytest.mark.parametrize("shape", [(10**7, 2), (2 * 10**6, 512), (10**5, 4096)])
@pytest.mark.parametrize("threads", [1, 2])
def test_block_sizes_follow_from_the_budget(shape, threads):
    small, large = (plan_for(shape, Resources(2, threads, budget, 10**10)) for budget in (1.5e9, 6e9))
    assert small.layout.block_size <= large.layout.block_size


def test_a_plan_that_cannot_fit_names_need_budget_and_remedy():
    message = r"need [\d.]+ GB per process, but the budget is 1.50 GB; .* set block_size to"
    with pytest.raises(InputError, match=message):
        plan_for((2 * 10**6, 512), Resources(2, 1, 1.5e9, 10**10), block_size=10**6)


@pytest.mark.parametrize("rows", [10**6, 2_500_000, 10**7, 5 * 10**7])
@pytest.mark.parametrize(("workers", "threads"), [(0, 2), (0, 6), (2, 1), (3, 4)])
def test_default_blocks_leave_no_thread_idle_at_the_end(rows, workers, threads):
    resources = Resources(workers, threads, 10**11, 10**11)
    assert plan_for((rows, 2), resources).layout.regions % resources.total_threads == 0
