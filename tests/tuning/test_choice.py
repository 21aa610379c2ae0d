"""Whether `tune` picks well."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from disco_dist import tune
from disco_dist.geometry import Geometry
from disco_dist.scoring.merit import merit
from disco_dist.workloads import blobs, rings
from tests.support.cases import SMALL_SETS, needs_shared
from tests.support.clustering import shared_set


def test_merit_by_hand():
    found = merit(np.array([60, 20, 20]), np.array([0.5, 0.25, 0.5]), Geometry("euclidean"), 2)
    weights = np.array([0.6, 0.2, 0.2]) * np.log([4 / 3, 4, 5]) ** 0.6
    assert found.value == pytest.approx(weights @ [0.5, 0.25, 0.5] * 0.9**3)
    assert found.separation == pytest.approx(np.average([0.5, 0.25, 0.5], weights=weights))
    assert found.chance == pytest.approx(0.15 + 1 / 40**0.5)


@needs_shared
def test_mean_agreement_on_the_shared_sets():
    agreement = [adjusted_rand_score(truth, tune(points).labels) for points, truth in map(shared_set, SMALL_SETS)]
    assert len(agreement) == 21
    assert np.mean(agreement) >= 0.87


def test_a_far_handful_does_not_make_the_rest_one_cluster():
    moons, truth = make_moons(1000, noise=0.06, random_state=0)
    tuning = tune(np.vstack([moons, moons[:6] / 20 + 50]))
    assert tuning.candidates.loc[tuning.candidates["disco"].idxmax(), "largest_share"] > 0.99
    assert adjusted_rand_score(truth, tuning.labels[:1000]) > 0.98


def test_noise_is_not_swept_into_tiny_clusters():
    points, _ = blobs(40_000, 2, clusters=5)
    assert tune(points, algorithms=["dbscan", "hdbscan"]).result.summary["n_clusters"] == 5


def test_many_tiny_clusters_win_when_they_are_real():
    truth = np.repeat(np.arange(400), 12)
    points = np.column_stack(np.divmod(truth, 20)) + np.random.default_rng(0).normal(size=(4800, 2)) * 0.08
    assert adjusted_rand_score(truth, tune(points).labels) > 0.99


def test_noise_is_labelled_as_noise():
    points, truth = rings(3000, seed=1)
    tuning = tune(points)
    assert tuning.has_structure
    assert np.mean((tuning.labels == -1) == (truth == -1)) > 0.995


@pytest.mark.parametrize(("count", "dimensions", "width"), [(600, 2, 1), (4000, 2, 0.3), (2000, 8, 1), (3000, 1, 1)])
def test_a_small_cluster_beside_a_dominant_one(count, dimensions, width):
    truth = (np.arange(count) < count // 20).astype(int)
    points = np.random.default_rng(count).normal(size=(count, dimensions)) * np.where(truth, width, 1)[:, None]
    points[:, 0] += 12 * truth
    tuning = tune(points)
    assert adjusted_rand_score(truth, tuning.labels) > 0.97
    assert (tuning.result.summary["n_clusters"], tuning.has_structure) == (2, True)


@pytest.mark.parametrize(("count", "dimensions"), [(1000, 1), (200, 2), (4000, 2), (1500, 3), (4000, 5), (1000, 16)])
def test_uniform_points_have_no_structure(count, dimensions, caplog):
    assert not tune(np.random.default_rng(count).random((count, dimensions))).has_structure
    assert "No structure" in caplog.text


def test_one_cloud_is_structure_only_against_a_background():
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(1500, 3))
    assert not tune(cloud).has_structure
    tuning = tune(np.vstack([cloud, rng.uniform(-20, 20, (200, 3))]))
    assert tuning.has_structure
    assert adjusted_rand_score(np.repeat([0, -1], [1500, 200]), tuning.labels) > 0.95


@pytest.mark.parametrize("dimensions", [2, 3])
def test_uniform_directions_have_no_structure(dimensions):
    assert not tune(np.random.default_rng(0).normal(size=(1000, dimensions)), metric="cosine").has_structure
