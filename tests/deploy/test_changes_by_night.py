"""What a job says about each cluster from night to night."""

import json

import pandas as pd
import pytest

from disco_dist import tune
from tests.support.groups import night
from tests.support.processes import write_yaml
from tests.support.scoring import invoke

USUAL = {0: 600, 1: 400, 2: 300, 3: 200}
GRID = {"algorithms": "hdbscan", "min_cluster_size": 40, "selection": "eom"}
SOURCES = {
    "given": {"column": "label"},
    "predicted": {"predict": "fixed.zarr"},
    "tuned": {"tune": GRID | {"model": "own.zarr", "previous": "own.zarr"}},
}


@pytest.fixture
def run_night(tmp_path):
    tune(pd.DataFrame(night(USUAL)[0], columns=["x", "y"]), model=tmp_path / "fixed.zarr", **GRID)

    def run(labelling, sizes, seed, status=0, flag="--json", names=("x", "y")):
        points, labels = night(sizes, seed)
        pd.DataFrame(points, columns=names).assign(label=labels).to_parquet(tmp_path / "points.parquet")
        keys = {"points": "points.parquet", "labellings": {"a": labelling}, "out": "results"}
        job = write_yaml(tmp_path / "job.yaml", **keys, thresholds={"max_share_change": 0.5})
        return invoke("run", job, *[flag] * bool(flag), status=status)

    return run


def changed(outcome):
    rows = json.loads(outcome.stdout)["labellings"]["a"]["changes"]["clusters"]
    return [(row["change"], row["earlier_size"]) for row in rows if row["change"] != "kept"]


@pytest.mark.parametrize("source", SOURCES)
def test_broken_nights_name_their_cluster_and_healthy_ones_pass(run_night, source, tmp_path):
    labelling = SOURCES[source]
    assert json.loads(run_night(labelling, USUAL, 0).stdout)["labellings"]["a"]["changes"] is None
    shrunk = run_night(labelling, USUAL | {2: 50}, 1, status=3)
    assert "of its share: 300 rows, now " in shrunk.stderr
    vanished = run_night(labelling, USUAL | {3: 0}, 2, status=3, flag=None)
    assert "of 200 rows has vanished, past max_share_change 0.5" in vanished.stderr
    assert "of 200 rows has vanished." in vanished.stdout
    invoke("report", tmp_path / "results/scores/a.zarr", "--html", tmp_path / "report.html")
    assert "of 200 rows has vanished." in (tmp_path / "report.html").read_text()
    assert changed(run_night(labelling, USUAL, 3)) == []
    # Only the latest run that passed and the latest that failed can still be a baseline.
    lines = (tmp_path / "results/history.jsonl").read_text().splitlines()
    assert ["clusters" in json.loads(line) for line in lines] == [False, False, True, True]


def test_a_new_group_among_the_noise_is_reported_and_passes(run_night):
    run_night(SOURCES["predicted"], USUAL, 0)
    assert changed(run_night(SOURCES["predicted"], USUAL | {7: 60}, 1)) == [("new", 0)]


def test_a_history_without_clusters_still_serves(run_night, tmp_path):
    run_night(SOURCES["given"], USUAL, 0)
    (line,) = (history := tmp_path / "results/history.jsonl").read_text().splitlines()
    history.write_text(json.dumps({key: value for key, value in json.loads(line).items() if key != "clusters"}))
    assert "max_share_change is not checked" in run_night(SOURCES["given"], USUAL, 1).stderr
    run_night(SOURCES["given"], USUAL | {3: 0}, 2, status=3)


def test_clusters_that_are_numbered_anew_take_no_threshold_on_shares(run_night):
    assert "keep their numbers" in run_night({"tune": GRID}, USUAL, 0, status=2, flag="--check").stderr


@pytest.mark.parametrize("labelling", [SOURCES["predicted"], {"tune": {"previous": "fixed.zarr"}}])
def test_the_check_finds_that_a_models_column_is_missing(run_night, labelling):
    run_night(labelling, USUAL, 0, flag="--check")
    message = run_night(labelling, USUAL, 0, status=2, flag="--check", names=("x", "z")).stderr
    assert "labellings.a" in message
    assert "'y'" in message
