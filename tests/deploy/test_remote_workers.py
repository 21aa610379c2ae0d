"""A `dask scheduler` and `dask worker`s that were started separately, over TLS on loopback."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import disco_dist
from disco_dist.deploy.cluster import connect, expected_resources
from disco_dist.errors import RunError
from tests.support.processes import background, environment, free_port, run

pytestmark = pytest.mark.slow


@pytest.fixture
def tls(certificates):
    return [
        f"--tls-{flag}={certificates / name}.pem"
        for flag, name in {"ca-file": "ca", "cert": "cert", "key": "key"}.items()
    ]


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def cluster_file(checkout, tls, port):
    """The shipped file, with its scheduler running."""
    file = checkout / "cluster_configs" / "scheduler-tls.yaml"
    file.write_text(file.read_text().replace("8786", str(port)))
    command = ["dask", "scheduler", "--host=127.0.0.1", "--protocol=tls", f"--port={port}", *tls]
    with background(*command, "--dashboard-address=127.0.0.1:0", cwd=checkout, stderr=subprocess.DEVNULL):
        yield file


@pytest.fixture
def worker(checkout, tls, port):
    @contextmanager
    def start(*wrapper, **variables):
        command = ["dask", "worker", f"tls://127.0.0.1:{port}", "--no-nanny", "--memory-limit=2GB", *tls]
        options = {"env": environment(**variables), "cwd": checkout, "stderr": subprocess.DEVNULL}
        with background(*wrapper, *command, "--dashboard-address=127.0.0.1:0", **options):
            yield

    return start


def test_a_run_over_tls_leaves_the_cluster_running(scoring, cluster_file, worker, written):
    with worker():
        scoring.invoke("--cluster", cluster_file)
        assert not [name for name in written if name.startswith("neighbours")], "the worker should have done this"
        with connect(cluster=cluster_file) as client:
            assert [address[:6] for address in client.nthreads()] == ["tls://"]
        assert expected_resources(cluster=cluster_file).memory == 2e9
    scoring.assert_uninterrupted_scores()


def test_certificates_of_another_authority_get_a_clear_error(checkout, cluster_file):
    run(cluster_file.with_name("make-certificates.sh"), cluster_file.with_name("others"))
    cluster_file.write_text(cluster_file.read_text().replace("certificates/", "others/"))
    with pytest.raises(RunError, match="same TLS authority"), connect(cluster=cluster_file):
        pass


def test_a_worker_of_another_version_is_found_before_any_work(scoring, cluster_file, worker, tmp_path, written):
    other = tmp_path / "other" / "disco_dist"
    shutil.copytree(Path(disco_dist.__file__).parent, other, ignore=shutil.ignore_patterns("__pycache__"))
    (other / "version.py").write_text('__version__ = "0.0.1"\n')
    with worker(PYTHONPATH=other.parent):
        assert "has disco-dist 0.0.1" in scoring.invoke("--cluster", cluster_file, status=1).stderr
    assert written == []


@pytest.mark.parametrize(
    ("hidden", "message"), [("tree.zarr", "cannot see /"), ("points.zarr", "cannot see the points")]
)
def test_a_worker_without_the_shared_disk_is_found_before_any_work(scoring, cluster_file, worker, hidden, message):
    (folder := Path(scoring.root, hidden)).mkdir(exist_ok=True)
    hide = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs own "$0" && exec "$@"', folder]
    if not shutil.which("unshare") or subprocess.run([*hide, "true"]).returncode:
        pytest.skip("needs the right to mount a file system")
    with worker(*hide):
        log = scoring.invoke("--cluster", cluster_file, status=1).stderr
    assert message in log
    assert "Checking points" not in log
