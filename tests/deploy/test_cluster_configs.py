"""The PBS and Kubernetes files, as far as they can be checked without such a cluster."""

import inspect
import os
from importlib.resources import files

import dask.config
import pytest
import yaml

from disco_dist.deploy.cluster import connect, expected_resources
from disco_dist.deploy.cluster_config import ClusterConfig
from disco_dist.deploy.cluster_types import create_cluster, jobqueue_options, scheduler_security
from disco_dist.deploy.yaml_settings import read_settings
from disco_dist.errors import InputError, RunError
from disco_dist.execution.resources import measure
from tests.support.processes import PROJECT, background, environment, free_port, run, write_yaml

CONFIGS = PROJECT / "cluster_configs"
MANIFEST = yaml.safe_load((CONFIGS / "kubernetes" / "daskcluster.yaml").read_text())


@pytest.fixture
def pbs(tmp_path, monkeypatch):
    """The shipped PBS file on loopback, and a function that installs a stand-in for a PBS command."""
    pytest.importorskip("dask_jobqueue")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    config = yaml.safe_load((CONFIGS / "pbs.yaml").read_text())
    config["options"]["scheduler_options"] = {"host": "127.0.0.1"}

    def install(command, script):
        (tmp_path / command).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / command).chmod(0o755)

    return write_yaml(tmp_path / "pbs.yaml", **config), install


def test_pbs_job_scripts_start_workers_over_tls(pbs, tmp_path):
    file, install = pbs
    install("qsub", 'cp "$1" job.$$; bash job.$$ > /dev/null 2>&1 & echo $! | tee -a submitted')
    install("qdel", 'echo "$1" >> deleted')  # The workers end with their scheduler.
    expected = expected_resources(cluster=file)
    assert not list(tmp_path.glob("[sw]*"))  # nothing submitted, and no folder of logs
    with connect(cluster=file) as client:
        assert measure(client) == expected
        assert [address.split(":")[0] for address in client.nthreads()] == ["tls", "tls"]
        assert client.submit(sum, [1, 2]).result() == 3
    assert "#PBS -l select=1:ncpus=4:mem=7630MB\n#PBS -l walltime=04:00:00" in next(tmp_path.glob("job.*")).read_text()
    assert set((tmp_path / "deleted").read_text().split()) == set((tmp_path / "submitted").read_text().split())


