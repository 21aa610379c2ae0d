"""The behaviour that the DISCO paper reports."""

import numpy as np
import pytest

from benchmarks import paper
from tests.support.clustering import clumps


def values(ablation):
    return np.array(list(ablation().values()))


def test_the_score_falls_smoothly_as_labels_are_swapped():
    scores = values(paper.swapped_labels)
    assert np.all((np.diff(scores) < 0.005) & (np.diff(scores) > -0.25))
    assert scores[0] > 0.6
    assert abs(scores[-1]) < 0.01


@pytest.mark.parametrize(
    ("ablation", "first", "last"),
    [
        (paper.parting_clusters, 0, 0.98),
        (paper.blurring_moons, 0.95, 0),
        (paper.denser_noise, 0.85, -0.65),
        (paper.leaving_noise, -0.6, 0.98),
    ],
)
def test_scores_move_steadily_from_one_end_to_the_other(ablation, first, last):
    scores = values(ablation)
    assert np.all(np.diff(scores) * np.sign(last - first) > 0)
    np.testing.assert_allclose(scores[[0, -1]], [first, last], atol=0.12)


def test_the_score_is_stable_in_min_points():
    scores = values(paper.growing_min_points)
    assert scores.min() > 0.7
    assert np.abs(np.diff(scores)).max() < 0.05


def test_the_command_correlates_each_index(tmp_path, capsys):
    points, truth = clumps(200)
    np.savez(tmp_path / "compound.npz", points=points, labels_truth=truth)
    paper.main(["--data", str(tmp_path)])
    row = capsys.readouterr().out.splitlines()[-2].strip("| ").split(" | ")
    assert (row[:2], len(row)) == (["compound", "0.86"], 8)
    assert float(row[2]) > 0.7
