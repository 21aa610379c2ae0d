import pickle
import subprocess
import sys

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from disco_dist.inputs import read_labels
from tests.inputs.forms import LABEL_FORMS, POINT_FORMS
from tests.inputs.small_data import LABELS, POINTS, refused, whole


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", POINT_FORMS)
def test_points_read_the_same_in_a_worker(form, points, tmp_path, small_blocks):
    folder = tmp_path / "input"
    folder.mkdir()
    X = POINT_FORMS[form](folder)
    before = contents(folder)

    pickled = pickle.dumps(points(X, for_workers=True))

    assert len(pickled) < 1400
    source = pickle.loads(pickled)
    assert_array_equal(whole(source), POINTS)
    assert_array_equal(source.read(5, 23), POINTS[5:23])
    assert_array_equal(source.read(35, 99), POINTS[35:])
    assert source.read(7, 7).shape == (0, 3)
    assert points.n_staged <= 1
    assert contents(folder) == before


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_labels_read_the_same(form, tmp_path, small_blocks):
    read = read_labels(LABEL_FORMS[form](tmp_path))
    assert_array_equal(read.codes, LABELS)
    assert len(read.names) == 3


@pytest.mark.parametrize("form", ["list", "pandas", "polars", "zarr-in-memory", "zarr-3", "zarr-zipped", "npy"])
def test_input_that_can_be_read_in_place_needs_no_scratch(form, points, tmp_path, small_blocks):
    assert_array_equal(points.read(POINT_FORMS[form](tmp_path)), POINTS)
    assert points.n_staged == 0


def test_an_array_is_not_copied(points):
    assert np.shares_memory(points(POINTS).read(3, 9), POINTS)


@pytest.fixture
def upload(tmp_path):
    """Copies a path to a file system that is not the local one."""
    fs, root = fsspec.filesystem("memory"), f"/{tmp_path.name}"

    def put(path):
        fs.put(str(tmp_path), root, recursive=True)
        return f"memory://{root}/{path.relative_to(tmp_path)}"

    yield put
    fs.rm(root, recursive=True)


@pytest.mark.parametrize(
    "form",
    [
        "zarr-sharded",
        "zarr-group",
        "zarr-zipped",
        "npy-fortran",
        "npz-member",
        "parquet",
        "parquet-folder",
        "csv-gzip",
        "csv-parts",
        "npy-shards",
        "feather",
        "saved-dataset",
        "json-parts",
    ],
)
def test_points_at_a_url(form, points, tmp_path, upload):
    assert_array_equal(points.read(upload(POINT_FORMS[form](tmp_path))), POINTS)


def test_messages_hide_credentials(points):
    with refused("memory://bucket/absent.npy does not exist.") as error:
        points("memory://user:secret@bucket/absent.npy?token=secret")
    assert "secret" not in str(error.value)


def test_a_relative_path_means_the_same_in_another_directory(points, tmp_path, monkeypatch):
    POINT_FORMS["zarr-3"](tmp_path)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(points("array.zarr", for_workers=True))
    monkeypatch.chdir(tmp_path.parent)
    assert_array_equal(whole(pickle.loads(pickled)), POINTS)


def test_arrays_need_no_table_library(tmp_path):
    script = """
import sys
from disco_dist.inputs import open_points, read_labels
before = set(sys.modules)
for path in sys.argv[1:]:
    open_points(path, scratch=None).read(0, 1)
read_labels(["a", "b"]), read_labels([1, 2]), read_labels(sys.argv[1])
print(sorted({"pandas", "pyarrow"} & (set(sys.modules) - before)))
"""
    paths = [POINT_FORMS[form](tmp_path) for form in ("zarr-group", "npy")]
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert result.stdout == "[]\n"
