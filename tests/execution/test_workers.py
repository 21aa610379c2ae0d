"""Workers that share no folder with the caller, or that cannot be reached."""

import subprocess

import dask.array
import numpy as np
import pytest
from distributed import Client

from disco_dist import build_tree, disco_score
from disco_dist.errors import RunError
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.plans import plan_for
from tests.support.processes import background, free_port

POINTS, LABELS = blobs(1500, 2, clusters=4)


@pytest.fixture
def apart(client, monkeypatch):
    """An active client, whose workers see none of this process's temporary files."""
    monkeypatch.setattr(Runner, "all_agree", lambda self, check: self.client is None)
    with Client(client.scheduler.address, security=client.security) as active:
        yield active


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("form", [np.asarray, dask.array.from_array])
def test_without_shared_storage_a_call_runs_here_and_says_so(form, caplog, written):
    assert disco_score(form(POINTS), form(LABELS)) == pytest.approx(oracle.samples(POINTS, LABELS).mean())
    assert "Running in this process" in caplog.text
    assert written == []


@pytest.mark.usefixtures("apart")
@pytest.mark.parametrize("rows", [2_000_000, 100_000_000])
def test_points_that_do_not_fit_here_ask_for_scratch(rows):
    points = dask.array.random.default_rng(0).random((rows, 2))
    with pytest.raises(RunError, match="pass scratch="):
        build_tree(points, memory_limit="700MB")


@pytest.mark.slow
def test_a_worker_that_cannot_be_reached_is_passed_over(caplog, tmp_path):
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    addresses = [f"--{kind}-address=tcp://127.0.0.1:{free_port()}" for kind in ("listen", "contact")]
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        Client(set_as_default=False, **options) as client,
    ):
        command = (
            "dask",
            "worker",
            client.scheduler.address,
            "--no-nanny",
            "--dashboard-address=127.0.0.1:0",
            *addresses,
        )
        with background(*command, cwd=tmp_path, stderr=subprocess.DEVNULL):
            client.wait_for_workers(2, timeout=60)
            score = disco_score(POINTS, LABELS, client=client, block_size=300)
    assert score == pytest.approx(oracle.samples(POINTS, LABELS).mean())
    assert caplog.text.count("cannot be reached") == 1


@pytest.mark.parametrize(("shape", "n_workers"), [((10**8, 2), 64), ((10**9, 2), 500)])
def test_with_enough_data_every_stage_has_a_task_for_each_worker(shape, n_workers):
    layout = plan_for(shape, Resources(n_workers, 1, 4 * 10**9, 10**10), scratch="s3://bucket").layout
    assert layout.regions >= n_workers
    assert shape[0] / max(layout.piece_size, layout.span_rows) >= 0.9 * n_workers


def test_more_workers_than_can_help_change_nothing():
    few, many = (
        plan_for((6_000_000, 2), Resources(n, 1, 4 * 10**9, 10**10), scratch="s3://b").layout for n in (64, 500)
    )
    assert few == many
    assert plan_for((150_000, 128), Resources(64, 1, 4 * 10**9, 10**10)).layout.regions > 16
