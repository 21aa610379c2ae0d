"""A damaged store of ours is mended by the next run that may overwrite it. Nothing else is ever touched."""

import json
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import zarr

from disco_dist import tune
from disco_dist.api import build_tree, open_tree
from disco_dist.errors import StoreError
from disco_dist.result import open_result
from disco_dist.storage import tree_store
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.processes import write_yaml
from tests.support.scoring import invoke

POINTS, LABELS = blobs(300, 2, clusters=3)
EXPECTED = oracle.samples(POINTS, LABELS)


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:40]),
    "null": lambda file: file.write_text("null"),
    "lost": Path.unlink,
    "flipped": flip,
    "rescaled": lambda file: file.write_text(re.sub(r'"exponent": -?\d+', '"exponent": 9', file.read_text())),
    "swapped": lambda file: file.write_text(file.read_text().replace('"<f', '">f', 1)),
    "power cut": lambda file: [each.write_bytes(b"") for each in file.parent.rglob("*") if each.is_file()],
}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    np.save(folder / "points.npy", POINTS)
    np.save(folder / "labels.npy", LABELS)
    job = {"points": "points.npy", "labellings": {"a": "labels.npy"}, "out": ".", "block_size": 200}
    invoke("run", write_yaml(folder / "job.yaml", **job))
    return folder


@pytest.fixture
def folder(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "copy")


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        *(("tree.zarr/zarr.json", damage) for damage in ("emptied", "cut", "null", "lost", "rescaled", "power cut")),
        ("tree.zarr/blocks/zarr.json", "emptied"),
        ("tree.zarr/blocks/0/zarr.json", "emptied"),
        ("tree.zarr/blocks/0/zarr.json", "swapped"),
        ("tree.zarr/blocks/0/points/zarr.json", "emptied"),
        ("tree.zarr/dendrogram/zarr.json", "swapped"),
        ("tree.zarr/blocks/0/points/c/0/0", "flipped"),
        ("tree.zarr/neighbours-0/1/distances/c/0/0", "flipped"),
        *(("scores/a.zarr/zarr.json", damage) for damage in ("emptied", "cut", "null", "lost", "power cut")),
    ],
)
def test_a_job_recovers_by_itself(folder, file, damage):
    DAMAGE[damage](folder / file)
    assert ("Building it anew" in invoke("run", folder / "job.yaml").stderr) == file.startswith("tree")
    result = open_result(folder / "scores/a.zarr")
    np.testing.assert_allclose(result.samples[:], EXPECTED, atol=1e-9)
    np.testing.assert_allclose(result.projection[:], POINTS, atol=1e-4)


def test_a_healthy_tree_is_reused_under_overwrite(tmp_path):
    build_tree(POINTS, store=tmp_path, block_size=200)
    before = (tmp_path / "zarr.json").read_bytes()
    build_tree(POINTS, store=tmp_path, overwrite=True)
    assert (tmp_path / "zarr.json").read_bytes() == before


def test_a_finished_tree_without_attributes_waits_for_overwrite_and_keeps_the_users_notes(folder):
    store = folder / "tree.zarr"
    (store / "zarr.json").write_bytes(b"")
    (store / "notes.txt").write_text("mine")
    with pytest.raises(StoreError, match=r"damaged.*--overwrite"):
        build_tree(POINTS, store=store)
    build_tree(POINTS, store=store, overwrite=True)
    np.testing.assert_allclose(open_tree(store).score(LABELS).samples, EXPECTED, atol=1e-9)
    assert (store / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("file", "damage"), [("zarr.json", "emptied"), ("blocks/0/points/c/0/0", "flipped")])
def test_an_unfinished_tree_with_damage_starts_anew(tmp_path, file, damage):
    with patch.object(tree_store, "seal", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        build_tree(POINTS, store=tmp_path, block_size=200)
    shutil.rmtree(tmp_path / "dendrogram")
    DAMAGE[damage](tmp_path / file)
    result = build_tree(POINTS, store=tmp_path).score(LABELS)
    np.testing.assert_allclose(result.projection[:], POINTS, atol=1e-4)


def test_stores_that_a_power_cut_caught_at_their_first_file_are_used(tmp_path):
    for name in ("tree", "out"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "zarr.json").touch()
    result = build_tree(POINTS, store=tmp_path / "tree").score(LABELS, out=tmp_path / "out")
    np.testing.assert_allclose(result.samples[:], EXPECTED, atol=1e-9)


def test_a_damaged_incoming_result_is_dropped(folder):
    (folder / "scores/a.zarr/incoming").mkdir()
    (folder / "scores/a.zarr/incoming/zarr.json").touch()
    result = build_tree(POINTS).score(LABELS, out=folder / "scores/a.zarr")
    np.testing.assert_allclose(result.samples[:], EXPECTED, atol=1e-9)


def test_a_damaged_result_of_tune_is_replaced_whole(tmp_path):
    tune(pd.DataFrame(POINTS, index=range(5, 305)), algorithms="dbscan", eps=1.0, out=tmp_path)
    (tmp_path / "zarr.json").write_bytes(b"")
    build_tree(POINTS).score(LABELS, out=tmp_path)
    members = json.loads((tmp_path / "zarr.json").read_text())["attributes"]["members"]
    assert {path.name for path in tmp_path.iterdir()} - {"run.lock", "zarr.json"} == set(members)


@pytest.mark.parametrize("file", ["scores/zarr.json", "clusters/zarr.json"])
def test_reading_a_damaged_result_says_so(folder, file):
    (folder / "scores/a.zarr" / file).write_bytes(b"")
    with pytest.raises(StoreError, match="damaged"):
        open_result(folder / "scores/a.zarr").to_frame()


@pytest.mark.parametrize("damage", ["emptied", "lost"])
@pytest.mark.parametrize("name", ["scores", "labels", "blocks", "blocks/0", "dendrogram", "work/a", "mine"])
def test_a_damaged_group_of_someone_else_is_left_alone(tmp_path, name, damage):
    zarr.open_group(tmp_path).create_array(name, data=LABELS)
    DAMAGE[damage](tmp_path / "zarr.json")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="left as it is"):
        build_tree(POINTS, store=tmp_path, overwrite=True)
    with pytest.raises(StoreError, match="left as it is"):
        build_tree(POINTS).score(LABELS, out=tmp_path)
    assert contents(tmp_path) == before


def test_damaged_stores_are_not_taken_for_each_other_or_rid_of_what_the_user_added(folder):
    tree, out = folder / "tree.zarr", folder / "scores/a.zarr"
    zarr.open_group(out).create_array("labels", data=LABELS)
    for store in (tree, out):
        (store / "zarr.json").write_bytes(b"")
    before = contents(folder)
    with pytest.raises(StoreError, match="left as it is"):
        build_tree(POINTS, store=out, overwrite=True)
    for store in (tree, out):
        with pytest.raises(StoreError, match="left as it is"):
            build_tree(POINTS).score(LABELS, out=store)
    assert contents(folder) == before
