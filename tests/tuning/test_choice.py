"""Whether `tune` picks well."""

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from disco_dist import tune
from disco_dist.clustering import density_sample
from disco_dist.metrics import Euclidean
from disco_dist.scoring.kernels.point_scores import Tally
from disco_dist.scoring.merit import merit
from disco_dist.workloads import blobs, rings
from tests.support.cases import SHARED, SMALL_SETS, needs_shared
from tests.support.clustering import shared_set


def test_merit_by_hand():
    sizes = np.array([60, 20, 20])
    tally = Tally(sizes, sizes * [0.5, 0.25, 0.5], np.zeros(3), np.zeros(3), positive=sizes * [0.5, 0.4, 0.5])
    found = merit(tally, Euclidean(), 2)
    weights = np.array([0.6, 0.2, 0.2]) * np.log([4 / 3, 4, 5]) ** 0.6
    assert found == pytest.approx(weights @ [0.5, 0.4, 0.5] * 0.9**3)


@needs_shared
def test_mean_agreement_on_the_shared_sets():
    agreement = [adjusted_rand_score(truth, tune(points).labels) for points, truth in map(shared_set, SMALL_SETS)]
    assert len(agreement) == 21
    assert np.mean(agreement) >= 0.92


@pytest.mark.parametrize(("count", "spread"), [(3000, 1), (40_000, 3), (5000, 10)])
def test_rounded_values_are_no_clusters_and_hide_none(count, spread):
    truth = np.arange(count) % 4
    cloud = np.random.default_rng(0).normal(size=(count, 2)) * spread
    assert not tune(cloud.round()).has_structure
    tuning = tune((cloud + 8 * spread * np.column_stack(np.divmod(truth, 2))).round())
    assert tuning.has_structure
    assert adjusted_rand_score(truth, tuning.labels) > 0.95


def test_repeated_rows_are_no_structure():
    assert not tune(np.random.default_rng(0).normal(size=(500, 3)).repeat(20, axis=0)).has_structure


def test_clusters_that_touch_are_not_merged_into_their_groups():
    truth = np.arange(4050) % 27
    group, member = np.divmod(truth, 3)
    centres = 20 * np.column_stack(np.divmod(group, 3)) + np.array([[0, 0], [6, 0], [3, 5]])[member]
    assert adjusted_rand_score(truth, tune(centres + np.random.default_rng(0).normal(size=(4050, 2))).labels) > 0.9


def test_clusters_too_small_for_the_sample_count_by_their_scores(monkeypatch):
    monkeypatch.setattr(density_sample, "SAMPLE_ROWS", 500)
    truth = np.repeat(np.arange(225), 20)
    points = np.column_stack(np.divmod(truth, 15)) + np.random.default_rng(0).normal(size=(4500, 2)) * 0.04
    assert adjusted_rand_score(truth, tune(points).labels) > 0.99


@needs_shared
@pytest.mark.parametrize("name", ["suite/fcps-tetra", "flame"])
def test_faint_gaps_are_structure(name):
    assert tune(np.load(SHARED / f"{name}.npz")["points"]).has_structure


def test_two_diamonds_that_touch_at_a_corner_are_structure():
    rng = np.random.default_rng(0)
    square = (np.indices((20, 20)).reshape(2, -1).T + rng.random((400, 2))) / 20
    tuning = tune(np.vstack([square, square[::-1] + 1]))
    assert tuning.has_structure
    assert adjusted_rand_score(np.arange(800) // 400, tuning.labels) > 0.98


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
