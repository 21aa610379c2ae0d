import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

from disco_dist.api import build_tree, open_tree
from disco_dist.errors import StoreError
from disco_dist.result import open_result
from disco_dist.storage import result_store
from disco_dist.workloads import blobs
from tests import oracle

POINTS, LABELS = blobs(500, 2, clusters=3)
EXPECTED = oracle.samples(POINTS, LABELS)


def test_a_moved_tree_scores_without_its_input(tmp_path):
    build_tree(POINTS, store=tmp_path / "odd [name]#1", block_size=200)
    shutil.move(tmp_path / "odd [name]#1", tmp_path / "tree.zarr")
    result = open_tree(tmp_path / "tree.zarr").score(LABELS, out=tmp_path / "out [1]?.zarr")
    assert isinstance(result.samples, zarr.Array)
    np.testing.assert_allclose(np.asarray(result.samples), EXPECTED, atol=1e-9)
    assert zarr.open_group(tmp_path / "tree.zarr", mode="r")["blocks/0/points"].shape[1] == 2
    assert not {"work", "staging"} & set(os.listdir(tmp_path / "tree.zarr"))


def test_the_same_points_in_other_chunks_reuse_the_tree(tmp_path):
    build_tree(POINTS, store=tmp_path / "tree", block_size=200)
    rechunked = zarr.create_array(tmp_path / "points", data=POINTS, chunks=(70, 1))
    assert build_tree(rechunked, store=tmp_path / "tree").n_blocks == 3
    with pytest.raises(StoreError, match="other points"):
        build_tree(POINTS[::-1], store=tmp_path / "tree")


def test_scratch_data_ends_with_its_tree(tmp_path, client):
    tree = build_tree(POINTS, client=client, scratch=tmp_path)
    (folder,) = tmp_path.iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    del tree
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_result_killed_while_moving_into_place_is_completed(tmp_path, monkeypatch):
    tree = build_tree(POINTS)
    tree.score(LABELS * 0, out=tmp_path / "out")
    rename = os.rename

    def die_at_scores(source, target):
        if Path(target).name == "scores":
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(result_store.os, "rename", die_at_scores)
        with pytest.raises(KeyboardInterrupt):
            tree.score(LABELS, out=tmp_path / "out")
    np.testing.assert_allclose(open_result(tmp_path / "out").samples[:], EXPECTED, atol=1e-9)


def test_a_result_that_the_user_added_to_is_not_replaced(tmp_path):
    tree = build_tree(POINTS)
    tree.score(LABELS, out=tmp_path / "out")
    zarr.open_group(tmp_path / "out").create_array("mine", data=LABELS)
    with pytest.raises(StoreError, match="'mine'"):
        tree.score(LABELS, out=tmp_path / "out")


def test_a_record_of_another_build_is_never_used(tmp_path):
    build_tree(POINTS, store=tmp_path / "old")
    build_tree(POINTS * 2, store=tmp_path / "new")
    shutil.copytree(tmp_path / "old/dendrogram", tmp_path / "new/dendrogram", dirs_exist_ok=True)
    with pytest.raises(StoreError, match="another build"):
        open_tree(tmp_path / "new")
