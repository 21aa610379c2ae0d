"""What a cluster is: exemplars, medians and ranges, and the user's own map."""

import numpy as np
import pandas as pd
import pytest

from disco_dist.api import build_tree
from disco_dist.report import plots, profiles
from disco_dist.report.page import write_report
from disco_dist.report.profiles import describe_clusters
from disco_dist.storage import result_store
from tests import oracle
from tests.support.clustering import clumps
from tests.support.scoring import invoke

POINTS, LABELS = clumps(300, 3)
FRAME = pd.DataFrame(POINTS * [1, 60, 1000], columns=["x", "<b>minutes", "miles"])


def test_exemplars_have_the_least_mean_distance_to_their_cluster(monkeypatch):
    monkeypatch.setattr(result_store, "CHUNK_ROWS", 40)
    a = pd.Series(oracle.parts(POINTS, LABELS)["a"])
    exemplars = build_tree(POINTS).score(LABELS).exemplars(2)
    assert exemplars["label"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    np.testing.assert_allclose(exemplars["a"], a[LABELS >= 0].groupby(LABELS[LABELS >= 0]).nsmallest(2))
    np.testing.assert_allclose(exemplars["a"], a[exemplars.index])


def test_profiles_are_in_the_columns_own_units(monkeypatch):
    monkeypatch.setattr(profiles, "VALUES_AT_ONCE", 200)
    frame = FRAME.assign(other=np.where(np.arange(300) % 3, np.arange(300) / 7, np.nan))
    frame.loc[5, "x"] = np.nan
    result = build_tree(frame, columns=list(FRAME), standardize=True, pca=2, nan_policy="omit").score(LABELS)
    expected = frame.drop(5).groupby(np.delete(LABELS, 5)).agg(["median", "min", "max"]).loc[[0, 1, 2, 3, -1]]
    np.testing.assert_allclose(describe_clusters(result, frame), expected[list(FRAME)])
    np.testing.assert_allclose(describe_clusters(result, frame, columns=["other"])["other"], expected["other"])


def test_sampled_medians_are_close_and_ranges_stay_exact(monkeypatch):
    result = build_tree(POINTS).score(LABELS)
    exact = describe_clusters(result, POINTS)[0]
    monkeypatch.setattr(profiles, "SAMPLE_VALUES", 400)
    sampled = describe_clusters(result, POINTS)[0]
    pd.testing.assert_frame_equal(sampled[["min", "max"]], exact[["min", "max"]])
    assert 0 < ((sampled["median"] - exact["median"]).abs() / (exact["max"] - exact["min"])).max() < 0.3


def test_maps_can_use_the_users_coordinates():
    result = build_tree(POINTS).score(LABELS)
    ax = plots.plot_labels(profiles.on_coordinates(result, pd.DataFrame(POINTS[:, 1:] + 500, columns=["u", "v"])))
    assert (ax.get_xlabel(), 499 < ax.collections[0].get_offsets().mean() < 501) == ("u", True)
    assert result.projection.kind == "pca"


def test_the_report_shows_them(tmp_path):
    FRAME.to_csv(table := tmp_path / "table.csv", index=False)
    np.save(layout := tmp_path / "layout.npy", POINTS[:, :2])
    result = build_tree(table).score(LABELS, out=tmp_path / "out.zarr")
    invoke(
        "report", tmp_path / "out.zarr", "--html", tmp_path / "page.html", "--points", table, "--coordinates", layout
    )
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;minutes" in page
    assert f"<td>{FRAME['miles'][LABELS == 0].median():.4g}<br>" in page
    assert ", ".join(map(str, result.exemplar_rows()[:3])) in page
    assert "principal components" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": POINTS[1:]}, "299 rows, but 300 were scored"),
        ({"coordinates": POINTS}, "3 columns, and a map takes 2"),
        ({"coordinates": POINTS[:, :2] * np.inf}, "NaN or inf in row 0"),
    ],
)
def test_other_rows_are_refused(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        write_report(build_tree(POINTS).score(LABELS), tmp_path / "page.html", **options)


def test_the_summary_lists_the_largest_and_the_weakest_with_units(tmp_path):
    np.savez(tmp_path / "set.npz", points=POINTS[:, :2], labels=np.where(LABELS < 0, 4 + np.arange(300) % 20, LABELS))
    printed = invoke("score", tmp_path / "set.npz", "--label-column", "labels", "--metric", "geographic").stdout
    largest, weakest = printed.split("The 5 largest of")[1].split("The 5 weakest:")
    assert largest.splitlines()[2].split()[0] == str(np.bincount(LABELS[LABELS >= 0]).argmax())
    assert weakest.rstrip().endswith("Distances are in metres.")
