"""How the commands report the approximate method's error, and `verify`, which measures it."""

import json

import numpy as np
import pytest
import zarr
from click.testing import CliRunner

from benchmarks.measuring import approximating
from disco_dist.api import disco_samples
from disco_dist.cli.main import main


@pytest.fixture(autouse=True)
def leaves_on_small_data():
    with approximating(True):
        yield


@pytest.fixture
def files(noisy_islands, tmp_path):
    np.save(tmp_path / "points.npy", noisy_islands[0])
    np.save(tmp_path / "labels.npy", noisy_islands[1])
    return [str(tmp_path / "points.npy"), str(tmp_path / "labels.npy")]


def test_the_audit_is_in_the_json_and_the_store(files, tmp_path):
    out = tmp_path / "out.zarr"
    run = CliRunner().invoke(main, ["score", *files, "--method", "approximate", "--json", "--out", str(out)])
    printed = json.loads(run.stdout)
    assert printed["method"] == "approximate"
    assert printed["audit"]["recall"] > 0.99
    assert 0 <= printed["error"] <= 0.001
    assert zarr.open_group(out, mode="r").attrs["summary"]["audit"] == printed["audit"]


def test_the_terminal_shows_the_error(files):
    assert "is likely within 0.000" in CliRunner().invoke(main, ["score", *files, "--method", "approximate"]).stdout


def test_verify_reports_both_methods(files, noisy_islands):
    run = CliRunner().invoke(main, ["verify", *files, "--json"])
    printed = json.loads(run.stdout)
    assert run.exit_code == 0
    assert printed["score"] == pytest.approx(noisy_islands[2].mean())
    assert printed["mean_error"] < 0.001


def test_verify_says_when_it_used_a_subset(files):
    run = CliRunner().invoke(main, ["verify", *files, "--sample", "500"])
    assert run.exit_code == 0
    assert "subset of 500 rows. A subset's score is not the data set's score" in run.stdout


@pytest.mark.usefixtures("no_outside_search")
def test_verify_exits_3_past_the_tolerance(files, noisy_islands):
    points, labels, expected = noisy_islands
    errors = disco_samples(points, labels, method="approximate") - expected
    run = CliRunner().invoke(main, ["verify", *files, "--json"])
    printed = json.loads(run.stdout)
    assert (printed["mean_error"], printed["max_error"]) == pytest.approx((errors.mean(), abs(errors).max()))
    assert run.exit_code == 3
    assert "past the tolerance" in run.stderr
