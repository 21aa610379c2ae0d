"""`tune(previous=...)`."""

import numpy as np
import pandas as pd
import pytest

from disco_dist import InputError, build_tree, open_result, predict, tune
from disco_dist.tuning.lineage import Predecessors, renumber
from tests.support.groups import night
from tests.support.scoring import invoke

GRID = {"algorithms": "hdbscan", "min_cluster_size": 40, "selection": "eom"}


def numbers(tuning, truth):
    return {label: int(np.median(tuning.labels[truth == label])) for label in set(truth.tolist()) - {-1}}


def test_clusters_keep_their_numbers_and_none_is_reused(tmp_path):
    model, seen, results = tmp_path / "model.zarr", [], []
    for seed, present in enumerate([(0, 1, 2, 3), (0, 1, 2, 4), (1, 2, 3), (1, 2, 3, 5)]):
        points, truth = night(dict.fromkeys(present, 200), seed)
        tuning = tune(points, standardize=True, model=model, previous=model if seed else None, **GRID)
        seen.append(numbers(tuning, truth))
        results.append(tuning.result)
        np.testing.assert_array_equal(predict(model, points).labels, tuning.labels)
        np.testing.assert_array_equal(tuning.result.to_frame()["label"], tuning.labels)
        assert any(np.array_equal(layer, tuning.labels) for layer in tuning.layers)
        assert set(tuning.nesting.query("rank == 1")["cluster"]) == set(seen[-1].values())
    first = seen[0]
    assert seen[1:] == [
        {0: first[0], 1: first[1], 2: first[2], 4: 4},
        {1: first[1], 2: first[2], 3: 5},
        {1: first[1], 2: first[2], 3: 5, 5: 6},
    ]
    changed = results[1].changes(results[0]).query("change != 'kept'")["change"]
    assert changed.to_dict() == {first[3]: "vanished", 4: "new"}


def test_splits_and_merges_are_reported_and_the_largest_part_keeps_the_number():
    earlier = np.repeat([0, 0, 3, 4, -1, -2], [30, 70, 20, 50, 40, 1])
    labels = np.repeat([0, 1, 2, 2, 3, -2], [30, 70, 20, 50, 40, 1])
    renumbered, lineage = renumber(labels, Predecessors(earlier, np.array([100, 0, 0, 20, 50]) / 211, 9))
    np.testing.assert_array_equal(renumbered, np.repeat([9, 0, 4, 4, 10, -2], [30, 70, 20, 50, 40, 1]))
    assert lineage == {
        "splits": [{"cluster": 0, "parts": [0, 9]}],
        "merges": [{"cluster": 4, "parts": [4, 3]}],
        "next_number": 11,
    }


def test_a_few_strays_do_not_pass_on_the_number_of_a_vanished_cluster():
    earlier = Predecessors(np.repeat([0, -1], [3, 97]), np.array([0.8]), 1)
    assert set(renumber(np.zeros(100, np.int32), earlier)[0]) == {1}


def test_an_earlier_model_without_clusters_leaves_all_new():
    assert renumber(np.array([0, -1]), Predecessors(np.array([-1, -1]), np.empty(0), 4))[0].tolist() == [4, -1]


def test_the_command_finds_the_columns_by_name_and_tells_of_a_split(tmp_path):
    points, truth = night({0: 300, 1: 200, 4: 200})
    points[truth == 1] -= [0, 20]
    pd.DataFrame(points, columns=["x", "y"]).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame(points[:, ::-1], columns=["y", "x"]).to_csv(tmp_path / "b.csv", index=False)
    first = tune(tmp_path / "a.csv", algorithms="dbscan", eps=12, model=tmp_path / "a.zarr")
    flags = "--algorithms", "dbscan", "--eps", 2, "--previous", tmp_path / "a.zarr", "--out", tmp_path / "b.zarr"
    printed, old = invoke("tune", tmp_path / "b.csv", *flags).stdout, numbers(first, truth)[0]
    assert f"Cluster {old} has split into {old}, 2." in printed
    assert open_result(tmp_path / "b.zarr").tuning["lineage"]["next_number"] == 3


def test_a_tree_or_a_result_without_points_is_refused(tmp_path):
    points = night({0: 100, 1: 100})[0]
    tune(points, out=tmp_path / "out.zarr", model=tmp_path / "model.zarr", **GRID)
    with pytest.raises(InputError, match="needs the points"):
        tune(build_tree(points), previous=tmp_path / "model.zarr")
    with pytest.raises(InputError, match="without the points"):
        tune(points, previous=tmp_path / "out.zarr")
