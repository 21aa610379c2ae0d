"""A store is used only when it is whole, free, of a known format, and made from the same points."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from disco_dist.api import disco_samples, open_tree
from disco_dist.dendrogram.pieces import Piece
from disco_dist.errors import StoreError
from disco_dist.result import open_result
from tests.support.processes import finish, wait_until
from tests.support.scoring import LABELS, POINTS, Scoring

MOVED = np.vstack([POINTS[:-1], POINTS[-1:] + 1])


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    scoring = Scoring.prepared(tmp_path_factory.mktemp("finished"))
    scoring.invoke()
    return scoring


@pytest.fixture
def finished(finished_once, tmp_path):
    return Scoring(str(shutil.copytree(finished_once.root, tmp_path / "copy")))


@pytest.fixture
def unfinished(scoring):
    with patch.object(Piece, "write", side_effect=KeyboardInterrupt):
        scoring.invoke(status=1)
    return scoring


def test_a_finished_tree_is_reused(finished, written):
    finished.invoke()
    assert written == []
    finished.assert_uninterrupted_scores()


def test_a_second_run_is_refused_and_the_first_is_unharmed(scoring, tripwire):
    with tripwire.start(*scoring.arguments, fault="wait", pattern="work/forests/") as first:
        wait_until(lambda: tripwire.tripped or first.poll() is not None, "the first run to be under way")
        assert "in use by another run" in scoring.invoke("--overwrite", status=2).stderr
        tripwire.release()
        assert finish(first).returncode == 0
    scoring.assert_uninterrupted_scores()


def test_one_moved_point_is_never_scored_with_the_old_tree(finished):
    finished.save("points", MOVED)
    assert "other points" in finished.invoke(status=2).stderr
    finished.assert_uninterrupted_scores()
    finished.invoke("--overwrite")
    np.testing.assert_allclose(finished.scores(), disco_samples(MOVED, LABELS), atol=1e-12)


def test_other_settings_are_never_scored_with_the_old_tree(finished):
    assert "min_points=5" in finished.invoke("--min-points", 6, status=2).stderr


def test_checkpoints_of_other_points_are_not_continued(unfinished):
    unfinished.save("points", MOVED)
    unfinished.invoke()
    np.testing.assert_allclose(unfinished.scores(), disco_samples(MOVED, LABELS), atol=1e-12)


def test_a_checkpoint_that_a_power_cut_emptied_is_not_trusted(unfinished):
    Path(unfinished.tree, "work/forests/0.arrays").write_bytes(b"")
    assert "damaged" in unfinished.invoke().stderr
    unfinished.assert_uninterrupted_scores()


DAMAGE = {
    "lost": Path.unlink,
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-8]),
    "overwritten": lambda file: file.write_bytes(file.read_bytes()[::-1]),
}


@pytest.mark.parametrize(
    ("damage", "file"),
    [*((damage, "dendrogram/core/c/0") for damage in DAMAGE), ("lost", "dendrogram/core/zarr.json")],
)
def test_a_damaged_tree_is_refused_until_it_is_rebuilt(finished, file, damage):
    DAMAGE[damage](Path(finished.tree, file))
    with pytest.raises(StoreError, match="damaged"):
        open_tree(finished.tree)
    assert "--overwrite" in finished.invoke(status=2).stderr
    finished.invoke("--overwrite")
    finished.assert_uninterrupted_scores()


@pytest.mark.parametrize(("store", "chunk"), [("tree", "blocks/0/points/c/0/0"), ("out", "scores/c/0")])
def test_a_lost_chunk_is_not_read_as_its_fill_value(finished, store, chunk):
    Path(path := getattr(finished, store), chunk).unlink()
    with pytest.raises(StoreError, match="damaged"):
        {"tree": open_tree, "out": open_result}[store](path)


@pytest.mark.parametrize("store", ["tree", "out"])
def test_an_unknown_format_version_is_refused_and_left_alone(finished, store):
    file = Path(getattr(finished, store), "zarr.json")
    metadata = json.loads(file.read_text())
    metadata["attributes"]["format_version"] = 99
    file.write_text(json.dumps(metadata))
    assert "format version 99" in finished.invoke("--overwrite", status=2).stderr
    assert json.loads(file.read_text()) == metadata
