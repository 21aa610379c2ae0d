"""The scores of the DISCO authors' own implementation, on generated data. `make test-peers` installs it."""

import numpy as np
import pytest

from disco_dist import build_tree
from disco_dist.workloads import blobs, islands, rings

published = pytest.importorskip("clustpy.metrics.internal")

DATA = {"blobs": blobs(600, 2, clusters=6), "rings": rings(500), "islands": islands(400, 24, clusters=4)}


@pytest.mark.parametrize("min_points", [2, 5, 12])
@pytest.mark.parametrize("name", DATA)
def test_scores_equal_the_published_implementation(name, min_points):
    points, truth = DATA[name][0].astype(np.float64), DATA[name][1]
    shuffled = np.random.default_rng(0).permutation(truth)
    tree = build_tree(points, min_points, block_size=250)
    for labels in (truth, shuffled, np.where(truth < 0, 0, truth), np.where(truth == 0, 0, -1)):
        assert tree.score(labels).score == pytest.approx(published.disco_score(points, labels, min_points), abs=1e-9)
