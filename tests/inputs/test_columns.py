"""Which columns become features: labels and ids never do without the user's word."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from disco_dist import compare, tune
from disco_dist.api import build_tree, disco_score
from disco_dist.inputs import read_labellings
from disco_dist.scorer import DiscoScorer, WholeData
from tests import oracle
from tests.inputs.small_data import decoded, refused

_rng = np.random.default_rng(3)
X = _rng.normal(size=(200, 2))
SLICES, SHUFFLED = np.digitize(X[:, 0], [-2, 0, 1]) - 1, _rng.integers(0, 6, 200)
FRAME = pd.DataFrame(X, columns=["x", "y"])
PIXELS = pd.DataFrame(np.rint(100 * X + 500).astype(int), columns=["x", "y"])
RATINGS = pd.DataFrame(_rng.integers(1, 6, (200, 5)), columns=list("abcde"))
CHANNELS = pd.DataFrame(_rng.integers(200, 700, (200, 18))).add_prefix("M")
GROUPS = "that group the rows exactly as the labels do"


def right(labels, points=X):
    return pytest.approx(oracle.samples(np.asarray(points, float), labels).mean(), abs=1e-9)


def as_csv(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


@pytest.mark.parametrize(
    "column",
    [SHUFFLED, SHUFFLED.astype(float), SHUFFLED.astype(str), 1000 * SHUFFLED + 7, SHUFFLED > 2, SLICES],
    ids=["whole", "floats", "text", "gapped", "booleans", "noise"],
)
@pytest.mark.parametrize("saved", [False, True])
def test_a_column_with_the_groups_of_the_labels_is_refused(column, saved, tmp_path):
    frame, labels = FRAME.assign(dbscan=column), column.astype(int)
    points = as_csv(frame, tmp_path) if saved else frame
    with refused("text that looks like numbers" if column.dtype.kind == "U" and not saved else GROUPS, "--columns"):
        disco_score(points, labels)
    assert disco_score(points, label_column="dbscan") == right(labels)


@pytest.mark.parametrize("noise", ["noise", None])
def test_noise_may_be_written_otherwise_in_that_column(noise, tmp_path):
    with refused(GROUPS, "column 'run'"):
        disco_score(as_csv(FRAME.assign(run=np.where(SLICES < 0, noise, SLICES)), tmp_path), SLICES)


@pytest.mark.parametrize("others", [X, PIXELS], ids=["fractions", "whole"])
@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_renaming_clusters_changes_neither_score_nor_refusal(others, wrap):
    flag = np.sort(SHUFFLED % 2)
    stacked = np.column_stack([others, flag])
    for labels in (flag, 1 - flag, np.array(["a", "b"])[flag]):
        with refused(GROUPS, "column '2'", "--exclude-columns"):
            disco_score(wrap(stacked), labels)
        assert disco_score(wrap(stacked), labels, exclude_columns=[]) == right(flag, stacked)
        assert disco_score(wrap(stacked), labels, exclude_columns=[2]) == right(flag, others)
        assert disco_score(wrap(stacked), labels, columns=[0, 1, 2]) == right(flag, stacked)


def test_other_whole_numbers_in_an_array_are_features():
    stacked = np.column_stack([X, SHUFFLED, np.arange(200), np.zeros(200)])
    assert disco_score(stacked, np.sort(SLICES)) == right(np.sort(SLICES), stacked)
    assert disco_score([[0, 0], [0, 1], [5, 0], [5, 1]], [0, 0, 1, 1], min_points=2) == pytest.approx(0.8)


def test_no_labelling_of_a_comparison_is_a_feature_unasked():
    frame = FRAME.assign(a=SLICES, b=SHUFFLED, known=SHUFFLED // 2)
    with refused(GROUPS, "columns 'a', 'b', 'known'"):
        compare(frame, frame[["a", "b"]], truth=frame["known"])
    with refused(GROUPS, "columns '2', '3'"):
        compare(frame.to_numpy(), frame[["a", "b"]], "silhouette")
    table = compare(frame, label_column=["a", "b"], truth_column="known")
    assert table["disco"].to_dict() == {"a": right(SLICES), "b": right(SHUFFLED)}


@pytest.mark.parametrize(
    ("points", "column", "fact"),
    [
        (FRAME, SHUFFLED, "from 0 to 5"),
        (FRAME, SHUFFLED + 1.0, "from 1 to 6"),
        (FRAME, SHUFFLED + 2, "from 2 to 7"),
        (FRAME, np.where(SHUFFLED == 3, 0, SHUFFLED), "from 0 to 5"),  # with a cluster merged away
        (FRAME, np.where(SHUFFLED, 37 * SHUFFLED, -1), "from -1 to 185"),
        (FRAME, 50 * SLICES + 100, GROUPS),
        (FRAME, _rng.choice(10**6, 200, replace=False), "that never repeat in 200 rows"),
        (FRAME, 5 * 10**17 + np.arange(200), "of 16 digits or more"),
        (FRAME, 5001.0 + np.arange(200), "that count the rows"),
        (PIXELS, SHUFFLED, "from 0 to 5"),
        (PIXELS, _rng.permutation(200), "that count the rows"),
        (PIXELS, _rng.choice(10**9, 200, replace=False), "that never repeat in 200 rows"),
        (RATINGS, SHUFFLED, "from 0 to 5"),
        (CHANNELS, SHUFFLED, "from 0 to 5"),
        (CHANNELS, _rng.choice(10**6, 200, replace=False), "that never repeat in 200 rows"),
    ],
)
def test_a_column_like_labels_or_ids_needs_the_users_word(points, column, fact):
    frame = points.assign(other=column)
    with refused("points has whole numbers", f"{fact} in column 'other',", "--columns", "--exclude-columns"):
        disco_score(frame, SLICES)
    assert disco_score(frame, SLICES, columns=list(points)) == right(SLICES, points)
    assert disco_score(frame, SLICES, exclude_columns=["other"]) == right(SLICES, points)
    assert build_tree(frame, exclude_columns=[]).shape == frame.shape


@pytest.mark.parametrize("run", [build_tree, tune])
def test_without_labels_any_labelling_is_in_doubt(run):
    with refused("from -1 to 2 in column 'dbscan'"):
        run(FRAME.assign(dbscan=SLICES))


def test_ids_that_repeat_are_left_out_by_their_name(points):
    assert points(FRAME.assign(shop_id=1000 + 17 * SHUFFLED)).columns == ("x", "y")


@pytest.mark.parametrize("name", ["class", "label", "cluster", "id", "sample_id"])
def test_measurements_are_features_under_any_name(points, name):
    assert points(FRAME.assign(**{name: X[:, 0] ** 2})).columns == ("x", "y", name)


@pytest.mark.parametrize(
    "frame",
    [
        PIXELS,
        FRAME.assign(age=_rng.integers(18, 90, 200), member=SHUFFLED > 2, constant=1),
        FRAME.assign(population=np.append([0, 0], _rng.lognormal(9, 2, 198).astype(int))),
        FRAME.assign(mass=1e30 * X[:, 0]),
        pd.DataFrame(_rng.choice(10**6, (200, 2), replace=False)),
        RATINGS,
        load_digits(as_frame=True).data,
    ],
    ids=["coordinates", "mixed", "population", "huge floats", "distinct coordinates", "ratings", "digits"],
)
def test_ordinary_whole_numbers_are_features(points, frame, caplog):
    assert points(frame).shape == frame.shape
    assert caplog.messages == []


@pytest.mark.parametrize("size", [5000, 2])
def test_a_table_that_is_sorted_by_its_labels_is_judged_whole(points, monkeypatch, size):
    monkeypatch.setattr("disco_dist.inputs.tables.lookalikes._SAMPLE_ROWS", 500)
    monkeypatch.setattr("disco_dist.inputs.tables.table.MOST_ROWS_PER_BATCH", 999)
    with refused("in column 'run'"):
        points(pd.DataFrame({"x": _rng.random(20_000), "run": np.arange(20_000) // size}))


def test_a_scorer_takes_the_columns_that_the_estimator_took():
    frame = FRAME.assign(month=SHUFFLED + 1)
    search = GridSearchCV(KMeans(random_state=0), {"n_clusters": [3]}, scoring=DiscoScorer(), cv=WholeData()).fit(frame)
    assert search.best_score_ == right(search.best_estimator_.labels_, frame)


def test_a_labelling_is_told_from_ids_by_all_its_values(caplog):
    duplicates = np.minimum(np.arange(400), 300)
    frame = pd.DataFrame({"barcode": [f"c{row}" for row in range(400)], "entity_id": duplicates, "b": duplicates % 2})
    assert [name for name, _ in read_labellings(frame)] == ["entity_id", "b"]
    assert caplog.messages == ["Left out of the labellings, as ids: column 'barcode' of labels."]


def test_measurements_named_like_labels_are_not_taken_for_them():
    with refused("name the one that holds the labels"):
        decoded(pd.DataFrame({"class": X[:, 0], "run": SLICES}))
