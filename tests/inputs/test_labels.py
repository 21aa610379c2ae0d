import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from disco_dist.comparison.given_labellings import GivenLabellings
from disco_dist.inputs import FileOptions, read_labellings, read_labels, without_rows
from disco_dist.kernels.codes import NOISE, OMITTED
from tests.inputs.small_data import LABELS, POINTS, decoded, refused


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("span", [3, 255])
def test_ids_at_the_ends_of_their_dtype(dtype, span):
    limits = np.iinfo(dtype)
    for lowest in (limits.min, limits.max - span):
        labels = np.array([lowest + span, lowest + span - 1, lowest] * 100, dtype=dtype)
        read = read_labels(labels)
        assert_array_equal(read.names[read.codes], labels)
        assert read.names.tolist() == [lowest, lowest + span - 1, lowest + span]


@pytest.mark.parametrize(
    ("labels", "noise_label", "expected"),
    [
        ([0, 1, -1], 0, [None, 1, -1]),
        ([0, 1, -1], "0", [None, 1, -1]),
        ([0.0, 1.0], np.int64(0), [None, 1]),
        (["0", "1"], 0, [None, "1"]),
        ([0, -1], None, [0, -1]),
        ([0, -1], "-1", [0, None]),
        ([0, -1], "outlier", [0, -1]),
        ([True, False], -1, [True, False]),
        ([True, False], "0", [True, None]),
        (["-1", "noise", "NOISE", "NA"], -1, [None, None, None, "NA"]),
        (["noise", "speech", "none"], "none", ["noise", "speech", None]),
        (["1.1", "1.10"], -1, ["1.1", "1.10"]),
        ([1, "a", -1], -1, ["1", "a", None]),
        ([1.0, np.nan], "nan", [1, None]),
        (["a", None], np.nan, ["a", None]),
        (np.uint8([0, 255]), 255, [0, None]),
        (np.uint64([0, 2**64 - 1]), str(2**64 - 1), [0, None]),
        ([-1, -1], -1, [None, None]),
        (["noise"], -1, [None]),
    ],
)
def test_noise(labels, noise_label, expected):
    assert decoded(labels, noise_label=noise_label) == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0.5], "labels has '0.5' in row 1; labels must be whole numbers or text."),
        ([0, np.inf], "labels has 'inf' in row 1"),
        (["a", 0.5], "labels has '0.5' in row 1"),
        ([0, np.nan, np.nan], "labels has 2 missing labels, the first in row 1"),
        (["a", None], "1 missing label, the first in row 1"),
        (["a", np.nan], "1 missing label, the first in row 1"),
        (["a", ""], "1 missing label, the first in row 1"),
        (["0.0", "nan"], "1 missing label, the first in row 1"),
        (np.array([0, pd.NA]), "1 missing label, the first in row 1"),
        (np.ma.array([0, 1], mask=[0, 1]), "1 missing label, the first in row 1"),
        (pd.Categorical(["a", None]), "1 missing label, the first in row 1"),
        (pl.Series([0, None]), "1 missing label, the first in row 1"),
        (LABELS.astype(np.uint8), "is uint8 and holds 255, which looks like a wrapped -1; pass --noise-label 255"),
        (pd.Series(LABELS.astype(np.uint64)), "(noise_label=18446744073709551615)"),
        (POINTS, "labels has shape (40, 3); pass one label per point"),
        (5, "labels has shape ()"),
        ([], "labels has no rows."),
        ([1j], "complex128; labels must be whole numbers or text."),
        (pd.Series([[1], [2]]), "pass one number or text per point."),
        (np.broadcast_to(0, 10**9 + 1), "the limit is 1,000,000,000."),
    ],
)
def test_unusable_labels(labels, message):
    with refused(message):
        read_labels(labels)


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series])
def test_length_must_match(wrap):
    with refused("labels has 900 rows but points has 1,000; pass one label per point."):
        decoded(wrap(np.zeros(900)), n_rows=1000)


def test_rows_are_counted_across_blocks(small_blocks):
    with refused("'0.5' in row 50"):
        read_labels(np.append(np.arange(50), 0.5))


def test_the_users_array_is_left_alone():
    labels = np.int32([5, 7, -1])
    read_labels(labels)
    assert labels.tolist() == [5, 7, -1]


def test_labels_that_look_alike_are_logged(caplog):
    assert decoded(["North", "north"]) == ["North", "north"]
    assert caplog.messages == ["labels has 'North' and 'north', which count as two clusters."]


def test_labels_that_all_differ_are_logged(caplog):
    read_labels(np.arange(20))
    assert caplog.messages == ["labels gives every point a cluster of its own, as row names would."]


def test_encoding_takes_little_more_memory_than_its_result():
    labels = np.arange(10_000_000) % 1000 - 1
    tracemalloc.start()
    try:
        codes = read_labels(labels).codes
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(codes, labels)
    assert peak < 1.5 * codes.nbytes


def test_omitted_rows_take_their_clusters_with_them():
    labels = read_labels([4, -3, -1, 9, -2, 4, -1])
    before = labels.codes.copy()
    kept = without_rows(labels, np.array([0, 1, 0, 0, 1, 1, 1], dtype=bool))
    assert kept.codes.tolist() == [0, OMITTED, NOISE, 1, OMITTED, OMITTED, OMITTED]
    assert kept.names.tolist() == [4, 9]
    assert_array_equal(labels.codes, before)


def codes_by_name(source, **options):
    return {name: labels.codes.tolist() for name, labels in read_labellings(source, **options)}


def test_several_labellings(tmp_path):
    both = {"a": [0, 1, -1], "b": [1, 1, 0]}
    frame = pd.DataFrame(both)
    frame.to_csv(tmp_path / "both.csv")
    frame.to_parquet(tmp_path / "both.parquet")
    np.savez(tmp_path / "both.npz", points=POINTS, **both)
    for source in (both, frame, *tmp_path.iterdir()):
        assert codes_by_name(source) == both
        assert codes_by_name(source, columns=["b"]) == {"b": both["b"]}
    assert codes_by_name(frame.to_numpy()) == {"0": both["a"], "1": both["b"]}


def test_a_single_labelling_is_named_after_its_file(tmp_path):
    np.save(tmp_path / "kmeans.npy", [0, 1])
    np.savez(tmp_path / "optics.npz", [0, 1])
    pd.DataFrame({"label": [0, 1]}).to_csv(tmp_path / "dbscan.csv.gz")
    sources = [*sorted(tmp_path.iterdir()), [0, 1], pd.Series([0, 1], name="mine")]
    for source, name in zip(sources, ("dbscan", "kmeans", "optics", "labels", "mine"), strict=True):
        given = GivenLabellings(source, None, -1, FileOptions())
        assert (len(list(given.read())), given.names) == (1, [name])


def test_labellings_are_read_one_at_a_time():
    labellings = read_labellings({"good": [0, 1], "bad": [0, 0.5]})
    assert next(labellings)[0] == "good"
    with refused("Labelling 'bad': labels has '0.5' in row 1"):
        next(labellings)


@pytest.mark.parametrize("labels", [[0.0, -1, np.nan, 1], ["a", "-1", None, "b"], ["a", "noise", None, "b"]])
def test_missing_labels_join_the_noise_and_do_not_displace_it(labels):
    assert read_labels(labels, noise_label="nan").codes.tolist() == [0, -1, -1, 1]
