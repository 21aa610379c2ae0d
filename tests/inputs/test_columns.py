"""Which columns become features: labels and ids never do without the user's word."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from disco_dist import DiscoScorer, WholeData, build_tree, compare, disco_score, tune
from disco_dist.inputs import read_labellings, read_labels
from tests import oracle
from tests.inputs.small_data import decoded, refused

_rng = np.random.default_rng(3)
X = _rng.normal(size=(200, 2))
SLICES, SHUFFLED = np.digitize(X[:, 0], [-2, 0, 1]) - 1, _rng.integers(0, 6, 200)
FRAME = pd.DataFrame(X, columns=["x", "y"])
PIXELS = pd.DataFrame(np.rint(100 * X + 500).astype(int), columns=["x", "y"])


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
def test_a_column_that_holds_the_labels_is_no_feature(column, saved, tmp_path, caplog):
    frame = FRAME.assign(dbscan=column)
    labels = column.astype(int)
    assert disco_score(as_csv(frame, tmp_path) if saved else frame, frame["dbscan"]) == right(labels)
    assert "as the labels: 'dbscan'" in caplog.text


@pytest.mark.parametrize("noise", ["noise", None])
def test_noise_may_be_written_otherwise_in_that_column(noise, tmp_path):
    assert disco_score(as_csv(FRAME.assign(run=np.where(SLICES < 0, noise, SLICES)), tmp_path), SLICES) == right(SLICES)


def test_labels_stacked_beside_an_array_are_no_feature(tmp_path):
    np.save(tmp_path / "a.npy", stacked := np.column_stack([SHUFFLED, X]))
    assert disco_score(stacked, SHUFFLED) == disco_score(tmp_path / "a.npy", SHUFFLED) == right(SHUFFLED)
    assert disco_score(stacked, SLICES) == right(SLICES, stacked)
    assert disco_score(stacked, SHUFFLED, columns=[0, 1, 2]) == right(SHUFFLED, stacked)


def test_no_labelling_of_a_comparison_is_a_feature():
    frame = FRAME.assign(a=SLICES, b=SHUFFLED, known=SHUFFLED // 2)
    table = compare(frame, frame[["a", "b"]], truth=frame["known"])
    assert table["disco"].to_dict() == {"a": right(SLICES), "b": right(SHUFFLED)}
    alone = [compare(points, frame[["a", "b"]], "silhouette", truth=frame["known"]) for points in (frame, X)]
    assert alone[0].equals(alone[1])


@pytest.mark.parametrize(
    ("points", "column", "kind"),
    [
        (FRAME, SHUFFLED, "labels"),
        (FRAME, SHUFFLED + 1.0, "labels"),
        (FRAME, np.where(SHUFFLED, 37 * SHUFFLED, -1), "labels"),
        (FRAME, 50 * SLICES + 100, "labels"),  # the given ones, under other numbers
        (FRAME, _rng.choice(10**6, 200, replace=False), "ids"),
        (FRAME, 5 * 10**17 + np.arange(200), "ids"),
        (FRAME, 5001.0 + np.arange(200), "ids"),
        (PIXELS, SHUFFLED, "labels"),
        (PIXELS, _rng.permutation(200), "ids"),
        (PIXELS, _rng.choice(10**9, 200, replace=False), "ids"),
    ],
)
def test_a_column_that_looks_like_labels_or_ids_needs_the_users_word(points, column, kind):
    frame = points.assign(other=column)
    with refused(f"seems to hold {kind} in 'other'", "--columns", "--exclude-columns"):
        disco_score(frame, SLICES)
    assert disco_score(frame, SLICES, columns=["x", "y"]) == right(SLICES, points)
    assert disco_score(frame, SLICES, exclude_columns=["other"]) == right(SLICES, points)
    assert build_tree(frame, exclude_columns=[]).shape == (200, 3)


@pytest.mark.parametrize("run", [build_tree, tune])
def test_without_labels_any_labelling_is_in_doubt(run):
    with refused("seems to hold labels in 'dbscan'"):
        run(FRAME.assign(dbscan=SLICES))


def test_ids_that_repeat_are_in_doubt_by_their_name(points):
    with refused("ids in 'shop_id'"):
        points(FRAME.assign(shop_id=1000 + 17 * SHUFFLED))


@pytest.mark.parametrize("name", ["class", "label", "cluster", "id", "sample_id"])
def test_measurements_are_features_under_any_name(points, name):
    assert points(FRAME.assign(**{name: X[:, 0] ** 2})).columns == ("x", "y", name)


@pytest.mark.parametrize(
    "frame",
    [
        PIXELS,
        FRAME.assign(age=_rng.integers(18, 90, 200), member=SHUFFLED > 2, constant=1),
        pd.DataFrame(_rng.choice(10**6, (200, 2), replace=False)),
        pd.DataFrame(_rng.integers(1, 6, (200, 5))),
        load_digits(as_frame=True).data,
    ],
    ids=["coordinates", "mixed", "distinct coordinates", "ratings", "digits"],
)
def test_ordinary_whole_numbers_are_features(points, frame):
    assert points(frame).shape == frame.shape


def test_lookalikes_among_their_like_are_named(points, caplog):
    points(pd.DataFrame({"taste": SHUFFLED, "smell": SHUFFLED[::-1]}))
    assert caplog.messages == [
        "Used as features, though they may be labels: 'taste', 'smell'; --columns chooses otherwise."
    ]


def test_a_table_that_is_sorted_by_its_labels_is_judged_whole(points, monkeypatch):
    monkeypatch.setattr("disco_dist.inputs.tables.lookalikes._SAMPLE_ROWS", 500)
    monkeypatch.setattr("disco_dist.inputs.tables.table.MOST_ROWS_PER_BATCH", 999)
    labels = np.arange(20_000) // 5000
    frame = pd.DataFrame({"x": _rng.random(20_000), "run": labels})
    with refused("labels in 'run'"):
        points(frame)
    assert points(frame, labellings=[read_labels(labels)]).columns == ("x",)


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
