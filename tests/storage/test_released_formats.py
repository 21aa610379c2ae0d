"""Stores of every released format must keep opening.

Each archive holds the points and labels, an exact and an approximate tree, and a result, as that release wrote them.
Add one when a format version is released, and never rewrite one.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from disco_dist import StoreError, build_tree, dbscan, open_result, open_tree, write_report
from tests import oracle


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda archive: archive.stem)
def release(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path, np.load(tmp_path / "points.npy"), np.load(tmp_path / "labels.npy")


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_trees_score_cluster_and_are_reused(release, method):
    folder, points, labels = release
    tree = open_tree(folder / method)
    np.testing.assert_allclose(tree.score(labels).samples, oracle.samples(points, labels), atol=1e-9)
    np.testing.assert_array_equal(dbscan(tree, 3.0) == -1, dbscan(build_tree(points), 3.0) == -1)
    assert build_tree(points, method=method, store=folder / method, overwrite=True).n_blocks == tree.n_blocks > 1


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
