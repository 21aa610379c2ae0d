from datetime import UTC, datetime

import pytest

from disco_dist.deploy.history import Record, append_history, judge, missed_thresholds, read_history
from disco_dist.deploy.job_file import JobFile, Thresholds
from disco_dist.deploy.yaml_settings import read_settings
from disco_dist.errors import InputError
from disco_dist.storage.location import Location
from tests.support.processes import write_yaml

LEAST = {"points": "points.zarr", "labellings": {"a": "a.zarr"}, "out": "results"}


def read_job(path):
    return read_settings(path, JobFile)


def record(score, **fields):
    usual = {"time": datetime(2026, 1, 1, tzinfo=UTC), "labelling": "a", "passed": True, "metric": "euclidean"}
    usual |= {"min_points": 5, "method": "exact", "n_points": 9, "n_clusters": 2, "n_noise": 1}
    return Record(score=score, **usual | fields)


def test_paths_are_relative_to_the_file_and_urls_are_kept(tmp_path):
    job = read_job(write_yaml(tmp_path / "job.yaml", **LEAST, tree="s3://bucket/tree", history="../history.jsonl"))
    assert (job.points, job.labelling("a").path) == (str(tmp_path / "points.zarr"), str(tmp_path / "a.zarr"))
    assert (job.tree, job.history) == ("s3://bucket/tree", str(tmp_path.parent / "history.jsonl"))


def test_a_labelling_overrides_only_what_it_names(tmp_path):
    own = {"column": "k", "noise_label": 0, "thresholds": {"min_score": None}}
    content = LEAST | {"labellings": {"a": "a.zarr", "b": own}, "thresholds": {"min_score": 0.5, "max_drop": 0.1}}
    job = read_job(write_yaml(tmp_path / "job.yaml", **content, noise_label="none"))
    a, b = job.labelling("a"), job.labelling("b")
    assert (a.noise_label, a.thresholds) == ("none", Thresholds(min_score=0.5, max_drop=0.1))
    assert (b.noise_label, b.thresholds, b.path) == (0, Thresholds(max_drop=0.1), job.points)
    assert job.label_columns == ["k"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"min_pionts": 5}, "unknown key 'min_pionts' .did you mean 'min_points'"),
        ({"thresholds": {"min_scor": 0.5}}, "thresholds: unknown key 'min_scor'"),
        ({"labellings": {"a": {"pth": "a.zarr"}}}, "labellings.a: unknown key 'pth'"),
        ({"labellings": {"a": {}}}, "labellings.a: give a 'path'"),
        ({"labellings": {"../a": "a.zarr"}}, "letters, digits"),
        ({"labellings": {}}, "labellings: .* at least 1"),
        ({"thresholds": {"min_score": 50}}, "thresholds.min_score: .* less than or equal to 1"),
        ({"thresholds": {"max_drop": -0.1}}, "thresholds.max_drop"),
        ({"min_points": True}, "min_points"),
        ({"metric": "euclidian"}, "metric is 'euclidian'.* euclidean"),
        ({"out": ""}, "out: the path is empty"),
        ({"memory_limit": "2 gigs"}, "not a size"),
        ({"workers": 2, "cluster": "c.yaml"}, "give only one"),
        ({"cluster": "c.yaml"}, "Cannot read .*c.yaml"),
    ],
)
def test_a_mistake_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_job(write_yaml(tmp_path / "job.yaml", **LEAST | change))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("points: a\n", "labellings: Field required; out: Field required"),
        ("out: a\nout: b\n", "line 2: key 'out' appears twice"),
        ("points: [s3://me:secret@bucket/a\n", "line 2"),
        ("points: [s3://me:secret@bucket/a]\n", "points: .* valid string"),
    ],
)
def test_a_broken_file_is_reported_without_quoting_it(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        read_job(tmp_path / "job.yaml")
    assert "secret@" not in str(raised.value)


@pytest.mark.parametrize(
    ("score", "previous", "missed"),
    [(0.5, None, []), (0.49, None, ["min_score"]), (0.7, 0.8, []), (0.69, 0.8, ["max_drop"]), (0.9, 0.1, [])],
)
def test_a_threshold_is_missed_only_beyond_its_value(score, previous, missed):
    found = missed_thresholds(record(score), Thresholds(min_score=0.5, max_drop=0.1), previous and record(previous))
    assert [sentence.split()[-2] for sentence in found] == missed


@pytest.mark.parametrize(("baseline", "expected"), [("previous", 0.3), ("last_passed", 0.2)])
def test_the_baseline_is_the_latest_comparable_run(baseline, expected):
    history = [record(0.1), record(0.2), record(0.3, passed=False)]
    history += [record(0.4, labelling="b"), record(0.5, metric="cosine"), record(0.6, min_points=9)]
    assert judge(record(0.7), Thresholds(baseline=baseline), history)["baseline_score"] == expected


def test_the_history_grows_and_a_damaged_line_is_named(tmp_path):
    history = Location.of(tmp_path / "new" / "history.jsonl")
    append_history(history, [record(0.1, note="kept")])
    append_history(history, [record(0.2)])
    assert read_history(history) == [record(0.1, note="kept"), record(0.2)]
    with open(history.path, "a") as file:
        file.write('{"time": "2026')
    with pytest.raises(InputError, match="Line 3"):
        read_history(history)
