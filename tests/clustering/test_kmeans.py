import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from disco_dist.api import build_tree
from disco_dist.clustering.kmeans import fit_kmeans, kmeans
from tests.support.clustering import assert_same_clustering, clumps


@pytest.mark.parametrize(("metric", "offset"), [("euclidean", 0), ("euclidean", 1e7), ("manhattan", 0), ("cosine", 0)])
def test_small_data_equals_sklearn(metric, offset):
    points = clumps(dimensions=6)[0] + offset
    seen = normalize(points) if metric == "cosine" else points
    model = KMeans(5, n_init=3, random_state=3).fit(seen)
    fit = fit_kmeans(build_tree(points, metric=metric, block_size=90), 5, random_state=3)
    assert_same_clustering(fit.labels, model.labels_)
    np.testing.assert_allclose(
        fit.centres[fit.labels] - offset, model.cluster_centers_[model.labels_] - offset, atol=1e-7
    )
    assert fit.sse == pytest.approx(model.inertia_)


def test_large_data_is_fitted_in_batches_from_all_blocks(monkeypatch):
    monkeypatch.setattr("disco_dist.clustering.kmeans.SAMPLE_ROWS", 600)
    points, truth = make_blobs(6000, centers=[[x, y] for x in (0, 12, 24) for y in (0, 12)], random_state=0)
    fit = fit_kmeans(build_tree(points, block_size=700), 6)
    squares = np.square(points[:, None] - fit.centres).sum(axis=2)
    np.testing.assert_array_equal(fit.labels, squares.argmin(axis=1))
    assert fit.sse == pytest.approx(squares.min(axis=1).sum())
    assert adjusted_rand_score(truth, fit.labels) == 1
    np.testing.assert_array_equal(fit_kmeans(build_tree(points), 6).centres, fit.centres)


@pytest.mark.filterwarnings("error")
def test_fewer_distinct_points_than_clusters():
    fit = fit_kmeans(build_tree([[1, 1]] * 6 + [[np.nan, 0]] + [[3, 1]] * 6, nan_policy="omit"), 4)
    assert fit.labels.tolist() == [0] * 6 + [-2] + [1] * 6
    assert (fit.centres.tolist(), fit.sse) == ([[1, 1], [3, 1]], 0)


@pytest.mark.parametrize("count", [0, 21, 2.5])
def test_bad_count(count):
    with pytest.raises(ValueError, match="n_clusters is"):
        kmeans(build_tree(clumps(20)[0]), count)
