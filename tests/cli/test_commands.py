import contextlib
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
import zarr
from click.testing import CliRunner

from disco_dist.cli.main import main
from disco_dist.workloads import blobs
from tests import oracle

POINTS, LABELS = blobs(600, 2, clusters=4)
COMMAND = [sys.executable, "-m", "disco_dist"]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.create_array(tmp_path / "points.zarr", data=POINTS, chunks=(100, 2))
    np.save("labels.npy", LABELS)


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.slow
def test_score_on_a_local_cluster_stores_scores_in_input_order():
    flags = ["--workers", "2", "--block-size", "200", "--out", "out.zarr", "--json"]
    run = subprocess.run([*COMMAND, "score", "points.zarr", "labels.npy", *flags], capture_output=True, check=True)
    printed, expected = json.loads(run.stdout), oracle.samples(POINTS, LABELS)
    assert printed["score"] == pytest.approx(expected.mean())
    counts = [printed[name] for name in ("method", "n_points", "n_clusters", "n_noise")]
    assert counts == ["exact", 600, 4, (LABELS == -1).sum()]
    stored = zarr.open_group("out.zarr", mode="r")
    np.testing.assert_allclose(stored["scores"][:], expected, atol=1e-9)
    assert (stored.attrs["summary"], stored.attrs["format_version"]) == (printed, 1)
    assert stored.attrs["settings"]["min_points"] == 5


@pytest.mark.parametrize(
    ("points", "labels", "flags", "message"),
    [
        (POINTS, LABELS[:-1], [], "labels has 599 rows but points has 600"),
        (np.where(np.arange(600)[:, None] % 250 == 7, np.nan, POINTS), LABELS, [], "in 3 rows, first in row 7"),
        (np.where(POINTS[9, 1] == POINTS, np.inf, POINTS), LABELS, [], "in 1 row, first in row 9"),
        (POINTS[:0], LABELS[:0], [], "no rows"),
        (POINTS[:4], LABELS[:4], [], "4 rows, fewer than min_points=5"),
        (None, LABELS, [], "bad.npy"),
        (POINTS, LABELS, ["--min-points", "0"], "min_points is 0"),
        (POINTS, LABELS, ["--block-size", "0"], "block_size is 0"),
        (POINTS, LABELS, ["--memory-limit", "lots"], "memory_limit is 'lots'"),
        (POINTS, LABELS, ["--memory-limit", "100MB"], "budget is 100 MB"),
    ],
)
def test_bad_input_exits_2_before_the_costly_work(points, labels, flags, message):
    if points is not None:
        np.save("bad.npy", points)
    np.save("labels.npy", labels)
    run = invoke("score", "bad.npy", "labels.npy", *flags)
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr.splitlines()[-1]
    assert "Partitioning" not in run.stderr


@pytest.mark.parametrize("flag", ["--out", "--tree"])
@pytest.mark.parametrize("path", ["points.zarr", "labels.npy", "thesis"])
def test_nothing_else_is_ever_overwritten(flag, path, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.txt").write_text("three years")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    assert invoke("score", "points.zarr", "labels.npy", flag, path).exit_code == 2
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before


def test_dry_run_prints_the_plan_and_writes_nothing(tmp_path):
    run = invoke("score", "points.zarr", "labels.npy", "--dry-run", "--json", "--block-size", "200", "--tree", "t")
    plan = json.loads(run.stdout)
    assert (plan["method"], plan["blocks"]) == ("exact", 3)
    assert 0 < plan["memory_per_process"] <= plan["memory_budget"]
    assert plan["scratch_disk"] > POINTS.nbytes
    assert sorted(os.listdir(tmp_path)) == ["labels.npy", "points.zarr"]


def test_demo_prefers_the_right_clustering():
    assert "DISCO prefers the two rings" in invoke("demo", "--points", "5000").stdout


def test_a_terminal_gets_a_bar_per_stage():
    screen, terminal = pty.openpty()
    command = [*COMMAND, "score", "points.zarr", "labels.npy", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
        assert json.loads(run.stdout.read())["n_points"] == 600
    assert all(text in shown.decode() for text in ("Partitioning", "Neighbours", "Dendrogram", "1/1"))


def test_a_label_column_is_no_feature_when_its_file_is_named_twice():
    np.savetxt("table.csv", np.column_stack([POINTS, LABELS]), delimiter=",", header="x,y,k", comments="")
    run = invoke("score", "table.csv", "./table.csv", "--label-column", "k", "--json")
    assert json.loads(run.stdout)["score"] == pytest.approx(oracle.samples(POINTS, LABELS).mean())


def test_an_output_that_cannot_be_written_is_found_before_the_costly_work():
    run = invoke("score", "points.zarr", "labels.npy", "--out", "labels.npy/out.zarr")
    assert run.exit_code == 2
    assert "Partitioning" not in run.stderr


def test_a_dry_run_leaves_out_the_label_column_however_its_file_is_named():
    np.savetxt("table.csv", np.column_stack([POINTS, LABELS]), delimiter=",", header="x,y,k", comments="")
    run = invoke("score", "table.csv", "./table.csv", "--label-column", "k", "--json", "--dry-run")
    assert json.loads(run.stdout)["n_columns"] == 2


def test_the_summary_names_the_columns_that_were_used():
    columns = np.column_stack([POINTS, LABELS, LABELS % 2])
    np.savetxt("table.csv", columns, delimiter=",", header="x,y,k,other", comments="")
    command = "score", "table.csv", "--label-column", "k"
    assert "from 0 to 1 in column 'other'" in invoke(*command).stderr
    assert "\nColumns: x, y\n" in invoke(*command, "--exclude-columns", "other").stdout
    assert "\nColumns: x, y, other\n" in invoke(*command, "--exclude-columns", "").stdout


@pytest.mark.parametrize(
    ("flags", "advice"), [(["--out", "scores.csv"], "like scores.zarr"), (["--memory-limit", "2"], "give a unit")]
)
def test_likely_slips_get_advice(flags, advice):
    run = invoke("score", "points.zarr", "labels.npy", *flags)
    assert run.exit_code == 2
    assert advice in run.stderr
    assert not os.path.exists("scores.csv")


def test_all_rounds_share_a_line_of_the_log():
    assert invoke("score", "points.zarr", "labels.npy", "--block-size", "100").stderr.count("Borůvka rounds") == 1
