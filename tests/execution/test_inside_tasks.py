"""Calls from inside a Dask task, on a cluster whose only thread that task holds."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from distributed import Client, LocalCluster, get_client, get_task_stream
from sklearn.cluster import DBSCAN
from sklearn.model_selection import GridSearchCV

from disco_dist import api
from disco_dist.api import disco_score
from disco_dist.execution.resources import Resources
from disco_dist.options import with_defaults
from disco_dist.reading import Input
from disco_dist.scorer import DiscoScorer, WholeData
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.processes import PATIENCE

POINTS, LABELS = blobs(300, 2, clusters=3)
EXPECTED = oracle.samples(POINTS, LABELS).mean()
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}


def plan_tree(points, **options):
    return api.plan_tree(Input(points), with_defaults(options))


@pytest.fixture(scope="module")
def active():
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="2GB", **ON_LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        client.submit(lambda: get_client().id).result()  # as any task that uses Dask does, which makes it the default
        yield client


def in_a_thread_of_its_own():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(disco_score, POINTS, LABELS).result()


@pytest.mark.parametrize(
    "task",
    [
        lambda: disco_score(POINTS, LABELS),
        lambda: disco_score(POINTS, LABELS, client=get_client()),
        in_a_thread_of_its_own,
    ],
    ids=["by default", "given its own cluster", "in a thread"],
)
def test_a_task_does_not_wait_for_its_own_cluster(active, task):
    assert active.submit(task).result(PATIENCE) == pytest.approx(EXPECTED)


@pytest.mark.slow
def test_a_search_under_joblibs_dask_backend():
    radii = [0.3, 1.0]
    search = GridSearchCV(DBSCAN(), {"eps": radii}, scoring=DiscoScorer(), cv=WholeData(), n_jobs=-1)
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **ON_LOOPBACK) as cluster,  # with one, joblib sends no task
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        found = search.fit(POINTS).cv_results_["mean_test_score"]
    assert found == pytest.approx([oracle.samples(POINTS, DBSCAN(eps).fit_predict(POINTS)).mean() for eps in radii])


def test_false_means_threads_while_a_client_is_active(active):
    with get_task_stream(active) as stream:
        assert disco_score(POINTS, LABELS, client=False) == pytest.approx(EXPECTED)
    assert not [task for task in stream.data if isinstance(task["key"], tuple)]
    assert plan_tree(POINTS).resources.workers == 1


@pytest.mark.parametrize("client", [True, "127.0.0.1:1"])
def test_what_is_no_client_is_refused(client):
    with pytest.raises(ValueError, match="or False for threads"):
        disco_score(POINTS, LABELS, client=client)


@pytest.mark.slow
def test_a_task_plans_for_its_share_of_the_workers_memory():
    with (
        LocalCluster(n_workers=1, threads_per_worker=3, memory_limit="1925MB", **ON_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        by_default, asked = client.gather([client.submit(plan_tree, POINTS, memory_limit=m) for m in (None, "8GB")])
    assert by_default.resources == Resources(0, 3, 925e6, 1925e6)
    assert asked.resources.memory == 1925e6
