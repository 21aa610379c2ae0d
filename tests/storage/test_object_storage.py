"""Input, tree and output on moto's S3 server."""

import json
import signal

import fsspec
import pytest

from disco_dist.storage.location import Location
from tests.conftest import SECRET
from tests.support.processes import finish, write_yaml
from tests.support.scoring import Scoring, invoke


def assert_no_secret(bucket, *logs):
    fs = fsspec.filesystem("s3", use_listings_cache=False)
    stored = fs.cat(fs.find(bucket))
    assert [path for path, content in stored.items() if SECRET.encode() in content] == []
    assert SECRET not in "".join(logs)


@pytest.mark.slow
def test_a_cluster_run_on_s3_is_killed_and_resumed(bucket, tripwire):
    scoring = Scoring.prepared(bucket)
    flags = ["--workers", 1, "--block-size", 2000]
    with tripwire.start(*scoring.arguments, *flags, fault="SIGKILL", pattern="work/forests/", count=2) as process:
        killed = finish(process)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert_no_secret(bucket, killed.stderr)
    resumed = scoring.invoke("--block-size", 2000)
    assert_no_secret(bucket, resumed.output)
    assert "Continuing" in resumed.stderr
    assert "Partitioning" not in resumed.stderr
    assert "block forests: 1 task " in resumed.stderr
    scoring.assert_uninterrupted_scores()


def test_a_job_keeps_its_history_on_s3(bucket, scoring, tmp_path):
    history = f"{bucket}/history.jsonl"
    job = write_yaml(
        tmp_path / "job.yaml", points="points.zarr", labellings={"a": "labels.zarr"}, out="job", history=history
    )
    first, second = (json.loads(invoke("run", job, "--json").stdout)["labellings"]["a"] for _ in range(2))
    assert (first["baseline_score"], second["baseline_score"]) == (None, first["score"])
    assert len(Location.of(history).fs.cat_file(history).splitlines()) == 2


@pytest.mark.parametrize("argument", ["points.zarr", "labels.zarr", "tree.zarr", "out.zarr"])
@pytest.mark.parametrize("url", ["s3://dummy-key-id:{secret}@{name}/x.zarr", "s3://no-{name}/x.zarr?token={secret}"])
def test_a_url_that_fails_is_reported_without_its_credentials(bucket, scoring, argument, url):
    url = url.format(secret=SECRET, name=bucket.removeprefix("s3://"))
    result = invoke(*(url if part.endswith(argument) else part for part in scoring.arguments), status=(1, 2))
    assert SECRET not in result.output


def test_missing_credentials_are_one_clear_line(bucket, scoring, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    (line,) = scoring.invoke("--tree", f"{bucket}/tree.zarr", status=1).stderr.splitlines()
    assert "credentials" in line


def test_an_unknown_protocol_is_bad_input(scoring):
    assert "s4" in scoring.invoke("--tree", "s4://bucket/tree.zarr", status=2).stderr
