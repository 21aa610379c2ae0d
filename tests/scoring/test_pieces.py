"""Dendrograms in pieces give what the definition does, in every part of the score."""

import logging
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import zarr

from benchmarks.measuring import approximating
from disco_dist import compare, tune
from disco_dist.api import build_tree, disco_samples, disco_score, open_tree
from disco_dist.building import plan
from disco_dist.clustering.dbscan import dbscan
from disco_dist.clustering.hdbscan import hdbscan
from disco_dist.errors import StoreError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import limits, read_labels
from disco_dist.result import open_result
from disco_dist.scoring import across_pieces
from disco_dist.workloads import blobs, islands
from tests import oracle
from tests.support.cases import awkward_points, random_case

pytestmark = pytest.mark.usefixtures("tiny_pieces")

POINTS, LABELS = blobs(900, 2, clusters=6)


def assert_matches_oracle(result, points, labels, min_points=5):
    kept = np.isfinite(points).all(axis=1)
    expected, labels = oracle.parts(points[kept], labels[kept], min_points), labels[kept]
    for name in ("scores", "a", "b", "sparse", "far", "core_distance"):
        found = result.part(name)[:]
        np.testing.assert_allclose(found[kept], expected[name], rtol=1e-9, atol=1e-9, err_msg=name)
        assert np.isnan(found[~kept]).all()
    names, table = np.unique(labels[labels != -1]), result.cluster_arrays
    cluster, rival = result.part("cluster")[:][kept], result.part("rival")[:][kept]
    np.testing.assert_array_equal(table["label"][cluster], labels)
    if len(names) > 1:
        rows = np.flatnonzero(labels != -1)
        np.testing.assert_allclose(expected["to_cluster"][rows, rival[rows]], expected["b"][rows], rtol=1e-9)
        assert (rival != cluster)[rows].all()
    for place, name in enumerate(table["label"]):
        own = labels == name
        assert table["size"][place] == own.sum()
        if own.any():
            assert table["mean_score"][place] == pytest.approx(expected["scores"][own].mean(), abs=1e-9)
            assert table["max_core_distance"][place] == pytest.approx(expected["core_distance"][own].max())
            assert table["main_rival"][place] == np.bincount(rival[own] + 1).argmax() - 1
    assert result.score == pytest.approx(expected["scores"].mean(), abs=1e-9)
    if bar := result.summary["noise_bar"]:
        assert result.part("core_distance")[bar["row"]] == np.nanmax(table["max_core_distance"][:-1])


@pytest.mark.parametrize("seed", range(48))
def test_every_part_matches_the_oracle(seed, monkeypatch):
    points, labels, options = random_case(seed, dimensions=(1, 2, 2, 3, 12))
    options["block_size"] = len(points) // (2, 5, 13)[seed % 3] + 1
    monkeypatch.setattr(across_pieces, "CELLS_PER_TASK", (10**6, 300)[seed % 2])
    method = "approximate" if seed % 5 == 0 else "exact"
    tree = build_tree(points, method=method, tolerance=0, **options)
    assert tree.blocks.in_pieces == (tree.n_blocks > 1 and len(points) > 2)
    assert_matches_oracle(tree.score(labels), points, labels, options["min_points"])


@pytest.mark.parametrize("kind", ["clumps", "grid", "duplicates"])
def test_one_cluster_all_noise_and_a_cluster_per_point(kind):
    points = awkward_points(np.random.default_rng(0), kind, 300, 2)
    tree, rows = build_tree(points, block_size=30), np.arange(300)
    for labels in (rows, 0 * rows, 0 * rows - 1, -1 * (rows == 7), -1 * (rows != 7), -1 * (rows % 5 == 0)):
        assert_matches_oracle(tree.score(labels), points, labels)


@pytest.mark.parametrize("kind", ["gaussian", "grid", "duplicates", "one point"])
def test_pieces_stay_small_whatever_the_ties(kind):
    points = np.ones((20_000, 2)) if kind == "one point" else awkward_points(np.random.default_rng(0), kind, 20_000, 2)
    sizes = build_tree(points, block_size=1000)._built.pieces.sizes
    assert sum(sizes) == len(points)
    assert max(sizes) <= 2200
    assert len(sizes) <= 100


