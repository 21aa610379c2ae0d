import itertools
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import zarr

from disco_dist.api import build_tree
from disco_dist.dendrogram.pieces import Piece
from disco_dist.deploy import history
from disco_dist.errors import RunError, StoreError
from disco_dist.execution import runner
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.storage import lock
from disco_dist.storage.location import Location
from disco_dist.storage.lock import LOCK_NAME, Claim, Lease, exclusive
from tests.support.processes import PATIENCE, background, wait_until
from tests.support.scoring import LABELS, POINTS, uninterrupted_scores

HOLD = """
import signal, sys
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
with exclusive(Location.of(sys.argv[1])):
    print("held", flush=True)
    signal.pause()
"""


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    parent = tmp_path if request.param == "folder" else request.getfixturevalue("bucket")
    return Location.of(f"{parent}/not/yet/there")


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(runner, "POLL_SECONDS", 0.02)


def claims(store):
    return set(store.fs.find((store / LOCK_NAME).path))


def contents(store):
    return {path: store.fs.cat_file(path) for path in store.fs.find(store.path) if LOCK_NAME not in path}


def claim_from_another_machine(store, made_ns=0):
    """By default its clock is decades behind ours."""
    path = (store / LOCK_NAME / Claim("node7", 1, "0", "abc", made_ns).name).path
    store.fs.pipe_file(path, b"")
    return path


def take_over(store):
    """As a run elsewhere does once our lease has lapsed."""
    theirs = claim_from_another_machine(store)
    for ours in claims(store) - {theirs}:
        with suppress(FileNotFoundError):
            store.fs.rm_file(ours)
    return theirs


def can_lock(store):
    try:
        with exclusive(store):
            return True
    except StoreError:
        return False


@pytest.mark.slow
def test_a_store_is_held_until_its_holder_is_killed(store):
    with background(sys.executable, "-c", HOLD, store.url) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(StoreError, match="in use by another run"), exclusive(store):
            pass
        holder.kill()
        holder.wait()
    assert can_lock(store)


def test_a_failed_run_frees_its_store(store):
    with pytest.raises(ZeroDivisionError), exclusive(store):
        _ = 1 / 0
    assert can_lock(store)


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="not a folder"), exclusive(Location.of(tmp_path / "file")):
        pass


def test_a_missing_bucket_is_an_error_and_no_endless_wait(bucket):
    with pytest.raises(FileNotFoundError), exclusive(Location.of(f"{bucket}-absent/tree")):
        pass


def test_a_living_run_elsewhere_keeps_its_store_whatever_its_clock_says(store, monkeypatch):
    claim_from_another_machine(store)
    beats = itertools.count(1)
    monkeypatch.setattr(lock.time, "sleep", lambda _: claim_from_another_machine(store, next(beats)))
    with pytest.raises(StoreError, match="process 1 on node7"), exclusive(store):
        pass


def test_the_store_of_a_run_killed_elsewhere_is_taken_over(store, monkeypatch):
    theirs = claim_from_another_machine(store, time.time_ns() * 2)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.2)
    Lease(store, store / LOCK_NAME).acquire(wait=False)
    assert len(claims(store) - {theirs}) == len(claims(store)) == 1


def test_the_lock_file_of_release_0_1_does_not_block(tmp_path):
    (tmp_path / LOCK_NAME).write_text("1\nnode7\n")
    assert can_lock(Location.of(tmp_path))


@pytest.mark.parametrize("lapsed_claim", [False, True])
def test_of_two_runs_that_both_find_the_store_free_one_wins(store, monkeypatch, lapsed_claim):
    if lapsed_claim:
        store.fs.pipe_file((store / LOCK_NAME / Claim.new("abc")._replace(made_ns=0).name).path, b"")
    both_have_looked, writes, write_claim = threading.Barrier(2), itertools.count(), Lease._write_claim

    def claim_together(self, *tries):
        if next(writes) < 2:
            both_have_looked.wait(PATIENCE)
        return write_claim(self, *tries)

    monkeypatch.setattr(Lease, "_write_claim", claim_together)
    with ThreadPoolExecutor(2) as pool:
        attempts = [pool.submit(Lease(store, store / LOCK_NAME).acquire, wait=False) for _ in range(2)]
    assert {type(attempt.exception()) for attempt in attempts} == {type(None), StoreError}


