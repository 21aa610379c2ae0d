import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

from disco_dist.inputs import FileOptions, read_labels
from tests.inputs.forms import FRAME, POINT_FORMS
from tests.inputs.small_data import POINTS, refused

BINARY = "is a binary file of a kind that we do not read; save it as"


@pytest.mark.parametrize("form", ["npy", "npz", "parquet", "zarr-zipped", "csv-gzip", "feather", "arrow-stream"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.9])
def test_a_truncated_file_names_itself(points, tmp_path, form, kept):
    path = POINT_FORMS[form](tmp_path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with refused(path):
        points.read(path)


@pytest.mark.parametrize(("form", "position"), [("npz", 400), ("csv-gzip", -6)])
def test_a_wrong_checksum_is_noticed(points, tmp_path, form, position):
    path = POINT_FORMS[form](tmp_path)
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)
    with refused(path, "cannot be read"):
        points.read(path)


def test_a_wrong_checksum_is_noticed_in_a_large_npz_member(points, tmp_path):
    path = tmp_path / "large.npz"
    np.savez(path, np.zeros((10_000, 2)))
    data = bytearray(path.read_bytes())
    data[100_000] ^= 1
    path.write_bytes(data)
    with refused(path, "CRC"):
        points.read(path)


@pytest.mark.parametrize(
    ("form", "part"), [("zarr-3", "c/1/0"), ("zarr-3", "zarr.json"), ("parquet-folder", "part.03.parquet")]
)
def test_a_damaged_part_names_its_input(points, tmp_path, form, part):
    path = POINT_FORMS[form](tmp_path)
    (path / part).write_bytes((path / part).read_bytes()[:20])
    with refused(path, "cannot be read"):
        points.read(path)


def test_parts_must_have_the_same_columns(points, tmp_path):
    path = POINT_FORMS["parquet-folder"](tmp_path)
    FRAME.assign(w=1.0).to_parquet(path / "part.03.parquet")
    with refused("part.03.parquet", "differ in the columns 'w'"):
        points(path)


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (8, 3)},
        {"chunks": (8, 1), "zarr_format": 2},
        {"chunks": (4, 3), "shards": (8, 3)},
        {"chunks": (8, 1), "shards": (32, 2)},
        {"chunks": (8, 3), "shards": {"shape": (64, 3), "index_location": "start"}},
    ],
)
def test_a_half_written_store_is_refused(points, tmp_path, layout):
    path = tmp_path / "half.zarr"
    array = zarr.create_array(path, shape=POINTS.shape, dtype="f8", **layout)
    array[:24] = POINTS[:24]
    for X in (path, array):
        with refused(path, "lacks chunks of 16 rows, starting at row 24", "--allow-missing-chunks"):
            points(X)
    assert_array_equal(
        points.read(path, files=FileOptions(allow_missing_chunks=True)), np.vstack([POINTS[:24], np.zeros((16, 3))])
    )


@pytest.mark.parametrize("layout", [{"chunks": (8, 1)}, {"chunks": (8, 1), "shards": (16, 2)}])
def test_a_store_that_lacks_part_of_some_rows_is_refused(points, tmp_path, layout):
    array = zarr.create_array(tmp_path / "a.zarr", shape=POINTS.shape, dtype="f8", **layout)
    array[:, :2], array[:32, 2] = POINTS[:, :2], POINTS[:32, 2]
    with refused("lacks chunks of 8 rows, starting at row 32"):
        points(array)
    array[32:, 2] = POINTS[32:, 2]
    assert_array_equal(points.read(array), POINTS)


def test_a_store_that_a_worker_cannot_see_is_an_error(points, tmp_path):
    path = POINT_FORMS["zarr-3"](tmp_path)
    pickled = pickle.dumps(points(path, for_workers=True))
    path.rename(tmp_path / "elsewhere")
    with refused(path):
        pickle.loads(pickled).read(0, 1)


class TouchesFile:
    """Leaves a trace if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(points, tmp_path):
    folder, trace = tmp_path / "input", tmp_path / "trace"
    folder.mkdir()
    objects = np.array([TouchesFile(trace)])
    np.save(folder / "a.npy", objects)
    np.savez(folder / "a.npz", objects)
    (folder / "a.pkl").write_bytes(pickle.dumps(objects))
    for name, dtype in (("numbers.zarr", "f8"), ("text.zarr", str)):
        zarr.create_array(folder / name, shape=(1,), dtype=dtype, zarr_format=2)
        metadata = json.loads((folder / name / ".zarray").read_text())
        (folder / name / ".zarray").write_text(json.dumps(metadata | {"compressor": {"id": "pickle"}}))
        (folder / name / "0").write_bytes(pickle.dumps(objects))
    for path in folder.iterdir():
        for read in (points.read, read_labels):
            with refused(path, BINARY if path.suffix == ".pkl" else "pickle"):
                read(path)
    assert not trace.exists()


def write_workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.xml", "")


def write_two_arrays(path):
    with path.open("wb") as file:
        np.save(file, POINTS)
        np.save(file, POINTS)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("folder", Path.mkdir, "is a folder that holds neither Zarr metadata nor the parts of a table or an array."),
        ("a.xlsx", write_workbook, BINARY),
        ("a.fits", lambda path: path.write_bytes(b"SIMPLE  =    T".ljust(2880) + bytes(99)), BINARY),
        ("a.fcs", lambda path: path.write_bytes(b"FCS3.1\n" + POINTS.tobytes()), BINARY),
        ("a.bin", POINTS.tofile, BINARY),
        ("a.json", lambda path: FRAME.to_json(path, orient="records"), "cannot be read as JSON lines"),
        ("a.ply", lambda path: path.write_text("ply\nformat ascii 1.0\nend_header\n1 2 3\n"), "marked 'ply'"),
        ("a.mtx", lambda path: scipy.io.mmwrite(path, POINTS), "marked '%%MatrixMarket'"),
        ("a.npy", write_two_arrays, "holds more than one array"),
        ("a.npz", lambda path: np.savez(path, a=POINTS, b=POINTS), "a.npz/NAME."),
    ],
)
def test_other_files_are_named_for_what_they_are(points, tmp_path, name, write, message):
    write(tmp_path / name)
    with refused(tmp_path / name, message):
        points(tmp_path / name)


def test_a_mistyped_path_is_not_created(points, tmp_path):
    with refused(tmp_path / "typo/a.zarr", "does not exist."):
        points(tmp_path / "typo/a.zarr")
    assert list(tmp_path.iterdir()) == []
