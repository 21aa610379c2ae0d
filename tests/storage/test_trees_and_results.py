import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

from disco_dist.api import build_tree, open_tree
from disco_dist.building.plan import make_plan
from disco_dist.errors import InputError, StoreError
from disco_dist.execution.resources import Resources
from disco_dist.options import Settings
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


class Shape:
    dtype, chunk_rows, chunk_bytes, values_per_row = np.dtype("float32"), 10_000, 10**6, 0

    def __init__(self, *shape):
        self.shape = shape


@pytest.mark.parametrize("shape", [(10**7, 2), (2 * 10**6, 512), (10**5, 4096)])
@pytest.mark.parametrize("threads", [1, 2])
def test_block_sizes_follow_from_the_budget(shape, threads):
    plans = [
        make_plan(
            Shape(*shape), Settings(5, "euclidean", "auto", "raise", 0), Resources(2, threads, budget, 10**10), None
        )
        for budget in (1.5e9, 6e9)
    ]
    assert plans[0].layout.block_size <= plans[1].layout.block_size


def test_a_plan_that_cannot_fit_names_need_budget_and_remedy():
    with pytest.raises(
        InputError, match=r"need [\d.]+ GB per process, but the budget is 1.50 GB; .* set block_size to"
    ):
        make_plan(
            Shape(2 * 10**6, 512), Settings(5, "euclidean", "auto", "raise", 0), Resources(2, 1, 1.5e9, 10**10), 10**6
        )


def test_a_record_of_another_build_is_never_used(tmp_path):
    build_tree(POINTS, store=tmp_path / "old")
    build_tree(POINTS * 2, store=tmp_path / "new")
    shutil.copytree(tmp_path / "old/dendrogram", tmp_path / "new/dendrogram", dirs_exist_ok=True)
    with pytest.raises(StoreError, match="another build"):
        open_tree(tmp_path / "new")


@pytest.mark.parametrize("rows", [10**6, 2_500_000, 10**7, 5 * 10**7])
@pytest.mark.parametrize(("workers", "threads"), [(0, 2), (0, 6), (2, 1), (3, 4)])
def test_default_blocks_leave_no_thread_idle_at_the_end(rows, workers, threads):
    resources = Resources(workers, threads, 10**11, 10**11)
    assert (
        make_plan(Shape(rows, 2), Settings(5, "euclidean", "auto", "raise", 0), resources, None).layout.regions
        % resources.total_threads
        == 0
    )
