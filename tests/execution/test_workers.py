"""Workers that share no folder with the caller, or that cannot be reached."""

import dask.array
import numpy as np
import pytest
from distributed import Client

from disco_dist import build_tree, disco_score
from disco_dist.errors import RunError
from disco_dist.execution import workers
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.plans import plan_for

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


def test_a_worker_that_cannot_be_reached_is_passed_over(client, monkeypatch, caplog):
    lost, run, asked = min(client.nthreads()), client.run, []

    def run_but_for_one(*given, workers=None, **options):
        asked.append(workers)
        answers = run(*given, workers=workers, **options)
        return answers | ({lost: OSError("Timed out trying to connect")} if lost in answers else {})

    monkeypatch.setattr(client, "run", run_but_for_one)
    monkeypatch.setattr(workers, "_unreachable", {})
    assert disco_score(POINTS, LABELS, client=client) == pytest.approx(oracle.samples(POINTS, LABELS).mean())
    assert caplog.text.count("cannot be reached") == 1
    assert all(lost not in some for some in asked[1:])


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
