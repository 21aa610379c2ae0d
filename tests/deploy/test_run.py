"""`disco-dist run`."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

from disco_dist import tune
from disco_dist.api import disco_score
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
from tests.support.processes import run, write_yaml
from tests.support.scoring import LABELS, POINTS, invoke, uninterrupted_scores

WORSE = np.where(LABELS < 0, LABELS, LABELS // 2)


@pytest.fixture
def job(scoring, tmp_path):
    least = {"points": "points.zarr", "labellings": {"a": "labels.zarr"}, "out": "results"}
    return lambda **keys: write_yaml(tmp_path / "job.yaml", **least | keys)


def history(tmp_path):
    return [json.loads(line) for line in (tmp_path / "results" / "history.jsonl").read_text().splitlines()]


def test_a_job_logs_timestamped_lines_and_prints_its_summary(job, tmp_path):
    result = invoke("run", job(), "--json")
    report = json.loads(result.stdout)
    assert report == json.loads((tmp_path / "results" / "summary.json").read_text())
    assert report["labellings"]["a"]["score"] == pytest.approx(uninterrupted_scores().mean())
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\S+ INFO [^\x1b]+", line) for line in result.stderr.splitlines())


def test_a_missed_threshold_exits_3_with_every_output_written(job, scoring, tmp_path):
    scoring.save("worse", WORSE)
    file = job(labellings={"worse": "worse.zarr", "good": "labels.zarr"}, thresholds={"min_score": 0.6})
    assert re.search(r"worse: score \S+ is below min_score 0.6$", invoke("run", file, status=3).stderr)
    assert {each["labelling"]: each["passed"] for each in history(tmp_path)} == {"worse": False, "good": True}
    assert {store.name for store in (tmp_path / "results" / "scores").iterdir()} == {"worse.zarr", "good.zarr"}


@pytest.mark.parametrize(("baseline", "third_night"), [("previous", 0), ("last_passed", 3)])
def test_a_drop_is_measured_from_the_baseline(job, scoring, baseline, third_night):
    file = job(thresholds={"max_drop": 0.01, "baseline": baseline})
    assert "max_drop is not checked" in invoke("run", file).stderr
    scoring.save("labels", WORSE)
    assert "more than max_drop" in invoke("run", file, status=3).stderr
    invoke("run", file, status=third_night)


FEWER = np.where(np.arange(3000) % 5, LABELS, -1)


@pytest.mark.parametrize(
    ("first", "second", "thresholds", "message"),
    [
        (WORSE, LABELS, {"max_change": 0.01}, r"score \S+ is \S+ above the .* max_change 0.01"),
        (LABELS, WORSE, {"max_change": 0.01}, "below the .* max_change"),
        (LABELS, WORSE, {"min_clusters": 6}, "clusters, 5, is below min_clusters 6"),
        (WORSE, LABELS, {"max_clusters_change": 0.9}, "clusters, 10, is 5 above the 5 of"),
        (LABELS, FEWER, {"max_noise": 0.15}, "above max_noise"),
        (FEWER, LABELS, {"max_noise_change": 0.1}, "noise, .* below"),
        (LABELS, LABELS[:2000], {"max_rows_change": 0.3}, "rows, 2,000, is 1,000 below"),
        (LABELS[:2000], LABELS, {"max_rows": 2500}, "above max_rows 2500"),
    ],
)
def test_a_broken_run_fails_and_the_next_healthy_one_passes(job, scoring, first, second, thresholds, message):
    for labels, status in ((first, 0), (second, 3), (first, 0)):
        scoring.save("points", POINTS[: len(labels)])
        scoring.save("labels", labels)
        assert bool(re.search(message, invoke("run", job(thresholds=thresholds), status=status).stderr)) == bool(status)


def test_labellings_come_from_tune_and_from_a_stored_winner(job, scoring, tmp_path):
    grids = {"algorithms": "hdbscan", "min_cluster_size": [20, 50]}
    report = json.loads(
        invoke(
            "run", job(labellings={"found": {"tune": grids | {"model": "model.zarr"}}}, out="first"), "--json"
        ).stdout
    )
    expected = tune(POINTS, **grids)
    assert report["labellings"]["found"]["tuning"] == expected.summary
    scoring.save("points", new := POINTS[:1000] + 1e-3)
    invoke("run", job(labellings={"kept": {"predict": "model.zarr"}}))
    assert history(tmp_path)[0]["score"] == pytest.approx(disco_score(new, expected.predict(new)))


def test_new_points_get_a_new_tree(job, scoring, tmp_path):
    invoke("run", job())
    scoring.save("points", POINTS[:2000])
    scoring.save("labels", LABELS[:2000])
    invoke("run", job())
    assert history(tmp_path)[-1]["score"] == pytest.approx(disco_score(POINTS[:2000], LABELS[:2000]))


def test_labels_of_the_wrong_length_cost_neither_the_tree_nor_the_history(job, scoring, tmp_path):
    invoke("run", job())
    scoring.save("points", POINTS[:2000])
    assert "3,000 rows" in invoke("run", job(), status=2).stderr
    assert len(history(tmp_path)) == 1
    scoring.save("points", POINTS)
    assert "Reusing" in invoke("run", job()).stderr


def test_label_columns_of_the_points_table_are_no_coordinates(job, tmp_path):
    table = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "good": LABELS, "worse": WORSE + 1})
    table.to_parquet(tmp_path / "table.parquet")
    labellings = {"good": {"column": "good"}, "worse": {"column": "worse", "noise_label": 0}}
    invoke("run", job(points="table.parquet", labellings=labellings))
    expected = [uninterrupted_scores().mean(), disco_score(POINTS, WORSE)]
    assert [each["score"] for each in history(tmp_path)] == pytest.approx(expected)


@pytest.mark.parametrize("flags", [[], ["--check"]], ids=["run", "check"])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"treshholds": {}}, "'treshholds'"),
        ({"points": "absent.zarr"}, "absent.zarr"),
        ({"labellings": {"a": "labels.zarr", "b": "absent.zarr"}}, "labellings.b"),
        ({"labellings": {"a": {"tune": {"algorithms": "optics"}}}}, "algorithms is 'optics'"),
        ({"labellings": {"a": {"tune": {}, "path": "labels.zarr"}}}, "or else 'tune' or 'predict'"),
        ({"labellings": {"a": {"predict": "absent.zarr"}}}, "no result at"),
        ({"labellings": {"a": {"predict": "results/scores/a.zarr"}}}, "replaces the store"),
        ({"thresholds": {"min_rows": 9, "max_rows": 8}}, "min_rows is above"),
        ({"tree": "results"}, "same place"),
        ({"min_points": 10**6}, "min_points"),
    ],
)
def test_bad_input_exits_2_before_anything_is_written(job, tmp_path, keys, message, flags):
    assert message in invoke("run", job(**keys), *flags, status=2).stderr
    assert not (tmp_path / "results").exists()


def test_check_runs_nothing(job, tmp_path):
    assert "is valid" in invoke("run", job(), "--check").stderr
    assert not (tmp_path / "results").exists()


def test_a_job_that_overlaps_the_last_one_is_refused(job, tmp_path):
    with exclusive(Location.of(tmp_path / "results")):
        assert "in use by another run" in invoke("run", job(), status=2).stderr


def test_the_command_loads_no_numeric_library_until_it_runs():
    assert (
        run(sys.executable, "-c", "import sys, disco_dist.cli.commands; print('numpy' in sys.modules)").stdout
        == "False\n"
    )


def test_check_finds_that_the_cluster_needs_an_extra(job, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    write_yaml(tmp_path / "slurm.yaml", type="slurm", workers=1)
    assert "[jobqueue] extra" in invoke("run", job(cluster="slurm.yaml"), "--check", status=2).stderr
