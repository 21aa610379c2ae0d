"""A result gives its own values or a clear error, whatever becomes of its store and its tree."""

import pickle
import shutil
import threading
from contextlib import suppress

import dask.array
import numpy as np
import pytest

from disco_dist import tune
from disco_dist.api import build_tree, open_tree
from disco_dist.clustering.dbscan import dbscan
from disco_dist.errors import StoreError
from disco_dist.inputs import read_labels
from disco_dist.report.exports import export_points
from disco_dist.report.page import write_report
from disco_dist.result import open_result
from disco_dist.scoring.kernels import point_scores
from disco_dist.storage import result_store
from tests import oracle
from tests.support.groups import Page, groups

POINTS, LABELS = groups()
OTHER = np.roll(LABELS, 1)
EXPECTED = oracle.samples(POINTS, LABELS)


@pytest.mark.parametrize("place", ["{}", "memory://{}"])
def test_a_replaced_result_never_gives_the_new_values(tmp_path, place):
    tree, out = build_tree(POINTS), place.format(tmp_path / "out")
    scored, opened = tree.score(LABELS, out=out), open_result(out)
    taken, lazy, place_on_map = scored.samples, dask.array.from_zarr(opened.samples), opened.projection
    sent = pickle.loads(pickle.dumps(taken))
    np.testing.assert_allclose([taken[:], lazy.compute(), sent[:]], [EXPECTED] * 3, atol=1e-9)
    later = tree.score(OTHER, out=out)
    readings = [
        *(lambda array=array: array[:] for array in (taken, sent, place_on_map)),
        lazy.compute,
        scored.to_frame,
        lambda: opened.clusters,
        lambda: export_points(opened, tmp_path / "a.csv"),
    ]
    for read in readings:
        with pytest.raises(StoreError, match="no longer holds this result"):
            read()
    assert scored.score == pytest.approx(EXPECTED.mean())
    np.testing.assert_allclose(later.samples[:], oracle.samples(POINTS, OTHER), atol=1e-9)


def test_a_result_replaced_before_it_is_returned_is_not_mistaken(tmp_path, monkeypatch):
    tree, write = build_tree(POINTS), result_store.write

    def overtaken(*arguments):
        written = write(*arguments)
        monkeypatch.undo()
        tree.score(OTHER, out=tmp_path)
        return written

    monkeypatch.setattr(result_store, "write", overtaken)
    assert tree.score(LABELS, out=tmp_path).score == pytest.approx(EXPECTED.mean())


@pytest.mark.parametrize(("lost", "message"), [("", "no longer holds"), ("scores/c", "damaged")])
def test_what_is_deleted_under_a_result_is_not_read_as_nan(tmp_path, lost, message):
    samples = build_tree(POINTS).score(LABELS, out=tmp_path / "out").samples
    shutil.rmtree(tmp_path / "out" / lost)
    with pytest.raises(StoreError, match=message):
        samples[:]


def test_an_open_tree_never_reads_the_one_that_replaced_it(tmp_path):
    build_tree(POINTS, store=tmp_path / "tree")
    tree = open_tree(tmp_path / "tree")
    build_tree(POINTS[::-1], store=tmp_path / "tree", overwrite=True)
    result = tree.score(LABELS)
    np.testing.assert_allclose(result.samples, EXPECTED, atol=1e-9)
    with pytest.raises(ValueError, match="rebuilt"):
        result.projection[:]
    for use in (lambda: dbscan(tree, 1.0), lambda: tree.score(LABELS, out=tmp_path / "out")):
        with pytest.raises(StoreError, match="another build"):
            use()


def test_the_report_of_tune_outlives_a_tree_on_disk_and_shows_the_search(client, tmp_path):
    tuning = tune(POINTS, algorithms="dbscan", eps=[0.5, 1.0], client=client, scratch=tmp_path)
    assert not list(tmp_path.iterdir())
    np.testing.assert_allclose(tuning.result.projection[:], POINTS, atol=1e-4)
    write_report(tuning.result, tmp_path / "report.html")
    assert len(Page(tmp_path / "report.html").tables["candidates"]) == 1 + 2


def test_results_keep_their_map_when_their_tree_is_closed(client, tmp_path):
    with build_tree(POINTS, client=client, scratch=tmp_path) as tree:
        results = [tree.score(labels) for labels in (LABELS, OTHER)]
    assert not list(tmp_path.iterdir())
    for result in results:
        np.testing.assert_allclose(result.projection[:], POINTS, atol=1e-4)


def test_writing_threads_share_one_pass_over_the_dendrogram(monkeypatch):
    tree, compute, passes, both = build_tree(POINTS), point_scores.far_per_merge, [], threading.Barrier(2)
    scored = tree.evaluate(read_labels(LABELS))

    def counted(*arguments):
        passes.append(None)
        with suppress(threading.BrokenBarrierError):
            both.wait(0.3)  # gives the other thread its chance
        return compute(*arguments)

    monkeypatch.setattr(point_scores, "far_per_merge", counted)
    writers = [threading.Thread(target=scored.part, args=["far"]) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert len(passes) == 1
    np.testing.assert_allclose(scored.part("far"), oracle.parts(POINTS, LABELS)["far"], atol=1e-9)
