"""Runs that are killed, signalled or short of disk end cleanly, and the same command then finishes them."""

import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from disco_dist.api import open_tree
from disco_dist.errors import StoreError
from disco_dist.result import open_result
from tests.support.processes import finish, run
from tests.support.scoring import LABELS, Scoring

pytestmark = pytest.mark.slow

# Per stage: what is being written when the fault strikes, and for which time in that run.
STAGES = {
    "cutting": ("work/partition/cuts", 1),
    "partitioning": ("work/spans/", 3),
    "indexing": (r"blocks/\d+/points", 4),
    "neighbours": (r"neighbours-0/\d+/core", 2),
    "block forests": ("work/forests/", 2),
    "Boruvka rounds": ("work/answers/", 2),
    "dendrogram": ("dendrogram/", 2),
    "writing scores": ("/core_distance$", 1),
}
PIECE_STAGES = {
    "choosing pieces": ("work/piece-cuts", 1),
    "cutting blocks": ("work/to-pieces/", 3),
    "building pieces": (r"pieces/\d+/core", 3),
    "routing rows": ("routes/", 2),
    "scoring pieces": ("work/tallies/", 2),
}
# The record that a task writes last, and so the one that says that it is finished.
TASK_ENDS = (
    "work/partition/",
    "work/spans/",
    "work/index/",
    "neighbours-",
    "work/forests/",
    "work/answers/",
    "work/joining",
    "dendrogram",
    "work/piece-cuts",
    "work/extents/",
    "routes/",
)


def repeated_tasks(records):
    times = Counter(name for name in records if name.startswith(TASK_ENDS))
    assert set(times) >= {"work/spans/0", "work/index/0", "neighbours-0/0", "work/forests/0"}
    assert set(times) & {"work/answers/0", "work/joining"}
    return [name for name in times if times[name] > 1]


def interrupt(scoring, tripwire, stage, fault, *flags):
    pattern, count = (STAGES | PIECE_STAGES)[stage]
    with tripwire.start(*scoring.arguments, *flags, fault=fault, pattern=pattern, count=count) as process:
        result = finish(process)  # This also waits for every worker to be gone.
    assert tripwire.tripped, f"{fault} never struck in {stage}: {result.stderr}"
    return result


def test_a_run_killed_in_every_stage_in_turn_does_no_task_twice(scoring, tripwire, written):
    for stage in STAGES:
        assert interrupt(scoring, tripwire, stage, "SIGKILL").returncode == -signal.SIGKILL
        if stage != "writing scores":
            with pytest.raises(StoreError, match="unfinished"):
                open_tree(scoring.tree)
    with pytest.raises(StoreError, match="unfinished"):
        open_result(scoring.out)
    scoring.invoke()
    assert repeated_tasks(tripwire.journal + written) == []
    scoring.assert_uninterrupted_scores()


@pytest.mark.usefixtures("tiny_pieces")
def test_a_run_killed_among_the_pieces_goes_on_from_there(scoring, tripwire, written, tmp_path):
    for stage in [*PIECE_STAGES, "writing scores"]:
        assert interrupt(scoring, tripwire, stage, "SIGKILL", "--scratch", tmp_path).returncode == -signal.SIGKILL
    assert open_tree(scoring.tree).bytes_held == 0
    scoring.invoke()
    assert repeated_tasks(tripwire.journal + written) == []
    scoring.assert_uninterrupted_scores()


def test_each_signal_ends_the_run_with_one_message_and_no_stray_process(scoring, tripwire, written):
    for stage, fault, *flags in [
        ("partitioning", "SIGTERM"),
        ("indexing", "Ctrl-C", "--workers", 1),
        ("neighbours", "SIGTERM to all", "--workers", 1),  # As Slurm and systemd send it.
        ("block forests", "Ctrl-C"),
    ]:
        result = interrupt(scoring, tripwire, stage, fault, *flags)
        *log, message = result.stderr.splitlines()
        assert result.returncode == 1, result.stderr
        assert "interrupted" in message
        assert [line for line in log if " INFO " not in line and "Lost worker" not in line] == []
    scoring.invoke()
    assert repeated_tasks(tripwire.journal + written) == []
    scoring.assert_uninterrupted_scores()


def test_losing_a_worker_costs_only_its_unfinished_task(scoring, tripwire):
    result = interrupt(scoring, tripwire, "block forests", "kill this worker", "--workers", 2)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Lost worker") == 1
    scoring.assert_uninterrupted_scores()
    assert repeated_tasks(tripwire.journal) == []


def test_earlier_results_survive_a_run_that_dies_while_writing_new_ones(scoring, tripwire):
    scoring.invoke()
    scoring.save("labels", np.roll(LABELS, 1))
    for fault in ("SIGKILL", "SIGTERM"):
        assert interrupt(scoring, tripwire, "writing scores", fault).returncode != 0
        scoring.assert_uninterrupted_scores()
    scoring.invoke()
    assert scoring.scores().mean() < 0


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(scoring, tmp_path):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "mount", "-t", "tmpfs", "x", tmp_path]).returncode:
        pytest.skip("needs the right to mount a small file system")
    (disk := tmp_path / "disk").mkdir()
    script = """
        mount -t tmpfs -o size=600k small disk && cp -r *.zarr disk
        trap 'cp -r disk/tree.zarr .' EXIT
        "$@"
    """
    command = ["disco-dist", *Scoring(str(disk)).arguments, "--workers", 1]
    result = run(*own_mounts, "sh", "-c", script, "sh", *command, cwd=tmp_path, status=1)
    assert "the disk is full" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert list(Path(scoring.tree, "work", "partition").iterdir())
    assert "Partitioning" not in scoring.invoke().stderr
    scoring.assert_uninterrupted_scores()