def test_the_heartbeat_renews_the_lease(store, quick):
    with exclusive(store):
        first = claims(store)
        wait_until(lambda: claims(store) - first, "a renewal")
        assert not can_lock(store)
    assert not (store / LOCK_NAME).exists()


def test_a_suspended_run_goes_on_if_nobody_took_its_store(store, monkeypatch):
    with exclusive(store):
        first, later = claims(store), time.time_ns() + 3600 * 10**9
        monkeypatch.setattr(time, "time_ns", lambda: later)
        runner.check_required()
        assert claims(store).isdisjoint(first)


def test_a_run_that_wakes_to_a_lost_lease_changes_nothing_more(store, monkeypatch):
    left, write_dendrogram = {}, Piece.write

    def after_a_long_sleep(*arguments):
        left.update(claim=take_over(store), contents=contents(store))
        later = time.time_ns() + 3600 * 10**9
        monkeypatch.setattr(time, "time_ns", lambda: later)
        write_dendrogram(*arguments)

    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", PATIENCE)
    monkeypatch.setattr(Piece, "write", after_a_long_sleep)
    with ThreadPoolExecutor(1) as off_the_main_thread, pytest.raises(RunError, match="Lost the lease"):
        off_the_main_thread.submit(build_tree, POINTS, store=store).result()
    assert contents(store) == left["contents"]
    assert claims(store) == {left["claim"]}


def endless(folder, number):
    Path(folder, f"began-{number}").touch()
    try:
        wait_until(threads.stop_if_asked, "the order to stop")
    finally:
        Path(folder, f"ended-{number}").touch()


@pytest.mark.parametrize("on_workers", [False, True])
def test_a_lost_lease_cancels_the_tasks_without_a_signal(tmp_path, client, quick, on_workers):
    store = Location.of(tmp_path / "tree")

    def work():
        with exclusive(store), Runner(client if on_workers else None, at_once=2) as runner:
            runner.map("Working", endless, tmp_path, range(20))

    with ThreadPoolExecutor(1) as off_the_main_thread:
        running = off_the_main_thread.submit(work)
        wait_until(lambda: len(list(tmp_path.glob("began-*"))) == 2, "two tasks")
        wait_until(lambda: take_over(store) and running.done(), "the run to stop")
    with pytest.raises(RunError, match="Lost the lease"):
        running.result()
    wait_until(lambda: len(list(tmp_path.glob("ended-*"))) == len(list(tmp_path.glob("began-*"))), "tasks to end")
    assert len(list(tmp_path.glob("began-*"))) < 20


def test_zarr_lists_a_tree_and_a_result_without_a_warning(tmp_path):
    result = build_tree(POINTS, store=tmp_path / "tree").score(LABELS, out=tmp_path / "out")
    np.testing.assert_allclose(result.samples[:], uninterrupted_scores(), atol=1e-12)
    with warnings.catch_warnings(action="error"):
        tree, out = (dict(zarr.open_group(tmp_path / name, mode="r").members(None)) for name in ("tree", "out"))
    np.testing.assert_array_equal(np.sort(tree["blocks/0/rows"][:]), np.arange(len(POINTS)))
    assert "scores" in out


def test_jobs_that_share_a_history_lose_no_line(store, monkeypatch):
    file, read_history = store / "history.jsonl", history.read_history
    same = {"score": 0.5, "passed": True, "metric": "euclidean", "min_points": 5, "method": "exact"}
    same |= {"time": datetime(2026, 1, 1, tzinfo=UTC), "n_points": 9, "n_clusters": 2, "n_noise": 0}
    monkeypatch.setattr(history, "read_history", lambda location: (read_history(location), time.sleep(0.1))[0])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: history.append_history(file, [history.Record(labelling=name, **same)]), "abc"))
    assert sorted(record.labelling for record in read_history(file)) == ["a", "b", "c"]
    assert store.fs.ls(store.path, detail=False) == [file.path]
