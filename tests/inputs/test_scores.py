"""Inputs through the whole pipeline, against the oracle."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import HDBSCAN

from disco_dist import compare
from disco_dist.api import build_tree, disco_samples, disco_score
from disco_dist.cli.main import main
from disco_dist.verification import verify
from tests import oracle
from tests.inputs.forms import FRAME, LABEL_FORMS, POINT_FORMS
from tests.inputs.small_data import LABELS, POINTS, refused

CITIES = Path(__file__).parents[3] / "shared/data/cities.csv"
EXPECTED = oracle.samples(POINTS, LABELS)
DEGREES = POINTS[:, :2] * [6, 14]


def assert_scores(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["score", *map(str, arguments), "--json"])
        output = capsys.readouterr()
        assert stopped.value.code == 0, output.err
        return json.loads(output.out)

    return run


@pytest.mark.parametrize("form", POINT_FORMS)
def test_each_form_of_points(form, tmp_path):
    assert_scores(disco_samples(POINT_FORMS[form](tmp_path), LABELS), EXPECTED)


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_each_form_of_labels(form, tmp_path):
    assert_scores(disco_samples(POINTS, LABEL_FORMS[form](tmp_path)), EXPECTED)


def test_two_unit_squares(csv_file, command):
    square = [(0, 0), (0, 1), (1, 0), (1, 1)]
    rows = [f"{x + shift};{y + shift};{label}\r\n" for label, shift in ((1, 0), (2, 9)) for x, y in square]
    summary = command(csv_file("\ufeffx;y;kind\r\n" + "".join(rows)), "--label-column", "kind", "--min-points", 2)
    assert summary["score"] == pytest.approx(0.91161165, abs=1e-8)
    assert summary["columns"] == ["x", "y"]


def test_a_table_from_r(csv_file, command):
    path = csv_file(FRAME.assign(group=LABELS + 1, site="north").set_axis(range(1, 41)).to_csv())
    summary = command(path, "--label-column", "group", "--noise-label", "0")
    assert summary["score"] == pytest.approx(EXPECTED.mean(), abs=1e-9)
    assert (summary["columns"], summary["n_noise"]) == (["x", "y", "z"], 10)


@pytest.mark.skipif(not CITIES.exists(), reason="the shared data is absent")
@pytest.mark.parametrize(("metric", "expected"), [("geographic", 0.0048328054), ("euclidean", -0.0157113722)])
def test_cities(command, metric, expected):
    summary = command(CITIES, "--label-column", "country", "--metric", metric)
    assert summary["score"] == pytest.approx(expected, abs=1e-10)
    assert summary["n_clusters"] == 246


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_hdbscan_on_rows_that_are_not_finite():
    X = POINTS.copy()
    X[3, 0], X[8, 1] = np.nan, np.inf
    labels = HDBSCAN().fit_predict(X)
    assert labels[[3, 8]].tolist() == [-3, -2]
    with refused("2 rows", "row 3"):
        disco_samples(X, labels)
    scores = disco_samples(X, labels, nan_policy="omit")
    finite = np.isfinite(X).all(axis=1)
    assert np.isnan(scores[~finite]).all()
    assert_scores(scores[finite], oracle.samples(X[finite], labels[finite]))
    assert disco_score(X, labels, nan_policy="omit") == pytest.approx(scores[finite].mean())


@pytest.mark.parametrize(
    ("metric", "X"),
    [("cosine", POINTS), ("manhattan", POINTS), ("haversine", np.radians(DEGREES)), ("geographic", DEGREES)],
)
def test_metrics(metric, X):
    assert_scores(disco_samples(X, LABELS, metric=metric), oracle.samples(X, LABELS, metric=metric))


@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("cosine", POINTS * (np.arange(40) != 7)[:, np.newaxis], "row 7 of points is all zeros"),
        ("haversine", DEGREES, "looks like degrees"),
        ("geographic", DEGREES[:, ::-1], "latitude beyond 90 degrees"),
        ("geographic", POINTS, "needs 2 columns"),
    ],
)
def test_points_that_a_metric_cannot_measure(metric, X, message):
    with refused(message):
        disco_score(X, LABELS, metric=metric)


@pytest.mark.parametrize(
    "X",
    [
        POINTS + 1e9,
        POINTS * 1e160,
        POINTS * 1e-160,
        (16 * POINTS + 100).clip(0, 255).astype(np.uint8),
        np.vstack([POINTS[:-1], [1e12, 0, 0]]),
        POINTS[np.arange(40) % 6],
    ],
    ids=["moved", "huge", "tiny", "pixels", "outlier", "duplicates"],
)
def test_awkward_numbers(X):
    assert_scores(disco_samples(X, LABELS), oracle.samples(X, LABELS))


@pytest.mark.parametrize(
    "names",
    [
        *(("lat", "lon"), ("Latitude", "Longitude"), ("pickup_lat", "pickup_lng"), ("startLat", "startLon")),
        *(("decimalLatitude", "decimalLongitude"), ("dec", "ra"), ("DE_ICRS", "RA_ICRS"), ("DEJ2000", "RAJ2000")),
        *(("GLAT", "GLON"), ("lat1", "lon1"), ("phi", "lon")),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("chosen", [False, True])
def test_latitude_and_longitude_go_by_their_names(names, order, chosen):
    table = pd.DataFrame(DEGREES, columns=names).iloc[:, ::order]
    options = {"metric": "geographic", "columns": list(table) if chosen else None}
    assert_scores(disco_samples(table, LABELS, **options), oracle.samples(DEGREES, LABELS, metric="geographic"))


def test_every_command_reads_longitude_first_alike():
    table = pd.DataFrame(DEGREES, columns=["lat", "lon"])
    both = table, table[["lon", "lat"]]
    sampled = [verify(each, LABELS, sample=30, metric="geographic")["score"] for each in both]
    classic = [compare(each, {"a": LABELS}, indices=["silhouette"], metric="geographic") for each in both]
    assert sampled[0] == sampled[1]
    assert classic[0].equals(classic[1])


def test_x_and_y_on_the_globe_must_be_put_in_order():
    table = pd.DataFrame(DEGREES[:, ::-1], columns=["X", "Y"])
    with refused("on a map x is the longitude", "--columns Y,X"):
        disco_score(table, LABELS, metric="geographic")
    scores = disco_samples(table, LABELS, metric="geographic", columns=["Y", "X"])
    assert_scores(scores, oracle.samples(DEGREES, LABELS, metric="geographic"))


def test_the_encoding_reaches_points_and_labels(csv_file, command):
    path = csv_file(FRAME.assign(kind=LABELS).to_csv(sep="\t", index=False).encode("utf-16"))
    assert command(path, "--label-column", "kind", "--encoding", "utf-16")["score"] == pytest.approx(EXPECTED.mean())
    tree = build_tree(path, label_column="kind", encoding="utf-16")
    assert_scores(tree.score(path, label_column="kind").samples, EXPECTED)
    assert_scores(build_tree(POINTS).score(path, label_column="kind", encoding="utf-16").samples, EXPECTED)


def test_labels_with_the_index_of_the_points_in_another_order_are_not_paired_silently():
    frame = FRAME.set_axis([f"cell {row}" for row in range(40)])
    labels = pd.Series(LABELS, frame.index).sort_values()
    with refused("labels has the index of points in another order"):
        disco_score(frame, labels)
    assert_scores(disco_samples(frame, labels.loc[frame.index]), EXPECTED)
    for points, shuffled in ((FRAME[::-1], pd.Series(LABELS)), (FRAME, pd.Series(LABELS).sort_values())):
        with refused("in another order"):
            disco_score(points, shuffled)
        with refused("in another order"):
            build_tree(points).score(shuffled)
        assert disco_score(points, shuffled.loc[points.index]) == pytest.approx(EXPECTED.mean())
