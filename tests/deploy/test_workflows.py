"""The shipped examples, unchanged, on a little data."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.metrics import adjusted_rand_score

from disco_dist.api import disco_samples
from disco_dist.workloads import blobs
from tests.support.annotated import write_annotated
from tests.support.processes import BIN, PROJECT, environment, run
from tests.support.scoring import invoke

ROWS = 3000

CANCEL_A_WORKER = """
import os, subprocess, sys
import dask
from disco_dist.deploy.cluster import connect
with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.5s"}), connect(cluster=sys.argv[1]) as client:
    def jobs():
        return set(client.run(os.getenv, "SLURM_JOB_ID", on_error="ignore").values())
    subprocess.run(["scancel", "1"], check=True)
    while jobs() != {"2", "3"}:
        client.wait_for_workers(2)
    print(*sorted(jobs()))
subprocess.run(["squeue", "--noheader", "--states=PENDING,RUNNING"], check=True)
"""


@pytest.fixture
def workflows(checkout):
    return checkout / "workflows"


@pytest.fixture
def with_slurm(workflows, tmp_path):
    """Runs a command beside a real Slurm."""
    pytest.importorskip("dask_jobqueue")
    for program in ("slurmctld", "slurmd", "sbatch", "ip", "unshare", "setpriv"):
        if not shutil.which(program) and not shutil.which(program, path="/usr/sbin:/sbin"):
            pytest.skip(f"needs {program}")
    if subprocess.run(["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "true"]).returncode:
        pytest.skip("needs the right to create namespaces")
    script = workflows / "one-node-slurm.sh"
    # An empty NUMBA_CACHE_DIR keeps the workers on the kernels that other tests have compiled.
    variables = environment(HOME=tmp_path, NUMBA_CACHE_DIR=os.environ.get("NUMBA_CACHE_DIR", ""))
    return lambda *command: run(script, *command, env=variables, cwd=tmp_path)


@pytest.fixture(scope="module")
def expected():
    return disco_samples(*blobs(ROWS, 2))


def run_script(script, *arguments):
    runpy.run_path(str(script))["main"](list(map(str, arguments)), standalone_mode=False)


def make_data(workflows, example, *flags):
    run_script(workflows / "make_data.py", example, "--rows", ROWS, *flags)


def on_threads(job):
    """A cluster takes longer to start than a night to run."""
    (copy := job.with_stem("on-threads")).write_text(job.read_text().replace("workers: 2", ""))
    return copy


def stored_scores(workflows, example, labelling):
    return zarr.open_array(workflows / "results" / example / "scores" / f"{labelling}.zarr" / "scores", mode="r")[:]


def test_every_example_has_a_test_here():
    assert {file.stem for file in (PROJECT / "workflows").glob("*.yaml")} == {"laptop", "million", "nightly"}


def test_laptop(workflows, tmp_path, expected):
    run(sys.executable, workflows / "make_data.py", "laptop", "--rows", ROWS)
    results = json.loads(run("disco-dist", "run", workflows / "laptop.yaml", "--json", cwd=tmp_path).stdout)[
        "labellings"
    ]
    assert results["original"]["method"] == "exact"
    assert results["merged"]["score"] < results["original"]["score"]
    np.testing.assert_allclose(stored_scores(workflows, "laptop", "original"), expected, atol=1e-12)


def test_texts(workflows, tmp_path, monkeypatch):
    rng, topics = np.random.default_rng(0), np.arange(300) % 12
    texts = [" ".join(f"word{topic}x{word}" for word in rng.choice(9, 7, replace=False)) for topic in topics]
    pd.DataFrame({"text": [*texts, "=the"]}).to_csv(tmp_path / "texts.csv")
    monkeypatch.chdir(tmp_path)
    run_script(workflows / "texts.py", "texts.csv")
    written = pd.read_csv("topics.csv")
    assert written["text"].tolist() == [*texts, "'=the"]
    assert adjusted_rand_score(topics, written["label"][:300]) > 0.9
    assert np.isnan(written["score"][300])


def test_texts_with_bertopic_give_outliers_to_their_own_topics(workflows, tmp_path, monkeypatch):
    """With a stand-in for BERTopic, which like it sends all outliers to topic 0 if they go by probabilities."""

    class Topics(SimpleNamespace):
        def fit(self, texts):
            self.topics_ = [0, 1, -1]
            return self

        def reduce_outliers(self, texts, topics, strategy):
            return [0, 1, int(strategy != "probabilities")]

        def update_topics(self, texts, topics):
            self.topics_ = topics

        def get_document_info(self, texts):
            return pd.DataFrame({"Topic": self.topics_})

    monkeypatch.setitem(sys.modules, "bertopic", SimpleNamespace(BERTopic=Topics))
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": ["a", "b", "c"]}).to_csv("texts.csv")
    run_script(workflows / "texts.py", "texts.csv", "--bertopic", "model", "--reduce-outliers")
    assert pd.read_parquet("topics.parquet")["Topic"].tolist() == [0, 1, 1]


def test_cells(workflows, tmp_path, monkeypatch, capsys):
    points, labels = blobs(400, 12, clusters=4)
    obs = pd.DataFrame({"coin": pd.Categorical(np.arange(400) % 2), "kind": pd.Categorical(labels)})
    obs.index = [f"AAC-{number}" for number in range(400)]
    write_annotated(tmp_path / "cells.h5ad", obs=obs, obsm={"X_pca": points, "X_umap": points[:, :2]})
    monkeypatch.chdir(tmp_path)
    run_script(workflows / "cells.py", "cells.h5ad", "coin", "kind")
    assert capsys.readouterr().out.splitlines()[2].split()[:2] == ["kind", "1"]
    assert pd.read_csv("cells.csv")["cell"].tolist() == obs.index.tolist()
    np.testing.assert_allclose(pd.read_csv("cells.csv")["score"], disco_samples(points, labels, smooth=True), atol=1e-9)


@pytest.mark.slow
def test_broken_nights_fail_and_the_healthy_ones_after_them_pass(workflows):
    job = on_threads(workflows / "nightly.yaml")
    for night, fault in enumerate([None, "zeroed", "repeated", "missing", None]):
        make_data(workflows, "nightly", "--night", night, *["--fault", fault] * bool(fault))
        printed = invoke("run", job, status=3 if fault else 0)
        assert (" max_" in printed.stderr and night > 0) == bool(fault)
        assert ("production: cluster 3 has shrunk" in printed.stderr) == (fault == "missing")


def test_million_and_nightly_are_valid_where_there_is_no_slurm(workflows):
    for example in ("million", "nightly"):
        make_data(workflows, example)
        assert "is valid" in invoke("run", workflows / f"{example}.yaml", "--check").stderr


@pytest.mark.slow
def test_million_on_slurm(workflows, with_slurm, tmp_path, expected):
    make_data(workflows, "million")
    with_slurm("disco-dist", "run", workflows / "million.yaml")
    np.testing.assert_allclose(stored_scores(workflows, "million", "clusters"), expected, atol=1e-12)
    logs = [file.read_text() for file in (tmp_path / "worker-logs").glob("*.err")]
    assert ["tls://" in log and "tcp://" not in log for log in logs] == [True, True]
    assert not list(tmp_path.glob(".dask-jobqueue*")), "the run's key was left behind"


@pytest.mark.slow
def test_slurm_replaces_a_cancelled_worker_and_ends_with_an_empty_queue(checkout, with_slurm):
    assert with_slurm(sys.executable, "-c", CANCEL_A_WORKER, checkout / "cluster_configs/slurm.yaml").stdout == "2 3\n"


@pytest.mark.slow
def test_the_cron_line_submits_the_nightly_job_and_reports_worse_labels(checkout, workflows, with_slurm):
    (checkout / ".venv").symlink_to(BIN.parent)
    (entry,) = [line for line in (workflows / "nightly.crontab").read_text().splitlines() if not line.startswith("#")]
    command = entry.split(maxsplit=5)[5]
    assert "%" not in command, "cron would turn it into a newline"
    make_data(workflows, "nightly")
    assert "passed" in invoke("run", on_threads(workflows / "nightly.yaml")).stdout
    make_data(workflows, "nightly", "--mislabel", 0.05)
    then = 'while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done; scontrol show job 1'
    assert "ExitCode=3:0" in with_slurm("env", "PATH=/usr/bin:/bin", "/bin/sh", "-c", f"{command} && {then}").stdout
    assert "more than max_drop" in (workflows / "nightly.log").read_text()