def test_omitted_rows_and_the_clusters_that_they_empty(tmp_path):
    points = POINTS.copy()
    points[(LABELS == 2) | (np.arange(900) < 130)] = np.nan
    tree = build_tree(points, block_size=100, nan_policy="omit")
    for out in (None, tmp_path / "out"):
        result = tree.score(LABELS, out=out)
        assert_matches_oracle(result, points, LABELS)
        assert (result.summary["n_clusters"], result.summary["n_omitted"]) == (5, np.isnan(points[:, 0]).sum())
        np.testing.assert_allclose(result.projection[:], points, atol=1e-4)


@pytest.mark.slow
def test_the_noise_bar_and_the_error_are_those_of_the_whole_tree(tmp_path, monkeypatch):
    points, labels = islands(4000, 24, clusters=3, noise=0)
    labels[np.argsort(-build_tree(points).core_distances)[:900]] = -1
    with approximating(True):
        tree = build_tree(points, method="approximate", tolerance=0.05, block_size=1100, store=tmp_path / "tree")
    streamed = tree.score(labels, out=tmp_path / "out")
    assert streamed.summary["noise_bar"]["core_distance"] == pytest.approx(
        build_tree(points).core_distances[labels >= 0].max()
    )
    tree.gather()
    held = tree.score(labels)
    assert streamed.summary["error"] == pytest.approx(held.summary["error"])
    assert streamed.summary["error"] > 0
    np.testing.assert_allclose(streamed.samples[:], held.samples, atol=1e-12)
    np.testing.assert_array_equal(streamed.projection[:], held.projection[:])


@pytest.mark.parametrize("form", ["zarr", "npy", "parquet"])
def test_stored_input_streams_through_workers_into_a_store(client, tmp_path, form, monkeypatch, caplog):
    monkeypatch.setattr(limits, "MOST_ROWS_HELD", 500)
    points = labels = tmp_path / f"data.{form}"
    if form == "parquet":
        points.mkdir()
        for part, rows in enumerate(np.split(np.arange(900), [100, 500])):
            frame = pd.DataFrame({"x": POINTS[rows, 0], "y": POINTS[rows, 1], "label": LABELS[rows]})
            frame.to_parquet(points / f"part-{part}.parquet")
    else:
        points = POINTS
        np.save(labels, LABELS) if form == "npy" else zarr.create_array(labels, data=LABELS, chunks=(70,))
    on_threads, run = [], Runner._run
    monkeypatch.setattr(Runner, "_run", lambda *given: (on_threads.append(given[0].client is None), run(*given))[1])
    options = {
        "client": client,
        "scratch": tmp_path / "scratch",
        "label_column": "label" if form == "parquet" else None,
    }
    with caplog.at_level(logging.INFO, "disco_dist"):
        tree = build_tree(points, block_size=200, store=tmp_path / "tree", **options)
        tree.score(labels, out=tmp_path / "out", label_column=options["label_column"])
    assert set(on_threads) == {False}
    stages = Counter(record.getMessage().partition(":")[0] for record in caplog.records)
    assert max(stages.values()) == 1
    assert ("Converting points" in stages) == (form == "parquet")
    assert not list((tmp_path / "scratch").iterdir())
    assert_matches_oracle(open_result(tmp_path / "out"), POINTS, LABELS)


def test_what_the_workers_cannot_see_is_done_here(client, tmp_path, caplog):
    """A memory:// store exists only in this process."""
    zarr.create_array(labels := f"memory://{tmp_path}/labels.zarr", data=LABELS, chunks=(300,))
    build_tree(POINTS, block_size=300, store=tmp_path / "tree")
    before = set((tmp_path / "tree").iterdir())
    tree = open_tree(tmp_path / "tree", client=client, scratch=f"memory://{tmp_path}/scratch")
    assert_matches_oracle(tree.score(labels, out=f"memory://{tmp_path}/out"), POINTS, LABELS)
    assert "Scoring in this process" not in caplog.text
    assert set((tmp_path / "tree").iterdir()) == before

    build_tree(POINTS, block_size=300, store=f"memory://{tmp_path}/tree")
    assert_matches_oracle(open_tree(f"memory://{tmp_path}/tree", client=client).score(LABELS), POINTS, LABELS)
    assert "Scoring in this process" in caplog.text


