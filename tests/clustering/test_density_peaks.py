import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from disco_dist.api import build_tree
from disco_dist.clustering import density_sample
from disco_dist.clustering.density_peaks import density_peaks


def touching(count, dimensions=2):
    truth = np.arange(count) % 3
    points = np.random.default_rng(0).normal(size=(count, dimensions))
    points[:, 0] += 4.5 * truth
    return points, truth


@pytest.mark.parametrize("dimensions", [2, 12])
def test_a_sample_labels_all_blocks_alike_on_threads_and_workers(dimensions, client, monkeypatch):
    monkeypatch.setattr(density_sample, "SAMPLE_ROWS", 900)
    points, truth = touching(2400, dimensions)
    points[:, 2:] /= 10
    labels = density_peaks(build_tree(points), 40, 3)
    assert adjusted_rand_score(truth, labels) > 0.9
    np.testing.assert_array_equal(density_peaks(build_tree(points, block_size=700, client=client), 40, 3), labels)


def test_prominence_decides_how_many_peaks_stand():
    tree = build_tree(touching(1500)[0])
    counts = [density_peaks(tree, 20, prominence).max() + 1 for prominence in (0, 4, 99)]
    assert counts[0] > 6
    assert counts[1:] == [3, 1]


@pytest.mark.parametrize(("dimensions", "k"), [(1, 20), (2, 20), (3, 40)])
def test_dimension_and_error_are_those_of_a_poisson_sample(dimensions, k):
    points = np.random.default_rng(0).random((6000, dimensions)) @ np.eye(dimensions, 5)
    density = density_sample.DensitySample(build_tree(points), 0).at(k)
    assert density.dimension == pytest.approx(dimensions, rel=0.12)
    assert density.error == pytest.approx(k**-0.5, rel=0.15)
