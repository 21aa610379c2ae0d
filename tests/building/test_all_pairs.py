"""Sparse rows, and the metrics whose search measures every pair."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import adjusted_rand_score

from disco_dist import compare, predict, tune
from disco_dist.api import build_tree, disco_samples, open_tree
from disco_dist.clustering.prediction import assign_noise
from disco_dist.report.page import write_report
from disco_dist.search.all_pairs.kernels import tiles
from disco_dist.verification import verify
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.clustering import clumps


def texts(count=240, seed=0):
    """Four topics with words of their own and a few in common, some noise, and some repeated rows."""
    rng = np.random.default_rng(seed)
    labels, topic_of_word = rng.integers(-1, 4, count), np.arange(80) // 16
    chance = np.where(labels[:, None] == topic_of_word, 0.7, np.where(labels[:, None] < 0, 0.1, 0.01))
    dense = (rng.random(chance.shape) < chance) * rng.uniform(0.7, 1, chance.shape)
    dense[:, -1] = 0.1
    dense[-12:], labels[-12:] = dense[0], labels[0]
    return dense, labels


DENSE, LABELS = texts()
SPARSE = scipy.sparse.csr_array(DENSE)


def assert_oracle(found, *arguments, **options):
    np.testing.assert_allclose(found, oracle.samples(*arguments, **options), rtol=0, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("min_points", [1, 5, 40])
def test_sparse_rows_match_the_oracle(metric, min_points, monkeypatch):
    monkeypatch.setattr(tiles, "SLAB_ROWS", 50)
    found = disco_samples(SPARSE, LABELS, min_points, metric=metric, block_size=90)
    assert_oracle(found, DENSE, LABELS, min_points, metric)


@pytest.mark.parametrize(("offset", "scale"), [(1e7, 1), (0, 1e-160), (0, 1e160)])
def test_sparse_rows_lose_no_digits(offset, scale):
    dense = DENSE * scale + offset * (np.arange(80) == 3)
    assert_oracle(disco_samples(scipy.sparse.csr_array(dense), LABELS), dense, LABELS)


@pytest.mark.parametrize("form", ["coo_matrix", "csc_array", "dok_array", "npz", "untidy", "wide"])
def test_every_form_of_sparse_rows_on_workers_and_from_a_store(form, tmp_path, client):
    if form == "npz":
        scipy.sparse.save_npz(given := tmp_path / "rows.npz", SPARSE.tocsc())
    elif form == "untidy":  # unsorted, with each value in two halves
        halves = scipy.sparse.hstack([SPARSE / 2, SPARSE / 2], format="csr")
        given = scipy.sparse.csr_array((halves.data, halves.indices % 80, halves.indptr), SPARSE.shape)
    elif form == "wide":
        given = scipy.sparse.csr_array((SPARSE.data, SPARSE.indices * 2**24, SPARSE.indptr), (240, 2**31 - 1))
    else:
        given = getattr(scipy.sparse, form)(DENSE)
    build_tree(given, metric="cosine", block_size=90, client=client, store=tmp_path / "tree.zarr")
    result = open_tree(tmp_path / "tree.zarr").score(LABELS, out=tmp_path / "out.zarr")
    assert_oracle(result.samples, DENSE, LABELS, metric="cosine")
    assert np.isfinite(result.projection[:]).all()


def test_sparse_rows_in_pieces(tiny_pieces):
    assert_oracle(disco_samples(SPARSE, LABELS, block_size=50), DENSE, LABELS)


@pytest.mark.parametrize(
    ("form", "metric"), [(scipy.sparse.csr_array, "cosine"), (np.array, "cosine"), (np.array, "correlation")]
)
def test_rows_without_a_direction_are_refused_or_omitted(form, metric):
    dense, kept = DENSE.copy(), np.arange(240) % 50 != 7
    dense[~kept] = 3 * (metric == "correlation")
    with pytest.raises(ValueError, match=f"row 7 of points .* no {metric} distance.*nan_policy"):
        build_tree(form(dense), metric=metric)
    found = disco_samples(form(dense), LABELS, metric=metric, nan_policy="omit", block_size=90)
    assert np.isnan(found[~kept]).all()
    assert_oracle(found[kept], dense[kept], LABELS[kept], metric=metric)


def test_pca_of_sparse_rows_is_a_truncated_svd(client):
    svd = TruncatedSVD(4, algorithm="arpack")
    result = build_tree(SPARSE, pca=4, block_size=90, client=client).score(LABELS)
    assert_oracle(result.samples, svd.fit_transform(DENSE), LABELS)
    assert result.summary["pca_variance"] == pytest.approx(svd.explained_variance_ratio_.sum())


def test_sparse_rows_are_searched_exactly_under_any_method():
    result = build_tree(SPARSE, metric="cosine", method="approximate").score(LABELS)
    assert_oracle(result.samples, DENSE, LABELS, metric="cosine")
    assert (result.method, result.audit, result.summary["error"]) == ("exact", None, 0)


def test_sparse_rows_are_tuned_predicted_verified_and_drawn(tmp_path):
    new, truth = texts(100, seed=1)
    for options in ({"metric": "cosine"}, {"pca": 4}):
        tuning = tune(SPARSE, model=tmp_path / "best.zarr", block_size=90, **options)
        assert adjusted_rand_score(LABELS[LABELS >= 0], tuning.labels[LABELS >= 0]) > 0.95
        labels = predict(tmp_path / "best.zarr", scipy.sparse.csr_array(new), allow_noise=False).labels
        assert adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) > 0.95
        np.testing.assert_array_equal(tuning.predict(DENSE), tuning.labels)
    np.testing.assert_array_equal(assign_noise(build_tree(SPARSE), LABELS), assign_noise(build_tree(DENSE), LABELS))
    assert verify(SPARSE, LABELS, sample=30)["mean_error"] < 1e-9
    write_report(build_tree(SPARSE).score(LABELS), tmp_path / "page.html")


CODES = (DENSE[:, ::3] * 2.5).round()


@pytest.mark.parametrize(
    ("points", "metric", "same_as"),
    [
        (CODES, "hamming", "hamming"),
        (CODES > 0, "hamming", "hamming"),
        (DENSE, "correlation", "correlation"),
        (DENSE[:, ::9] + 1e6 * np.arange(1, 241)[:, None] + np.arange(9), "correlation", "correlation"),
        (DENSE, "l1", "manhattan"),
        (DENSE, "cityblock", "manhattan"),
        (DENSE, "l2", "euclidean"),
        (cdist(DENSE, DENSE, "chebyshev"), "precomputed", "precomputed"),
    ],
)
def test_further_metrics_match_the_oracle_on_workers(points, metric, same_as, client):
    with build_tree(points, metric=metric, block_size=70, client=client) as tree:
        assert_oracle(tree.score(LABELS).samples, points, LABELS, metric=same_as)
        assert tree.settings.metric == same_as


def test_given_distances_are_tuned_like_their_points(tmp_path):
    points, _ = clumps(200)
    algorithms = ["dbscan", "hdbscan", "mdcut", "density_peaks"]
    tuning = tune(cdist(points, points), metric="precomputed", block_size=70, out=tmp_path / "best.zarr")
    assert adjusted_rand_score(tuning.labels, tune(points, algorithms=algorithms).labels) > 0.99
    write_report(tuning.result, tmp_path / "page.html")
    with pytest.raises(ValueError, match="keeps no points"):
        tuning.predict(points)
    with pytest.raises(ValueError, match="keeps no points"):
        tune(cdist(points, points), metric="precomputed", model=tmp_path / "model.zarr")


DISTANCES = cdist(DENSE, DENSE)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (DENSE, {"metric": "precomputed"}, "square matrix"),
        (1 / (1 + DISTANCES), {"metric": "precomputed"}, "not similarities"),
        (np.triu(DISTANCES), {"metric": "precomputed"}, "not symmetric"),
        (-DISTANCES, {"metric": "precomputed"}, "negative"),
        (scipy.sparse.csr_array(DISTANCES), {"metric": "precomputed"}, "lacks the edges between clusters"),
        (DISTANCES, {"metric": "precomputed", "pca": 2}, "do not apply"),
        (CODES, {"metric": "hamming", "method": "approximate"}, "only the exact"),
        (SPARSE, {"metric": "correlation"}, "sparse points take the metrics"),
        (SPARSE, {"standardize": True}, "make sparse points dense"),
        (SPARSE, {"columns": [0, 1]}, "slice it first"),
        (SPARSE, {"pca": 80}, "columns in use"),
        (SPARSE * np.nan, {}, "NaN or inf in 240 rows"),
        (SPARSE * 1j, {}, "real numbers"),
        (scipy.sparse.csr_array((5, 2**31)), {}, "the limits are"),
        (scipy.sparse.csr_array((np.ones(9), np.arange(9), np.arange(10)), (9, 3)), {}, "cannot be read as a sparse"),
    ],
)
def test_refusals(points, options, message):
    with pytest.raises(ValueError, match=message):
        build_tree(points, **options)


def test_what_needs_dense_coordinates_says_so():
    with pytest.raises(ValueError, match="silhouette takes dense points"):
        compare(SPARSE, LABELS, ["disco", "silhouette"])
    with pytest.raises(ValueError, match="k-means takes coordinates"):
        tune(CODES, metric="hamming", algorithms="kmeans")


@pytest.mark.parametrize(("order", "memory_limit"), [("C", "600MB"), ("F", None)])
def test_distances_in_memory_need_no_room_for_a_copy_unless_they_are_by_column(order, memory_limit):
    points, labels = blobs(2500, 2, clusters=5)
    distances = np.asarray(cdist(points, points), order=order)
    tree = build_tree(distances, metric="precomputed", memory_limit=memory_limit)
    assert np.shares_memory(tree.blocks.points(0), distances) == (order == "C")
    np.testing.assert_allclose(tree.score(labels).samples, disco_samples(points, labels), atol=1e-12)
