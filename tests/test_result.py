import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.decomposition import PCA

from disco_dist import projection
from disco_dist.api import build_tree
from disco_dist.result import open_result
from disco_dist.storage import result_store
from tests import oracle
from tests.support.groups import awkwardly_named, groups

POINTS, LABELS = groups(clusters=5)
EXPECTED = oracle.parts(POINTS, LABELS)
NAMES = np.unique(LABELS[LABELS >= 0])
RIVALS = NAMES[np.where(LABELS[:, None] == NAMES, np.inf, EXPECTED["to_cluster"]).argmin(axis=1)]


@pytest.fixture(params=["in memory", "stored"])
def result(request, tmp_path, monkeypatch):
    monkeypatch.setattr(result_store, "CHUNK_ROWS", 128)
    return build_tree(POINTS, block_size=90).score(LABELS, out=tmp_path / "out" if request.param == "stored" else None)


def test_the_frame_matches_the_oracle(result):
    frame = result.to_frame()
    for column in ("score", "core_distance", "a", "b", "sparse", "far"):
        np.testing.assert_allclose(frame[column], EXPECTED["scores" if column == "score" else column], atol=1e-12)
    assert list(frame["label"]) == list(LABELS)
    assert list(frame["is_noise"]) == list(frame["rival"].isna()) == list(LABELS == -1)
    assert list(frame["rival"].dropna()) == list(RIVALS[LABELS >= 0])
    pd.testing.assert_frame_equal(result.to_frame([250, 3, -1]), frame.iloc[[250, 3, -1]])


def test_the_cluster_table_and_the_summary_match_the_oracle(result):
    scores, core = EXPECTED["scores"], EXPECTED["core_distance"]
    assert list(result.clusters.index) == [*NAMES, -1]
    for label, row in result.clusters.iterrows():
        own = label == LABELS
        expected = [own.sum(), scores[own].mean(), core[own].max()]
        assert list(row[["size", "mean_score", "max_core_distance"]]) == pytest.approx(expected)
        # Where a equals b, rounding decides the sign.
        assert (scores[own] < -1e-9).mean() <= row["share_below_zero"] <= (scores[own] < 1e-9).mean()
        assert row["is_noise"] or row["main_rival"] == np.bincount(RIVALS[own]).argmax()
    assert result.summary["clustered_score"] == pytest.approx(scores[LABELS >= 0].mean())
    assert result.summary["noise_score"] == pytest.approx(scores[LABELS < 0].mean())
    stray = np.where(LABELS >= 0, core, 0).argmax()
    assert result.summary["noise_bar"] == pytest.approx(
        {"cluster": LABELS[stray], "row": stray, "core_distance": core[stray]}
    )


@pytest.mark.parametrize("count", [0, 7, 1000])
def test_worst_points(result, count):
    assert list(result.worst_points(count).index) == list(np.argsort(result.samples[:], kind="stable")[:count])


def test_omitted_rows_have_no_label_and_no_place():
    result = build_tree(np.vstack([[np.nan, 0], POINTS]), nan_policy="omit").score(np.append(5, LABELS))
    assert result.to_frame().loc[0].drop("is_noise").isna().all()
    assert np.isnan(result.projection[:1]).all()
    assert 0 not in result.worst_points(1000).index


def test_a_notebook_shows_labels_as_text():
    points, labels = awkwardly_named()
    shown = build_tree(points).score(labels)._repr_html_()
    assert "&lt;script&gt;" in shown
    assert "<script>" not in shown
    assert "mathjax_ignore" in shown


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e9), (1e-200, 0), (1e200, 0)])
def test_the_stored_map_outlives_the_tree_and_follows_its_documented_format(scale, shift, tmp_path, monkeypatch):
    monkeypatch.setattr(projection, "ROWS_PER_ROUND", 150)
    points = POINTS * scale + shift
    build_tree(points, store=tmp_path / "tree", block_size=90).score(LABELS, out=tmp_path / "out")
    shutil.rmtree(tmp_path / "tree")
    group = zarr.open_group(tmp_path / "out", mode="r")
    described = group.attrs["projection"]
    assert (group["projection"].dtype, described["kind"]) == (np.float32, "plane")
    decoded = group["projection"][:].astype(float) * described["scale"] + described["origin"]
    np.testing.assert_allclose(decoded, points, rtol=0, atol=2e-6 * scale)
    np.testing.assert_array_equal(open_result(tmp_path / "out").projection[:], decoded)


def test_many_dimensions_are_mapped_on_their_principal_components(client):
    points, labels = groups(dimensions=9)
    result = build_tree(points + 1e9, block_size=90, client=client).score(labels)
    found, pca = result.projection[:], PCA(2).fit(points)
    np.testing.assert_allclose(np.abs(found - found.mean(axis=0)), np.abs(pca.transform(points)), atol=1e-4)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in result.projection.axes[0]


@pytest.mark.parametrize("metric", ["geographic", "haversine", "euclidean"])
def test_latitude_and_longitude_make_a_map_with_north_up(metric):
    degrees = POINTS * [5, 12]
    table = pd.DataFrame(np.radians(degrees) if metric == "haversine" else degrees, columns=["lat", "lon"])
    np.testing.assert_allclose(
        build_tree(table, metric=metric).score(LABELS).projection[:], degrees[:, ::-1], atol=1e-4
    )


def test_one_dimension_is_mapped_against_the_row():
    found = build_tree(POINTS[:, :1], block_size=90).score(LABELS).projection[:]
    np.testing.assert_allclose(found, np.column_stack([POINTS[:, 0], range(300)]), atol=1e-5)


def test_a_discarded_tree_explains_why_there_is_no_map(client):
    with build_tree(POINTS, client=client) as tree:
        result = tree.score(LABELS)
        tree.discard()
    with pytest.raises(ValueError, match="score with out="):
        result.projection[:]
