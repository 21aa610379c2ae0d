"""A result's frame lines up with the pandas object that it came from."""

import numpy as np
import pandas as pd
import pytest

from disco_dist import tune
from disco_dist.api import build_tree
from disco_dist.report.exports import export_points
from disco_dist.report.page import write_report
from disco_dist.result import open_result
from tests import oracle
from tests.support.groups import Page, groups

POINTS, LABELS = groups()
EXPECTED = oracle.samples(POINTS, LABELS)
SHUFFLED = np.random.default_rng(0).permutation(300)
INDEXES = {
    "shuffled": pd.Index(SHUFFLED),
    "sliced": pd.RangeIndex(100, 700, 2),
    "text": pd.Index([f"cell {number}" for number in SHUFFLED], name="score"),
    "repeated": pd.Index(SHUFFLED % 7, name=0),
    "times": pd.date_range("2020-01-01", periods=300, freq="h", tz="Europe/Paris"),
    "categories": pd.CategoricalIndex(np.array(["b", "a", "c"])[SHUFFLED % 3]),
    "levels": pd.MultiIndex.from_arrays([SHUFFLED % 2, SHUFFLED.astype(str)], names=["run", None]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_scores_line_up_with_indexed_labels(index, tmp_path):
    tree, labels = build_tree(POINTS), pd.Series(LABELS, index)
    for result in (tree.score(labels), tree.score(labels, out=tmp_path), open_result(tmp_path)):
        frame = labels.to_frame("label")
        frame["s"] = result.to_frame()["score"]
        np.testing.assert_allclose(frame["s"], EXPECTED, atol=1e-9)
        pd.testing.assert_index_equal(result.to_frame([5, -1]).index, index[[5, -1]])
        pd.testing.assert_index_equal(result.worst_points(3).index, index[np.argsort(EXPECTED)[:3]])


@pytest.mark.parametrize("labels", [LABELS, pd.Series(LABELS)], ids=["array", "default index"])
def test_labels_without_an_index_of_their_own_take_that_of_the_points(labels):
    frame = pd.DataFrame(POINTS, SHUFFLED + 100, ["x", "y"])
    frame["s"] = build_tree(frame).score(labels).to_frame()["score"]
    np.testing.assert_allclose(frame["s"], EXPECTED, atol=1e-9)


def test_the_index_of_the_labels_comes_first():
    result = build_tree(pd.DataFrame(POINTS, SHUFFLED, ["x", "y"])).score(pd.Series(LABELS, INDEXES["text"]))
    pd.testing.assert_index_equal(result.to_frame().index, INDEXES["text"])


def test_tune_lines_up_with_its_frame():
    frame = pd.DataFrame(POINTS, SHUFFLED, ["x", "y"])
    tuning = tune(frame, algorithms="dbscan", eps=1.0)
    frame["label"] = tuning.result.to_frame()["label"]
    assert list(frame["label"]) == list(tuning.labels)


def test_an_index_of_mixed_objects_is_stored_as_text(tmp_path):
    index = pd.Index(["first", *range(299)])
    result = build_tree(POINTS).score(pd.Series(LABELS, index), out=tmp_path)
    pd.testing.assert_index_equal(result.to_frame().index, index)
    assert list(open_result(tmp_path).to_frame().index) == list(map(str, index))


def test_exports_and_the_report_give_row_numbers(tmp_path):
    result = build_tree(POINTS).score(pd.Series(LABELS, INDEXES["levels"]))
    export_points(result, tmp_path / "a.csv")
    write_report(result, tmp_path / "a.html")
    assert list(pd.read_csv(tmp_path / "a.csv")["row"]) == list(range(300))
    assert Page(tmp_path / "a.html").tables["noise"][1][0] == str(np.where(LABELS < 0, EXPECTED, 1).argmin())
    assert result.summary["noise_bar"] == build_tree(POINTS).score(LABELS).summary["noise_bar"]
