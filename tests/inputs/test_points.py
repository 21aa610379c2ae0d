import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal
from sklearn.metrics import pairwise_distances

from disco_dist.metrics import Cosine, Euclidean
from disco_dist.options import with_defaults
from disco_dist.reading import open_new_points
from disco_dist.space.space import Space
from disco_dist.storage.scratch import Scratch
from tests.inputs.forms import FRAME, SPARK_VECTORS
from tests.inputs.small_data import LABELS, NAMES, POINTS, decoded, refused, whole

NANOSECONDS = 1_700_000_000_000_000_001 + np.array([0, 7, -3, 1000])


class Endless:
    """Like AnnData, it has a length, and each of its items is another such object."""

    def __len__(self):
        return 100

    def __getitem__(self, item):
        raise AssertionError("NumPy is going through it")


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, da.from_array])
@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("?", "f4"), ("u1", "f4"), ("i2", "f4"), ("f2", "f4"), ("f4", "f4"), ("i4", "f8"), ("u8", "f8"), ("f8", "f8")],
)
def test_float32_only_where_it_is_exact(points, wrap, dtype, expected):
    X = np.array([[0, 255], [200, 1]]).astype(dtype)
    rows = points.read(wrap(X))
    assert rows.dtype == expected
    assert_array_equal(rows, X)


@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series, da.from_array])
def test_a_vector_is_one_feature(points, wrap):
    assert_array_equal(points.read(wrap(POINTS[:, 0])), POINTS[:, :1])


@pytest.mark.parametrize(
    "X",
    [
        [[1, None], [3, np.inf]],
        np.ma.array([[1, 99], [3, np.inf]], mask=[[0, 1], [0, 0]]),
        pd.DataFrame({"a": [1, 3], "b": pd.array([None, np.inf], dtype="Float64")}),
        pl.DataFrame({"a": [1, 3], "b": [None, np.inf]}),
    ],
)
def test_values_that_are_not_finite_pass_through(points, X):
    assert_array_equal(points.read(X), [[1, np.nan], [3, np.inf]])


def test_a_missing_vector_is_a_row_of_nan(points):
    X = pl.DataFrame({"v": [None, [1, 2], [3, None]]})
    assert_array_equal(points.read(X), [[np.nan, np.nan], [1, 2], [3, np.nan]])


LONG_NUMBER_FORMS = {
    "array": lambda write: np.column_stack([NANOSECONDS, [5, 6, 7, 8]]),
    "unsigned": lambda write: np.column_stack([NANOSECONDS, [5, 6, 7, 8]]).astype(np.uint64),
    "dask": lambda write: da.from_array(np.column_stack([NANOSECONDS, [5, 6, 7, 8]]), chunks=2),
    "list": lambda write: [[time, 5.0 + row] for row, time in enumerate(NANOSECONDS.tolist())],
    "frame": lambda write: pd.DataFrame({"time": NANOSECONDS, "x": [5.0, 6, 7, 8]}),
    "csv": lambda write: write("time,x\n" + "".join(f"{time},{5 + row}\n" for row, time in enumerate(NANOSECONDS))),
}


@pytest.mark.parametrize("form", LONG_NUMBER_FORMS)
def test_long_whole_numbers_are_moved_or_refused(points, csv_file, form):
    X = LONG_NUMBER_FORMS[form](csv_file)
    assert_array_equal(points.read(X), [[0, 5], [7, 6], [-3, 7], [1000, 8]])
    with refused("1700000000000000001, which has more digits than a 64-bit float keeps"):
        points.read(X, metric=Cosine)


@pytest.mark.parametrize("for_workers", [False, True])
@pytest.mark.parametrize("form", LONG_NUMBER_FORMS)
def test_origins_are_told_and_can_be_imposed(points, csv_file, tmp_path, form, for_workers):
    X, first = LONG_NUMBER_FORMS[form](csv_file), int(NANOSECONDS[0])
    assert points(X, for_workers=for_workers).origins == (first, 0)
    source = points(X, origins=(first - 10, 2), for_workers=for_workers)
    assert source.origins == (first - 10, 2)
    assert_array_equal(whole(source), [[10, 3], [17, 4], [7, 5], [1010, 6]])
    source = points(X, origins=(), for_workers=for_workers)
    assert source.origins is None
    assert_array_equal(whole(source)[:, 0], NANOSECONDS.astype(float))
    space = Space(Euclidean(), 3, omits_rows=False, origins=[first, 0, 0])
    with Scratch.inside(tmp_path) as staging, refused("has 2 columns, but the clustered points had 3"):
        open_new_points(X, space, with_defaults({"client": False}), staging, for_workers=for_workers)


