"""Tasks that meet a failing network, and tasks that run twice."""

import errno
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dask
import fsspec
import numpy as np
import pytest
import zarr

from disco_dist.api import build_tree, open_tree
from disco_dist.errors import InputError, RunError
from disco_dist.execution import process, runner
from disco_dist.execution.runner import Runner
from disco_dist.storage.location import Location
from disco_dist.storage.stored_records import StoredRecords
from tests.support.scoring import LABELS, POINTS, invoke, uninterrupted_scores


@pytest.fixture
def serve(scoring, monkeypatch):
    """Serves the points on loopback. The first reads of their fourth chunk get the given statuses."""
    statuses = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith("c/3/0") and statuses and (status := statuses.pop(0)) != 200:
                return self.send_error(status)
            return super().do_GET()

        def log_message(self, *_):
            pass

    def url(*failures, after=1):  # the first read checks that no chunk is missing
        statuses.extend([200] * after + list(failures))
        return f"http://127.0.0.1:{server.server_port}/points.zarr"

    monkeypatch.setattr(process, "PAUSES", (0, 0))
    monkeypatch.setitem(fsspec.config.conf, "http", {"retries": 0})  # so that only ours are tried
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=scoring.root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield url
        server.shutdown()


def test_a_run_outlasts_a_passing_network_error(serve, scoring):
    invoke("score", serve(503, 502), f"{scoring.root}/labels.zarr", "--out", scoring.out)
    scoring.assert_uninterrupted_scores()


def test_a_failing_server_does_not_pass_for_a_half_written_store(serve, scoring):
    url = serve(*[503] * 50, after=0)
    result = invoke("score", url, f"{scoring.root}/labels.zarr", status=1)
    assert "503" in result.stderr
    assert "half-written" not in result.stderr


@pytest.mark.parametrize(("http_status", "exit_status"), [(503, 1), (403, 2)])
def test_a_lasting_network_error_is_no_bad_input_but_a_refusal_is(serve, scoring, http_status, exit_status):
    result = invoke("score", serve(*[http_status] * 50), f"{scoring.root}/labels.zarr", status=exit_status)
    assert "points.zarr" in result.stderr.splitlines()[-1]


def fail_once(folder, error):
    mark = Path(folder, "tried")
    if not mark.exists():
        mark.touch()
        raise error
    return "second try"


@pytest.mark.parametrize("on_workers", [False, True])
@pytest.mark.parametrize("error", [ConnectionResetError(), OSError(errno.ESTALE, "Stale file handle")], ids=repr)
def test_a_task_is_tried_again_after_a_failure_of_storage(client, on_workers, tmp_path, error):
    with Runner(client if on_workers else None) as runner:
        assert runner.map("Reading", fail_once, tmp_path, [error]) == ["second try"]


@pytest.mark.parametrize("error", [InputError("bad"), IndexError(), OSError(errno.ENOSPC, "full")], ids=repr)
def test_bad_input_bugs_and_a_full_disk_are_not_tried_again(client, tmp_path, error):
    with Runner(client) as runner, pytest.raises(type(error)):
        runner.map("Reading", fail_once, tmp_path, [error])


def test_a_cluster_that_stays_without_workers_ends_the_run(monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setattr(runner, "POLL_SECONDS", 0.02)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"distributed.scheduler.no-workers-timeout": "100ms"}),  # the scheduler has none
        Runner(client) as on_cluster,
        pytest.raises(RunError, match="lost all its workers"),
    ):
        on_cluster.map("Adding", max, 1, [2])


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_record_stays_readable_while_its_task_runs_again(request, tmp_path, monkeypatch, on_s3):
    root = Location.of(request.getfixturevalue("bucket") if on_s3 else tmp_path)
    records, arrays = StoredRecords(root, "build"), {"points": POINTS, "rows": LABELS}
    records.write("blocks/0", arrays)
    create_array = zarr.create_array

    def read_meanwhile(*arguments, **options):
        np.testing.assert_array_equal(records.read("blocks/0", "points")[0], POINTS)
        return create_array(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(zarr, "create_array", read_meanwhile)
        records.write("blocks/0", arrays)
    records.write("blocks/0", {"points": POINTS[:9], "rows": LABELS[:9]})
    np.testing.assert_array_equal(zarr.open_array((root / "blocks/0/points").zarr_store())[:], POINTS[:9])


def test_a_record_that_a_power_cut_emptied_is_written_again(tmp_path):
    records = StoredRecords(Location.of(tmp_path), "build")
    records.write("dendrogram", {"core": LABELS})
    (tmp_path / "dendrogram/core/c/0").write_bytes(b"")
    records.write("dendrogram", {"core": LABELS})
    np.testing.assert_array_equal(records.read("dendrogram", "core")[0], LABELS)


def test_writing_a_record_spares_a_store_that_its_path_matches_as_a_pattern(bucket):
    build_tree(POINTS, store=f"{bucket}/run1/t.zarr")
    records = StoredRecords(Location.of(f"{bucket}/run[1]/t.zarr"), "build")
    for points in (POINTS, POINTS[:9]):
        records.write("blocks/0", {"points": points})
        np.testing.assert_array_equal(records.read("blocks/0", "points")[0], points)
    scores = open_tree(f"{bucket}/run1/t.zarr").score(LABELS).samples
    np.testing.assert_allclose(scores, uninterrupted_scores(), atol=1e-12)
