"""A path means itself: on S3, on file systems that are less obliging, and on Windows."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import PureWindowsPath

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem

from disco_dist.api import build_tree, disco_samples, open_tree
from disco_dist.errors import InputError
from disco_dist.report.exports import export_points
from disco_dist.result import open_result
from disco_dist.storage import location
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location
from disco_dist.storage.result_store import check_out
from disco_dist.workloads import blobs
from tests import oracle

POINTS, LABELS = blobs(200, 2, clusters=3)
EXPECTED = oracle.samples(POINTS, LABELS)
ODD_NAMES = ["run[1]", "run?", "run*", "run1#a"]


@pytest.fixture(params=["s3", "memory", "local"])
def root(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    return f"memory://{tmp_path}" if request.param == "memory" else str(tmp_path)


def contents(url):
    folder = Location.of(url)
    return {path: folder.fs.cat_file(path) for path in folder.fs.find(folder.path)}


@pytest.mark.parametrize("root", [pytest.param("s3", marks=pytest.mark.slow), "memory", "local"], indirect=True)
def test_a_run_leaves_alone_the_neighbour_that_its_path_matches_as_a_pattern(root):
    build_tree(POINTS[::-1], store=f"{root}/run1/t.zarr").score(LABELS, out=f"{root}/run1/out.zarr")
    before, odd = contents(f"{root}/run1"), f"{root}/r?n[1]*"
    build_tree(POINTS, store=f"{odd}/t.zarr").score(LABELS * 0, out=f"{odd}/out.zarr")
    result = open_tree(f"{odd}/t.zarr").score(LABELS, out=f"{odd}/out.zarr")
    assert contents(f"{root}/run1") == before
    np.testing.assert_allclose(result.samples[:], EXPECTED, atol=1e-9)
    assert not [path for path in contents(odd) if "/work/" in path or "/incoming/" in path]
    export_points(result, f"{odd}/scores.csv")
    with Location.of(odd).fs.open(Location.of(f"{odd}/scores.csv").path) as file:
        np.testing.assert_allclose(pd.read_csv(file)["score"], EXPECTED, atol=1e-9)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_deletions_take_a_name_literally(root, name):
    zarr.create_array(Location.of(f"{root}/run1/a").zarr_store(), data=np.ones(4), chunks=(2,))
    before, odd = contents(f"{root}/run1"), Location.of(f"{root}/{name}")
    zarr.create_array((odd / "a").zarr_store(), data=np.ones(6), chunks=(2,))
    array = zarr.create_array((odd / "a").zarr_store(), data=np.ones(4), chunks=(2,), overwrite=True)
    array[:2] = 0  # Zarr deletes a chunk that holds only the fill value
    assert [path.rpartition("/a/")[2] for path in contents(odd)] == ["c/1", "zarr.json"]
    remove(odd)
    assert (contents(odd), contents(f"{root}/run1")) == ({}, before)


@pytest.mark.slow
def test_a_folder_made_in_the_s3_console_is_free_but_an_object_is_not(bucket):
    fs = fsspec.filesystem("s3")
    for key in ("tree/", "out/", "object"):
        fs.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key=key, Body=b"")
    for _ in range(2):
        build_tree(POINTS, store=f"{bucket}/tree").score(LABELS, out=f"{bucket}/out")
    np.testing.assert_allclose(open_result(f"{bucket}/out").samples[:], EXPECTED, atol=1e-9)
    with pytest.raises(InputError, match="something other"):
        build_tree(POINTS, store=f"{bucket}/object")


class Strict(MemoryFileSystem):
    """Like SFTP, it takes no option that it does not know."""

    protocol = "strict"

    def __init__(self):
        super().__init__()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("strict://"))


def test_a_file_system_that_takes_no_options_opens(tmp_path):
    fsspec.register_implementation("strict", Strict, clobber=True)
    zarr.create_array(Location.of(f"memory://{tmp_path}/points").zarr_store(), data=POINTS, chunks=(50, 2))
    with fsspec.open(f"memory://{tmp_path}/labels.npy", "wb") as file:
        np.save(file, LABELS)
    found = disco_samples(f"strict://{tmp_path}/points", f"strict://{tmp_path}/labels.npy")
    np.testing.assert_allclose(found, EXPECTED, atol=1e-9)


def test_threads_write_to_memory_at_once(tmp_path, request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-6)
    folder = Location.of(f"memory://{tmp_path}")
    request.addfinalizer(partial(folder.request, "rm", recursive=True))

    def write(name):
        (folder / f"draft-{name}").upload(name.encode())
        (folder / f"draft-{name}").copy_to(folder / name)
        (folder / f"draft-{name}").unlink()
        (folder / "shared").upload(b"whole")
        return (folder / "shared").read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write, names := [str(number) for number in range(300)])) == {b"whole"}
    assert [fsspec.filesystem("memory").cat_file(f"{tmp_path}/{name}").decode() for name in names] == names


class OnWindows(PureWindowsPath):
    def expanduser(self):
        return self

    resolve = expanduser


@pytest.mark.parametrize("given", [r"C:\runs\out\points.npy", "c:/RUNS/Out/points.npy", r"C:\runs\out"])
def test_an_input_inside_the_output_is_noticed_on_windows(given, monkeypatch):
    monkeypatch.setattr(location, "Path", OnWindows)
    with pytest.raises(InputError, match="holds an input"):
        check_out(r"C:\runs\out", given)
    assert not Location.of(r"C:\runs\o").holds(Location.of(given))
    assert Location.of(r"C:\runs") / "out" == Location.of(r"C:\runs\out")


def test_what_a_place_holds():
    assert Location.of("s3://b/run").holds(Location.of("s3://b/run/a"))
    assert not Location.of("s3://b/run").holds(Location.of("s3://b/run1"))
    assert Location.of(os.sep).holds(Location.of("a"))
    assert not Location.of(os.sep).holds(Location.of("s3://b"))
