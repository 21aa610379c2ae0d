"""The coordinator and each worker process see the shared folder through an NFS client of their own."""

import sys
from unittest.mock import patch

import numpy as np
import pytest

from disco_dist import compare
from disco_dist.api import build_tree, disco_samples, open_tree
from disco_dist.dendrogram import assembly
from tests.support import nfs_client
from tests.support.scoring import BLOCK_SIZE, LABELS, POINTS, uninterrupted_scores

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for NFS reads /proc")]


@pytest.fixture
def shared(tmp_path, client):
    client.run(nfs_client.mount, tmp_path)
    nfs_client.mount(tmp_path)
    yield tmp_path
    nfs_client.unmount()
    client.run(nfs_client.unmount)


def assert_right(tree):
    np.testing.assert_allclose(tree.score(LABELS).samples, uninterrupted_scores(), atol=1e-12)


def test_a_tree_is_built_and_rebuilt_whole(shared, client, caplog):
    options = {"store": shared / "tree", "client": client, "block_size": BLOCK_SIZE, "overwrite": True}
    build_tree(POINTS[::2], **options)
    assert_right(build_tree(POINTS, **options))
    nfs_client.unmount()
    assert_right(open_tree(shared / "tree"))
    assert {each.name for each in (shared / "tree").iterdir()} == {"blocks", "neighbours-0", "dendrogram", "zarr.json"}
    assert "damaged" not in caplog.text


def test_a_stopped_run_is_continued(shared, client, caplog):
    options = {"store": shared / "tree", "client": client, "block_size": BLOCK_SIZE}
    with patch.object(assembly, "_assemble", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        build_tree(POINTS, **options)
    assert_right(build_tree(POINTS, **options))
    assert "damaged" not in caplog.text


def test_runs_in_a_scratch_folder_are_right_and_leave_nothing(shared, client):
    options = {"scratch": shared, "client": client, "block_size": BLOCK_SIZE}
    np.testing.assert_allclose(disco_samples(POINTS, LABELS, **options), uninterrupted_scores(), atol=1e-12)
    table = compare(POINTS, {"a": LABELS, "b": LABELS // 2}, **options)
    np.testing.assert_allclose(table["disco"]["a"], uninterrupted_scores().mean())
    nfs_client.unmount()
    assert list(shared.iterdir()) == []


def test_mapped_scratch_data_hides_no_error_and_is_removed(shared, client):
    def fail(job, *_):
        nfs_client.mount(shared)
        points = job.points(0)
        raise ZeroDivisionError(len(points))

    nfs_client.unmount()  # until the failure
    with patch.object(assembly, "_assemble", fail), pytest.raises(ZeroDivisionError):
        build_tree(POINTS, scratch=shared, client=client)
    nfs_client.unmount()
    assert list(shared.iterdir()) == []


def test_scratch_data_that_stays_mapped_fails_no_run_and_goes_at_exit(shared, client, monkeypatch):
    at_exit = []
    nfs_client.unmount()
    with build_tree(POINTS, scratch=shared, client=client) as tree:
        monkeypatch.setattr("atexit.register", lambda *call: at_exit.append(call))
        nfs_client.mount(shared)
        points = tree.blocks.points(0)
    del points
    for function, folder in at_exit:
        function(folder)
    assert list(shared.iterdir()) == []