def test_a_result_outlives_its_tree_and_then_leaves_nothing(client, tmp_path):
    with build_tree(POINTS, block_size=300, client=client, scratch=tmp_path) as tree:
        result = tree.score(LABELS)
    assert_matches_oracle(result, POINTS, LABELS)
    assert disco_score(POINTS, LABELS, block_size=300, client=client, scratch=tmp_path) == pytest.approx(result.score)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("bad", "message"), [(np.nan, "2 missing labels, the first in row 500"), (0.5, "in row 500")])
def test_bad_labels_in_a_later_portion_are_found_by_row(tmp_path, monkeypatch, bad, message):
    monkeypatch.setattr(limits, "MOST_ROWS_HELD", 400)
    np.save(tmp_path / "labels.npy", np.where(np.isin(np.arange(900), [500, 800]), bad, LABELS))
    with pytest.raises(ValueError, match=message):
        read_labels(tmp_path / "labels.npy")


def test_labels_that_change_between_their_readings_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS_HELD", 400)
    np.save(tmp_path / "labels.npy", LABELS)
    labels = read_labels(tmp_path / "labels.npy")
    np.save(tmp_path / "labels.npy", LABELS + 1)
    with pytest.raises(ValueError, match="labels changed"):
        build_tree(POINTS, block_size=300).score(labels)


def test_compare_and_the_clusterers_agree_with_a_whole_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS_HELD", 400)
    points = np.where(np.arange(900)[:, None] == 5, np.nan, POINTS.round())
    np.save(tmp_path / "labels.npy", np.column_stack([LABELS, LABELS // 2]))
    whole, cut = (build_tree(points, block_size=size, nan_policy="omit") for size in (900, 100))
    for asked in ({}, {"indices": ["disco", "silhouette"], "truth": LABELS}):
        pd.testing.assert_frame_equal(*(compare(tree, tmp_path / "labels.npy", **asked) for tree in (whole, cut)))
    np.testing.assert_array_equal(cut.core_distances, whole.core_distances)
    assert cut.blocks.in_pieces
    np.testing.assert_array_equal(hdbscan(cut, 10), hdbscan(whole, 10))
    np.testing.assert_array_equal(dbscan(cut, 1.5), dbscan(whole, 1.5))
    np.testing.assert_allclose(cut.score(LABELS).samples, whole.score(LABELS).samples, atol=1e-12)


def test_a_dendrogram_that_does_not_fit_is_not_gathered(tmp_path):
    build_tree(POINTS, block_size=300, store=tmp_path)
    tree = open_tree(tmp_path, memory_limit="300MB")
    for use in (lambda: hdbscan(tree, 10), lambda: tune(tree), lambda: tune(POINTS, memory_limit="300MB")):
        with pytest.raises(ValueError, match="the whole dendrogram of 900 points needs 330 MB"):
            use()
    assert_matches_oracle(tree.score(LABELS), POINTS, LABELS)


@pytest.mark.parametrize("file", ["pieces/1/height/c/0", "routes/1/piece/c/0"])
def test_a_damaged_piece_is_noticed_and_mended(tmp_path, file):
    options = {"block_size": 300, "store": tmp_path / "tree"}
    expected = disco_samples(POINTS, LABELS, **options)
    damaged = tmp_path / "tree" / file
    damaged.write_bytes(bytes([255]) * damaged.stat().st_size)
    with pytest.raises(StoreError, match="damaged"):
        disco_samples(POINTS, LABELS, **options)
    np.testing.assert_array_equal(disco_samples(POINTS, LABELS, overwrite=True, **options), expected)
    shutil.rmtree(tmp_path / "tree" / file.partition("/")[0])
    with pytest.raises(StoreError, match="damaged"):
        open_tree(tmp_path / "tree")


@pytest.mark.slow
def test_files_grow_with_the_blocks_and_not_with_their_pairs(tmp_path, written, monkeypatch):
    monkeypatch.setattr(plan, "AMPLE_PIECE", 200)
    counts = []
    for count in (2000, 8000):
        written.clear()
        points, labels = blobs(count, 2)
        build_tree(points, block_size=200, store=tmp_path / str(count)).score(labels)
        counts.append(len(written))
    assert counts[1] < 5 * counts[0]
