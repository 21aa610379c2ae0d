import logging
import os
import shutil
import uuid
from types import SimpleNamespace

import dask
import fsspec
import pytest

from disco_dist.building import plan
from disco_dist.inputs import limits
from disco_dist.search.products import bounded_edges
from disco_dist.storage.stored_records import StoredRecords
from tests.support.processes import PROJECT, run
from tests.support.scoring import Scoring, Tripwire

SECRET = "dummy-secret-that-must-not-leak"


@pytest.fixture
def caplog(caplog):
    """Dask silences the handlers on its logger, pytest's among them, and a cluster that fails leaves them so."""
    caplog.handler.setLevel(logging.NOTSET)
    return caplog


@pytest.fixture(scope="session")
def s3_endpoint():
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of an empty bucket, with an environment in which no client looks for real credentials."""
    s3fs = pytest.importorskip("s3fs")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-key-id",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    name = f"bucket-{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(name)
    yield f"s3://{name}"
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def checkout(tmp_path):
    """A copy of the shipped examples, where the crontab expects them if tmp_path is the home directory."""
    leftovers = shutil.ignore_patterns("data", "results", "certificates", "worker-logs", "*.log")
    for folder in ("workflows", "cluster_configs"):
        shutil.copytree(PROJECT / folder, tmp_path / "disco-dist" / folder, ignore=leftovers)
    return tmp_path / "disco-dist"


@pytest.fixture
def certificates(checkout):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = checkout / "cluster_configs" / "certificates"
    run(checkout / "cluster_configs" / "make-certificates.sh", folder)
    return folder


@pytest.fixture
def scoring(tmp_path):
    return Scoring.prepared(tmp_path)


@pytest.fixture
def tripwire(tmp_path_factory):
    return Tripwire(tmp_path_factory.mktemp("tripwire"))


@pytest.fixture
def written(monkeypatch):
    """The names of the records that this process writes."""
    names, write = [], StoredRecords.write
    monkeypatch.setattr(
        StoredRecords,
        "write",
        lambda self, name, *rest, **hints: (write(self, name, *rest, **hints), names.append(name)),
    )
    return names


@pytest.fixture(scope="session")
def client():
    """Two worker processes on loopback. Not the default client, so other tests stay on threads."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    # It idles beside most tests, where its profiler and monitors would take a tenth of a core.
    monitors = {"tick.interval": "1s", "system-monitor.interval": "5s", "system-monitor.gil.enabled": False}
    quiet = {f"distributed.admin.{key}": value for key, value in monitors.items()}
    with dask.config.set(quiet, distributed__worker__profile__enabled=False):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Any tree of several blocks is in pieces of a block's size, and any stored labels are read in portions."""
    monkeypatch.setattr(limits, "MOST_ROWS_HELD", 2)
    monkeypatch.setattr(plan, "AMPLE_PIECE", 1)


@pytest.fixture
def costly_products(monkeypatch):
    """No product of every pair seems cheaper than bounds. The kernels keep their constant, since they are cached."""
    constants = vars(bounded_edges.gap_search) | {"PAIRS_PER_DISTANCE": 1e-3}
    monkeypatch.setattr(bounded_edges, "gap_search", SimpleNamespace(**constants))
    monkeypatch.setattr(bounded_edges, "LEAST_WORK", 0)
