"""Clusters that have workers only while they have work."""

import pytest
from distributed import Client, LocalCluster

from disco_dist.api import build_tree
from disco_dist.deploy.cluster import connect, expected_resources
from disco_dist.errors import RunError
from disco_dist.execution import resources
from disco_dist.execution.resources import measure
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.plans import plan_for
from tests.support.processes import wait_until, write_yaml

POINTS, LABELS = blobs(300, 2, clusters=3)


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True, "memory_limit": "2GB"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=2)
        yield cluster


@pytest.mark.slow
def test_a_run_gets_a_worker_leaves_room_for_more_and_outlasts_a_scale_down(cluster):
    with Client(cluster, set_as_default=False) as client:
        tree = build_tree(POINTS, client=client)
        resources = measure(client)
        assert (resources.workers, resources.memory) == (1, 2e9)
        assert plan_for((10**6, 2), resources).layout.regions >= 8
        assert tree.score(LABELS).score == pytest.approx(oracle.samples(POINTS, LABELS).mean())
        wait_until(lambda: not client.nthreads(), "the cluster to scale down")
        with tree.runner() as runner:
            assert runner.map("Powers", pow, 2, [3, 4]) == [8, 16]


def test_a_joined_cluster_is_asked_for_a_worker_and_keeps_it_until_the_end(cluster, tmp_path):
    file = write_yaml(tmp_path / "c.yaml", type="scheduler", address=cluster.scheduler_address, wait="1 minute")
    with connect(cluster=file) as client:
        client.submit(abs, -1).result()
        wait_until(lambda: [task.state for task in list(cluster.scheduler.tasks.values())] == ["memory"], "rest")
        assert cluster.sync(cluster.scheduler_comm.adaptive_target) == 1
    wait_until(lambda: not cluster.scheduler.workers, "the cluster to scale down")


def test_a_dry_run_asks_for_no_worker(cluster):
    with pytest.raises(RunError, match="no worker to plan for"):
        expected_resources(scheduler=cluster.scheduler_address)
    assert not cluster.plan


def test_a_cluster_that_gives_no_worker_is_reported_and_left_without_our_task(cluster, monkeypatch):
    monkeypatch.setattr(resources, "WAIT_FOR_WORKER_SECONDS", 0.1)
    cluster.adapt(minimum=0, maximum=0)
    with Client(cluster, set_as_default=False) as client:
        with pytest.raises(RunError, match="no worker"):
            build_tree(POINTS, client=client)
        wait_until(lambda: not cluster.scheduler.tasks, "our request to be withdrawn")