def test_each_job_of_the_gpu_file_asks_for_a_gpu_and_runs_one_worker(tmp_path, monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue.slurm")
    monkeypatch.chdir(tmp_path)
    options = yaml.safe_load((CONFIGS / "slurm-gpu.yaml").read_text())["options"]
    del options["shared_temp_directory"]  # which is the cluster's, and no job's
    assert "#SBATCH --gres=gpu:1" in jobqueue.SLURMJob(**options).job_script()
    expected = expected_resources(cluster=CONFIGS / "slurm-gpu.yaml")
    assert (expected.workers, expected.threads) == (2, 8)


@pytest.mark.parametrize("queue", ["slurm", "slurm-gpu", "pbs"])
def test_the_warmup_script_fills_the_cache_that_workers_read(queue, tmp_path):
    (stand_in := tmp_path / "disco-dist").write_text('#!/bin/sh\necho "$1 $NUMBA_CACHE_DIR"\n')
    stand_in.chmod(0o755)
    variables = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": str(tmp_path)}
    prologue = yaml.safe_load((CONFIGS / f"{queue}.yaml").read_text())["options"]["job_script_prologue"]
    in_job = run("sh", "-c", "\n".join([*prologue, "disco-dist warmup"]), env=variables).stdout
    assert in_job.startswith(f"warmup {tmp_path}/.cache/")
    assert run(CONFIGS / "warmup.sh", env=variables).stdout == in_job


@pytest.mark.parametrize("section", ["pbs", "mine"])
def test_a_sites_settings_reach_the_workers_and_the_scheduler(pbs, section):
    port = free_port()
    site = dask.config.get("jobqueue.pbs") | {
        "cores": 3,
        "memory": "3GiB",
        "worker-extra-args": ["--lifetime", "55m"],
        "scheduler-options": {"host": "127.0.0.1", "port": port},
    }
    options = {"shared_temp_directory": "~", "config_name": section}
    file = write_yaml(pbs[0], type="pbs", options=options)
    with dask.config.set({f"jobqueue.{section}": site}):
        expected = expected_resources(cluster=file)
        # Before anything listens, since the scheduler would do so on every interface if it missed the site's host.
        assert jobqueue_options(read_settings(file, ClusterConfig))["scheduler_options"]["host"] == "127.0.0.1"
        with create_cluster(read_settings(file, ClusterConfig)) as cluster:
            assert cluster.scheduler_address == f"tls://127.0.0.1:{port}"
            assert "--dashboard-address 127.0.0.1:0 --lifetime 55m" in cluster.job_script()
    assert (expected.threads, expected.memory) == (3, 3 * 2**30)


def test_a_key_may_be_in_the_certificates_file(pbs, certificates):
    config = yaml.safe_load(pbs[0].read_text())
    config["tls"] = {"ca_file": certificates / "ca.pem", "cert": certificates / "cert.pem"}
    config = read_settings(write_yaml(pbs[0], **config), ClusterConfig)
    with pytest.raises(InputError, match="holds no private key"):
        create_cluster(config)
    with (certificates / "cert.pem").open("a") as both:
        both.write((certificates / "key.pem").read_text())
    with create_cluster(config) as cluster:
        assert f"--tls-key {certificates}/cert.pem" in cluster.job_script()


def test_a_refused_job_is_reported_in_the_queues_words(pbs):
    file, install = pbs
    install("qsub", "echo 'qsub: Unknown queue' >&2; exit 1")
    with pytest.raises(RunError, match=r"(?s)did not start.*Unknown queue"), connect(cluster=file):
        pass


def test_a_remote_scheduler_must_be_encrypted_unless_the_file_says_otherwise():
    address = "tcp://scheduler.invalid:8786"  # Only parsed.
    with pytest.raises(InputError, match="not encrypted"):
        scheduler_security(ClusterConfig(type="scheduler", address=address))
    assert not scheduler_security(ClusterConfig(type="scheduler", address=address, tls=False)).require_encryption


def closed(schema):
    """Kubernetes drops the keys that a schema does not name; make them errors instead."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False, **schema}
        if schema.get("type") == "object" and "properties" in schema
        else schema
    )


def test_the_manifest_fits_the_operators_schema():
    pytest.importorskip("dask_kubernetes")
    jsonschema = pytest.importorskip("jsonschema")
    file = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"
    definition = yaml.load(file.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]
    (version,) = definition["versions"]
    assert MANIFEST["apiVersion"] == f"{definition['group']}/{version['name']}"
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    assert [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(MANIFEST["spec"])] == []


@pytest.mark.slow
def test_the_manifests_commands_form_a_cluster_that_the_kubernetes_file_joins(checkout, certificates):
    port = free_port()
    on_loopback = {
        "/etc/dask-tls": certificates,
        "0.0.0.0": "127.0.0.1",
        "8786": port,
        "8787": 0,
        "$(DASK_SCHEDULER_ADDRESS)": f"tls://127.0.0.1:{port}",
        "$(DASK_WORKER_NAME)": "pod",
    }

    def command(role):
        (container,) = MANIFEST["spec"][role]["spec"]["containers"]
        for argument in container["args"]:
            yield next(
                (argument.replace(old, str(new)) for old, new in on_loopback.items() if old in argument), argument
            )

    file = checkout / "cluster_configs" / "kubernetes.yaml"
    config = read_settings(file, ClusterConfig)
    assert config.workers == MANIFEST["spec"]["worker"]["replicas"]
    file.write_text(file.read_text().replace("8786", str(port)).replace("workers: 2", "workers: 1"))
    with (
        background(*command("scheduler"), env=environment(), cwd=checkout),
        background(*command("worker"), env=environment(), cwd=checkout),
        connect(cluster=file) as client,
    ):
        assert list(client.nthreads().values()) == [4]
        assert client.submit(sum, [1, 2]).result() == 3


def test_a_dry_run_takes_the_size_of_pods_from_their_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("dask_kubernetes.operator"), "KubeCluster", None)
    pods = {"type": "kubernetes", "tls": False, "workers": 3}
    options = {"resources": {"limits": {"cpu": "1500m", "memory": "8Gi"}}}
    expected = expected_resources(cluster=write_yaml(tmp_path / "c.yaml", **pods, options=options))
    assert (expected.workers, expected.threads, expected.memory) == (3, 2, 8 * 2**30)
    with pytest.raises(InputError, match="give cpu and memory"):
        expected_resources(cluster=write_yaml(tmp_path / "c.yaml", **pods))


def test_kubecluster_gets_arguments_that_it_takes(monkeypatch):
    operator = pytest.importorskip("dask_kubernetes.operator")
    monkeypatch.setattr(operator, "KubeCluster", inspect.signature(operator.KubeCluster).bind)
    call = create_cluster(ClusterConfig(type="kubernetes", workers=3, tls=False, options={"image": "mine"}))
    assert call.arguments == {"n_workers": 3, "quiet": True, "image": "mine"}
