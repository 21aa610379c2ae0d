import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from disco_dist.errors import RunError, StoreError
from disco_dist.storage import lock
from disco_dist.storage.location import Location
from disco_dist.storage.lock import LOCK_NAME, exclusive
from tests.batch.support import PATIENCE, background, wait_until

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


def lease_of(store):
    return json.loads(store.fs.cat_file((store / LOCK_NAME).path))


def lease_from_another_machine(store, age):
    holder = {"token": "theirs", "host": "node7", "process_table": "other", "pid": 1, "renewed": time.time() - age}
    store.fs.pipe_file((store / LOCK_NAME).path, json.dumps(holder).encode())


def can_lock(store):
    try:
        with exclusive(store):
            return True
    except StoreError:
        return False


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


@pytest.mark.parametrize("protocol", ["s3", "memory"])
def test_a_lease_from_another_machine_holds_until_it_runs_out(bucket, protocol):
    store = Location.of(bucket.replace("s3", protocol, 1)) / "tree"
    lease_from_another_machine(store, age=0)
    with pytest.raises(StoreError, match=r"on node7.*ends in \d+ s"), exclusive(store):
        pass
    lease_from_another_machine(store, age=lock.LEASE_SECONDS + 1)
    assert can_lock(store)


@pytest.mark.parametrize("expired_lease", [False, True])
def test_of_two_runs_that_both_find_the_store_free_one_wins(bucket, monkeypatch, expired_lease):
    store = Location.of(bucket) / "tree"
    if expired_lease:
        lease_from_another_machine(store, age=lock.LEASE_SECONDS + 1)
    both_have_read, one_at_a_time, write = threading.Barrier(2), threading.Lock(), lock._Lease._write

    def write_late(self, **condition):
        both_have_read.wait(PATIENCE)
        with one_at_a_time:  # Unlike S3, moto does not check and write in one step.
            write(self, **condition)

    monkeypatch.setattr(lock._Lease, "_write", write_late)
    with ThreadPoolExecutor(2) as pool:
        attempts = [pool.submit(lock._Lease(store).acquire) for _ in range(2)]
    assert {type(attempt.exception()) for attempt in attempts} == {type(None), StoreError}


def test_the_heartbeat_renews_the_lease(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.05)
    store = Location.of(bucket) / "tree"
    with exclusive(store):
        first = lease_of(store)
        wait_until(lambda: lease_of(store)["renewed"] > first["renewed"], "a renewal")
        assert not can_lock(store)
    assert not (store / LOCK_NAME).exists()


def test_a_run_that_loses_its_lease_stops_and_leaves_the_new_one(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.05)
    store = Location.of(bucket) / "tree"

    def work_on_after_a_takeover():
        with exclusive(store):
            wait_until(lambda: lease_from_another_machine(store, age=0), "the interruption")

    with pytest.raises(RunError, match="Lost the lease"):
        work_on_after_a_takeover()
    assert lease_of(store)["token"] == "theirs"
