"""standardize and pca, against scikit-learn's and the oracle."""

import json

import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from disco_dist import tune
from disco_dist.api import build_tree, disco_samples, open_tree
from disco_dist.clustering.mdcut import mdcut
from disco_dist.errors import StoreError
from disco_dist.space import reduction
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.scoring import invoke

FLAT, LABELS = blobs(400, 6, clusters=4)
POINTS = np.column_stack([FLAT * [1, 1000, 0.001, 5, 1, 30] + 1e4, np.full(400, 0.1)])


def expected_points(points, standardize=False, pca=None):
    points = StandardScaler().fit_transform(points) if standardize else points
    return PCA(pca, svd_solver="full").fit_transform(points) if pca else points


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("options", [{"standardize": True}, {"pca": 2}, {"standardize": True, "pca": 4}])
def test_scores_are_those_of_the_transformed_points(options, metric, monkeypatch):
    monkeypatch.setattr(reduction, "VALUES_PER_STEP", 300)
    points = POINTS.copy()
    points[:60, 3] = np.inf
    found = disco_samples(points, LABELS, metric=metric, nan_policy="omit", block_size=150, **options)
    expected = oracle.samples(expected_points(POINTS[60:], **options), LABELS[60:], metric=metric)
    np.testing.assert_allclose(found[60:], expected, atol=1e-6)
    assert np.isnan(found[:60]).all()


@pytest.mark.usefixtures("tiny_pieces")
def test_in_pieces_too(tmp_path):
    result = build_tree(POINTS, pca=2, block_size=100, store=tmp_path / "tree").score(LABELS, out=tmp_path / "out")
    np.testing.assert_allclose(result.samples[:], oracle.samples(expected_points(POINTS, pca=2), LABELS), atol=1e-6)


def test_equal_rows_stay_equal():
    points = np.repeat(np.random.default_rng(0).normal(size=(67, 41)), 5, axis=0)
    assert not build_tree(points, pca=7, block_size=100).core_distances.any()


def test_a_stored_tree_keeps_the_map_and_is_reused_whatever_the_chunks(client, tmp_path, written):
    options, path = {"standardize": True, "pca": 3, "store": tmp_path / "tree"}, tmp_path / "points.zarr"
    zarr.create_array(path, data=POINTS, chunks=(37, 7))
    build_tree(path, client=client, block_size=150, **options)
    written.clear()
    build_tree(POINTS, overwrite=True, **options)
    assert not written
    with pytest.raises(StoreError, match="pca=3"):
        build_tree(POINTS, **options | {"pca": 2})

    tree, expected = open_tree(tmp_path / "tree"), expected_points(POINTS, True, 3)
    result = tree.score(LABELS, out=tmp_path / "out")
    assert tree.shape == POINTS.shape
    np.testing.assert_allclose(result.samples[:], oracle.samples(expected, LABELS), atol=1e-8)
    assert result.summary["pca_variance"] == pytest.approx(expected.var(axis=0).sum() / 6)
    assert "3 principal components of the standardized columns" in invoke("report", tmp_path / "out").stdout
    stored = zarr.open_group(tmp_path / "tree", mode="r")["reduction/0"]
    mapped = (POINTS - stored["mean"][:]) / stored["scale"][:] @ stored["axes"][:]
    np.testing.assert_allclose(np.abs(mapped), np.abs(expected), atol=1e-6)
    np.testing.assert_array_equal(mdcut(tree), mdcut(build_tree(mapped)))


def test_the_call_that_tune_suggests_has_the_same_steps():
    call = tune(POINTS, standardize=True, pca=3, algorithms="dbscan").sklearn_call
    assert call.endswith("(PCA(3, svd_solver='full').fit_transform(StandardScaler().fit_transform(X)))")


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (POINTS, {"pca": 8}, "7 columns"),
        (POINTS * 1e200, {"standardize": True}, "too large to square"),
        (POINTS * 1e-170, {"pca": 2}, "too small to square"),
        (POINTS * [1e-170, *[1] * 6], {"standardize": True}, "too small to square"),
        (POINTS, {"standardize": "no"}, "True or False"),
        (FLAT[:, :2] / 9, {"standardize": True, "metric": "geographic"}, "on the globe"),
        (np.ones((6, 3000)), {"pca": 2}, "up to 2,048 columns"),
        (np.full((9, 2), np.nan), {"pca": 1, "standardize": True}, "NaN or inf in 9 rows"),
    ],
)
def test_what_cannot_be_reduced_is_refused(points, options, message):
    with pytest.raises(ValueError, match=message):
        build_tree(points, **options)


def test_a_column_that_outweighs_the_others_is_named(caplog):
    frame = pd.DataFrame(FLAT[:, :3], columns=["delay", "miles", "minutes"])
    build_tree(frame)
    build_tree(frame * [1, 50, 1], standardize=True)
    assert not caplog.records
    build_tree(frame * [1, 50, 1])
    assert "Column 'miles' holds 99.9%" in caplog.text


def test_a_stored_scaling_without_axes_has_valid_chunks(tmp_path):
    build_tree(np.random.default_rng(0).random((50, 3)), standardize=True, store=tmp_path / "tree.zarr")
    metadata = json.loads((tmp_path / "tree.zarr/reduction/0/axes/zarr.json").read_text())
    assert (metadata["shape"][1], metadata["chunk_grid"]["configuration"]["chunk_shape"][1]) == (0, 1)
