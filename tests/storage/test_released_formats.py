"""Stores of every released format must keep opening.

Each archive holds the points and labels, an exact and an approximate tree, and a result, as that release wrote them.
That of version 2 also has a sparse tree, one in pieces, the model of `tuned.npy`, and a job with its history.
Add one when a format version is released, and never rewrite one.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from disco_dist import predict
from disco_dist.api import build_tree, open_tree
from disco_dist.clustering.dbscan import dbscan
from disco_dist.errors import StoreError
from disco_dist.report.page import write_report
from disco_dist.result import open_result
from tests import oracle
from tests.support.scoring import invoke


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda archive: archive.stem)
def release(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path, np.load(tmp_path / "points.npy"), np.load(tmp_path / "labels.npy")


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_trees_score_and_cluster(release, method):
    folder, points, labels = release
    tree = open_tree(folder / method)
    np.testing.assert_allclose(tree.score(labels).samples, oracle.samples(points, labels), atol=1e-9)
    np.testing.assert_array_equal(dbscan(tree, 3.0) == -1, dbscan(build_tree(points), 3.0) == -1)


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_trees_are_reused_unless_no_tolerance_held_them(release, method, caplog):
    folder, points, _ = release
    is_doubtful = method == "approximate" and not (folder / "model").exists()
    n_blocks = open_tree(folder / method).n_blocks
    assert ("edges may be wrong" in caplog.text) == is_doubtful
    if is_doubtful:
        with pytest.raises(StoreError, match=r"release 0\.1, whose edges may be wrong.*overwrite"):
            build_tree(points, method=method, store=folder / method)
    tree = build_tree(points, method=method, store=folder / method, overwrite=True)
    assert tree.n_blocks == (1 if is_doubtful else n_blocks)
    assert n_blocks > 1
    assert tree.score(np.arange(len(points)) % 2).summary["error"] is not None


def test_the_further_stores_of_version_2(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version-2.zip"), tmp_path)
    points, labels, tuned = (np.load(tmp_path / f"{name}.npy") for name in ("points", "labels", "tuned"))
    for name in ("sparse", "pieces"):
        scores = open_tree(tmp_path / name).score(labels).samples
        np.testing.assert_allclose(scores, oracle.samples(points, labels), atol=1e-9)
    assert predict(tmp_path / "model", tuned).labels.tolist() == [0] * 150 + [1] * 150 + [0]
    assert predict(tmp_path / "model", [[0, 20], [0, 0], [100, 0]]).labels.tolist() == [-1, 0, 1]  # beside a stray
    with pytest.raises(ValueError, match="tune again"):
        predict(tmp_path / "model", np.full((3, 2), 2**60))
    for night in json.loads(invoke("run", tmp_path / "job.yaml", "--json").stdout)["labellings"].values():
        assert night["baseline_score"] == pytest.approx(night["score"])


def test_results_open_whole(release):
    folder, points, labels = release
    result, expected = open_result(folder / "result"), oracle.parts(points, labels)
    for name in ("scores", "a", "b", "sparse", "far", "core_distance"):
        np.testing.assert_allclose(result.part(name)[:], expected[name], atol=1e-9)
    assert result.clusters["size"].sum() == len(points)
    write_report(result, folder / "report.html")
    assert f"{result.score:+.4f}" in (folder / "report.html").read_text()


def test_a_result_notices_that_it_was_replaced(release):
    folder, points, labels = release
    samples = open_result(folder / "result").samples
    build_tree(points).score(labels * 0, out=folder / "result")
    with pytest.raises(StoreError, match="no longer holds"):
        samples[:]