@pytest.mark.parametrize("wrap", [np.asarray, np.ma.array, pd.DataFrame, lambda X: pd.Series(list(X))])
@pytest.mark.parametrize(("dtype", "value"), [("f8", 2**60), ("f4", 2**60), ("O", 2.0**60), ("i2", 5), ("i8", 5)])
def test_origins_are_imposed_on_floats_and_small_integers(points, wrap, dtype, value):
    rows = points.read(wrap(np.array([[value, 7]], dtype)), origins=(2**60 + 1, 0))
    assert_array_equal(rows, [[float(int(value) - 2**60 - 1), 7]])


@pytest.mark.parametrize("n_missing", [1, 20])
def test_long_whole_numbers_beside_missing_ones_keep_their_digits(points, small_blocks, n_missing):
    X = pd.DataFrame({"time": pd.array([*[None] * n_missing, *NANOSECONDS], dtype="Int64")})
    assert_array_equal(points.read(X).ravel(), [*[np.nan] * n_missing, 0, 7, -3, 1000])


def test_long_whole_numbers_too_far_apart_are_refused(points):
    with refused(2**63 - 1, "coarser unit"):
        points.read(np.array([[-(2**63)], [2**63 - 1]]))


def test_long_whole_numbers_that_a_float_holds_are_taken(points):
    assert_array_equal(points.read(np.array([[2**60], [1]]), metric=Cosine), [[2.0**60], [1]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "points has no rows."),
        (np.empty((3, 0)), "points has no columns."),
        (FRAME[:0], "points has no rows."),
        (np.zeros((4, 2, 2)), "shape (4, 2, 2) but must have a row per point"),
        (3.0, "shape ()"),
        ([[1, 2], [3]], "points has rows of different lengths."),
        ([[1, "a"]], "points holds 'a', which is a str and not a real number."),
        (np.array([["1", "2"]]), "points holds text"),
        (POINTS + 1j, "complex128; points must be real numbers."),
        (Endless(), "must be an array, a list, a data frame or a path, not Endless."),
        (pairwise_distances(POINTS.astype(np.float32)), "like a matrix of distances; pass --metric 'precomputed'"),
        (pd.DataFrame(pairwise_distances(POINTS)), "like a matrix of distances"),
        (None, "must be an array, a list, a data frame or a path, not NoneType."),
        (iter([[1, 2]]), "not list_iterator."),
        ("", "points is an empty path."),
        (da.from_array(POINTS).map_blocks(scipy.sparse.csr_matrix), "convert it to one of SciPy's"),
        (FRAME.astype(pd.SparseDtype(float)), "column 'x' of points is sparse"),
        (pd.DataFrame({"name": ["a", "b"]}), "no column of numbers to use as points; its columns are 'name'."),
        (FRAME.assign(zip="01234"), "column 'zip' of points is text that looks like numbers"),
        (FRAME.assign(step=range(40)), "that count the rows in column 'step'"),
        (FRAME.assign(v=list(POINTS)), "column 'v' of points holds vectors, and other columns hold numbers too"),
        (pl.DataFrame({"v": [[1, 2], [3]]}), "vector of length 1 in row 1 where the first has 2"),
        ({"a": POINTS, "b": POINTS}, "does not say which array is the points; it holds 'a', 'b'."),
    ],
)
def test_unusable_points(points, X, message):
    with refused(message):
        points(X)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((10**9 + 1, 2), "has 1,000,000,001 rows; the limit is 1,000,000,000."),
        ((2, 65_537), "has 65,537 columns; the limit is 65,536."),
    ],
)
def test_limits_are_enforced_before_reading(points, shape, message):
    for X in (np.broadcast_to(0.0, shape), zarr.create_array({}, shape=shape, dtype="f4"), da.zeros(shape)):
        with refused(message):
            points(X, for_workers=True)
    assert points.n_staged == 0


def test_columns_are_taken_in_the_order_given(points):
    source = points(FRAME, columns=["z", "X"])
    assert source.columns == ("z", "x")
    assert_array_equal(whole(source), POINTS[:, [2, 0]])


def test_named_columns_are_used_whatever_they_look_like(points):
    frame = pd.DataFrame({"id": range(6), "zip": "01234", "grade": pd.Categorical([7] * 6)})
    assert_array_equal(points.read(frame, columns=list(frame))[5], [5, 1234, 7])


def test_label_columns_are_no_features(points):
    frame = FRAME.assign(first=LABELS, second=LABELS)
    assert points(frame, label_column=["first", "second", "in another file"]).columns == NAMES


def test_an_array_has_columns_by_position(points):
    X = np.column_stack([POINTS, LABELS])
    assert_array_equal(points.read(X, label_column="3"), POINTS)
    assert_array_equal(points.read(X, columns=["2", "0"]), POINTS[:, [2, 0]])
    assert decoded(X, column="3") == decoded(LABELS)


