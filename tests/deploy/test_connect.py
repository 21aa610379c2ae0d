import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from dask.system import CPU_COUNT

from disco_dist.deploy.cluster import connect, expected_resources
from disco_dist.errors import InputError, RunError
from disco_dist.execution.resources import measure
from tests.support.processes import (
    PATIENCE,
    PROJECT,
    background,
    environment,
    finish,
    free_port,
    listening_hosts,
    run,
    survivors,
    write_yaml,
)

BUSY_CLUSTER = """
import signal, time
from disco_dist.deploy.cluster import connect
try:
    with connect(workers=1) as client:
        print("up", flush=True)
        client.submit(time.sleep, 0.2).result()
        signal.pause()
except KeyboardInterrupt:
    print("interrupted")
"""
TWO_RUNS = """
import dask.config
from disco_dist.deploy.cluster import configured
from disco_dist.deploy.cluster_config import ClusterConfig
for _ in range(2):
    with configured(ClusterConfig(type="local")):
        keys = "admin.tick.interval", "worker.profile.enabled", "worker.memory.pause"
        print(*(dask.config.get(f"distributed.{key}") for key in keys))
"""


def test_without_a_choice_the_run_uses_threads():
    with connect(memory_limit="1GB") as client:
        assert client is None
    assert expected_resources(memory_limit="1GB") == measure(None, "1GB")


def test_our_settings_for_dask_yield_to_the_users_and_take_none_away():
    result = run(sys.executable, "-c", TWO_RUNS, env=environment(DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL="70ms"))
    assert result.stdout == "70ms False 0.8\n" * 2


def test_the_local_config_starts_processes_on_loopback_and_ends_them():
    with connect(cluster=(file := PROJECT / "cluster_configs" / "local.yaml")) as client:
        assert measure(client) == expected_resources(cluster=file)
        assert client.security.require_encryption
        assert all(address.startswith("tls://") for address in [client.scheduler.address, *client.nthreads()])
        workers = client.scheduler_info()["workers"].values()
        assert [(each["memory_limit"], each["nthreads"]) for each in workers] == [(2e9, max(1, CPU_COUNT // 2))] * 2
        processes = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        assert listening_hosts([psutil.Process(), *processes]) == {"127.0.0.1"}
    assert not any(process.is_running() for process in processes)


@pytest.mark.slow
def test_ctrl_c_closes_a_local_cluster_quietly():
    with background(sys.executable, "-c", BUSY_CLUSTER) as process:
        assert process.stdout.readline() == "up\n"
        os.killpg(process.pid, signal.SIGINT)
        result = finish(process)
    assert (result.stdout, result.stderr) == ("interrupted\n", "")


@pytest.mark.slow
def test_workers_end_with_a_killed_coordinator():
    with background(sys.executable, "-c", BUSY_CLUSTER) as process:
        assert process.stdout.readline() == "up\n"
        assert len(survivors(process)) > 1
        process.kill()
        finish(process)
        assert not survivors(process)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2, "scheduler": "127.0.0.1:1"}, "workers and scheduler"),
        ({"scheduler": "127.0.0.1:1", "cluster": "c.yaml"}, "scheduler and cluster"),
        ({"scheduler": "127.0.0.1:1", "memory_limit": "1GB"}, "limits of their own"),
        ({"workers": 0}, "at least 1"),
        ({"workers": 1, "memory_limit": "plenty"}, "not a size"),
        ({"workers": 1, "memory_limit": "2"}, "give a unit"),
        ({"workers": 1, "memory_limit": "20MB"}, "just to start"),
        ({"scheduler": "tls://127.0.0.1:1"}, "needs certificates"),
        ({"scheduler": "web://127.0.0.1:1"}, "not a scheduler's address"),
        ({"scheduler": "127.0.0.1"}, "127.0.0.1"),
        ({"cluster": "no-such-file.yaml"}, "Cannot read"),
    ],
)
def test_unusable_options_are_refused(options, message):
    with pytest.raises(InputError, match=message), connect(**options):
        pass


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"type": "local", "wrokers": 2}, "'wrokers' .did you mean 'workers'"),
        ({"type": "local", "options": {"host": "127.0.0.2"}}, "options.host cannot be set"),
        ({"type": "local", "options": {"memory_limt": "1GB"}}, "memory_limt"),
        ({"type": "local", "wait": "soon"}, "wait: give a duration"),
        ({"type": "slurm", "options": {"security": None}}, "follows from the key 'tls'"),
        ({"type": "slurm", "tls": {"ca_file": "a", "cert": "b", "keys": "c"}}, "tls: unknown key 'keys'"),
        ({"type": "scheduler"}, "'address'"),
        ({"type": "scheduler", "address": "tls://127.0.0.1:1", "tls": {"ca_file": "a", "cert": "b"}}, "no file"),
        ({"type": "kubernetes"}, "cannot use TLS"),
    ],
)
def test_unusable_cluster_files_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message), connect(cluster=write_yaml(tmp_path / "c.yaml", **content)):
        pass


def test_an_unreachable_scheduler_is_named(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    file = write_yaml(tmp_path / "c.yaml", type="scheduler", address=address, options={"timeout": "0.2s"})
    with pytest.raises(RunError, match=f"Cannot reach a Dask scheduler at {address}"), connect(cluster=file):
        pass


def test_a_scheduler_without_workers_is_reported_and_left_running(tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as theirs:
        file = write_yaml(tmp_path / "c.yaml", type="scheduler", address=theirs.scheduler_address, wait="0.1s")
        with pytest.raises(RunError, match="No worker joined"), connect(cluster=file):
            pass
        assert theirs.scheduler.status.name == "running"


@pytest.mark.slow
def test_a_scheduler_that_dies_mid_run_is_named(tmp_path):
    port = free_port()
    quiet = {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    on_loopback = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    file = write_yaml(tmp_path / "c.yaml", type="scheduler", address=f"127.0.0.1:{port}")

    def run_until_the_scheduler_dies():
        with connect(cluster=file) as client:
            future = client.submit(time.sleep, PATIENCE)
            scheduler.kill()
            future.result()

    with (
        background("dask", "scheduler", f"--port={port}", *on_loopback, **quiet) as scheduler,
        background("dask", "worker", f"127.0.0.1:{port}", "--no-nanny", *on_loopback, **quiet),
        pytest.raises(RunError, match="Lost the connection to the scheduler"),
    ):
        run_until_the_scheduler_dies()