def test_columns_left_out_are_logged(points, caplog):
    points(FRAME.assign(name="a", CustomerID=range(40), cluster=LABELS))
    assert caplog.messages == [
        "Left out of the points, as text: 'name'; --columns chooses otherwise.",
        "Left out of the points, as named like ids: 'CustomerID'; --columns chooses otherwise.",
        "Left out of the points, as named like labels: 'cluster'; --columns chooses otherwise.",
    ]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (FRAME, {"columns": ["w"]}, "points has no column 'w'; its columns are 'x', 'y', 'z'."),
        (FRAME, {"columns": []}, "--columns names no column."),
        (FRAME, {"columns": ["x", "x"]}, "--columns names 'x' more than once."),
        (FRAME, {"columns": ["x"], "label_column": "x"}, "holds the labels, so it cannot be in --columns too."),
        (FRAME.set_axis(["x", "x", "z"], axis=1), {"columns": ["x"]}, "points has 2 columns named 'x'"),
        (FRAME.assign(day=pd.Timestamp(0)), {"columns": ["day"]}, "column 'day' of points holds values of type time"),
        (POINTS, {"columns": ["x"]}, "no column 'x'; it is an array, whose columns go by 0 to 2."),
    ],
)
def test_unusable_columns(points, X, options, message):
    with refused(message):
        points(X, **options)


def test_a_partitioned_folder_has_its_keys_as_a_column(points, tmp_path):
    FRAME.assign(kind=LABELS).to_parquet(tmp_path / "parts", partition_cols=["kind"], index=False)
    rows = points.read(tmp_path / "parts", label_column="kind")
    label_of = {tuple(row): label for row, label in zip(POINTS, decoded(LABELS.astype(str)), strict=True)}
    assert len(rows) == len(POINTS)
    assert decoded(tmp_path / "parts", column="kind") == [label_of[tuple(row)] for row in rows]


def test_parts_of_different_precision_are_read_at_the_higher(points, tmp_path):
    (tmp_path / "parts").mkdir()
    pd.DataFrame({"x": np.float32([0.5])}).to_parquet(tmp_path / "parts/0.parquet")
    pd.DataFrame({"x": [0.1]}).to_parquet(tmp_path / "parts/1.parquet")
    assert_array_equal(points.read(tmp_path / "parts"), [[0.5], [0.1]])


def test_a_wide_row_group_is_read_some_columns_at_a_time(points, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("disco_dist.inputs.formats.arrow_files._MOST_COLUMNS_AT_ONCE", 2)
    monkeypatch.setattr("disco_dist.inputs.formats.arrow_files._LARGE_ROW_GROUP_BYTES", 1)
    FRAME.assign(kind=pd.Categorical(LABELS.astype(str))).to_parquet(tmp_path / "a.parquet", row_group_size=25)
    assert_array_equal(points.read(tmp_path / "a.parquet"), POINTS)
    assert_array_equal(points.read(tmp_path / "a.parquet", columns=["z", "x", "y"]), POINTS[:, [2, 0, 1]])


@pytest.mark.parametrize("order", ["C", "F", "zarr"])
def test_a_few_columns_of_a_wide_file_take_little_memory(points, tmp_path, order, monkeypatch):
    monkeypatch.setattr("disco_dist.inputs.matrices.matrix._VALUES_PER_BLOCK", 50_000)
    X, path = np.random.default_rng(0).random((10_000, 200)), tmp_path / "wide.npy"
    if order == "zarr":
        zarr.create_array(path := tmp_path / "wide.zarr", data=X, chunks=(100, 200))
    else:
        np.save(path, X.copy(order))
    source = points(path, columns=["7", "1"])
    tracemalloc.start()
    try:
        rows = source.read(33, 9_999)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_array_equal(rows, X[33:9_999, [7, 1]])
    assert peak < X.nbytes / 5


def test_a_structured_file_may_have_many_fields(points, tmp_path):
    X = np.random.default_rng(0).random((3, 800))
    np.save(tmp_path / "a.npy", np.rec.fromarrays(X.T, names=[f"feature_{number}" for number in range(800)]))
    assert_array_equal(points.read(tmp_path / "a.npy"), X)


def test_sparse_spark_vectors_are_made_dense_a_few_rows_at_a_time(points, monkeypatch):
    monkeypatch.setattr("disco_dist.inputs.tables.table.VALUES_PER_BATCH", 12)
    rows = [{"type": 0, "size": 6, "indices": [row], "values": [2.5]} for row in range(5)]
    vectors = pa.array([*rows, None], SPARK_VECTORS.type)
    assert_array_equal(points.read(pa.table({"v": vectors})), [*2.5 * np.eye(5, 6), [np.nan] * 6])
