"""`separated` tells real labellings from random ones."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import davies_bouldin_score

from disco_dist import compare
from disco_dist.api import build_tree
from disco_dist.workloads import blobs, rings
from tests.support.cases import KINDS, SHARED, SMALL_SETS, awkward_points, needs_shared
from tests.support.scoring import invoke


def random_labels(rng, count):
    shares = rng.dirichlet(np.full(rng.choice([2, 2, 3, 10, count // 4]), rng.choice([0.2, 1, 50])))
    return np.where(rng.random(count) < rng.choice([0, 0, 0.01, 0.3]), -1, rng.choice(len(shares), count, p=shares))


def test_at_most_one_random_labelling_in_a_hundred_is_separated():
    rng, verdicts = np.random.default_rng(0), []
    for kind in KINDS:
        for count, dimensions in ((40, 1), (200, 2), (200, 30), (1000, 3), (3000, 2)):
            tree = build_tree(awkward_points(rng, kind, count, dimensions))
            verdicts += [tree.score(random_labels(rng, count)).summary["separated"] for _ in range(10)]
    assert sum(verdicts) <= len(verdicts) // 100


@needs_shared
def test_nearly_all_true_labellings_are_separated():
    sets = [np.load(SHARED / f"{name}.npz") for name in SMALL_SETS]
    assert sum(build_tree(data["points"]).score(data["labels_truth"]).summary["separated"] for data in sets) >= 19


@needs_shared
def test_a_coin_flip_does_not_win_on_blood_cells():
    points, labels = np.load(SHARED.parent / "cases/pbmc_pca.npy"), pd.read_csv(SHARED.parent / "cases/pbmc_labels.csv")
    coin, types = "coinflip", "bulk_labels"
    raw, reduced = compare(points, labels), compare(points, labels, pca=10)
    assert not raw.loc[coin, "separated"]
    assert not reduced.loc[coin, "separated"]
    assert not (raw["rank"] == 1).fillna(False)[coin]
    assert reduced.loc[types, "rank"] < reduced.loc[coin, "rank"]


def test_where_nothing_is_separated_no_winner_is_named(tmp_path, caplog):
    rng = np.random.default_rng(0)
    np.save(points := tmp_path / "points.npy", rng.normal(size=(500, 30)))
    np.save(labels := tmp_path / "labels.npy", rng.integers(0, [2, 7], (500, 2)))
    assert compare(points, labels)["rank"].isna().all()
    assert "Try --smooth (smooth=True), which opens gaps in embeddings; or --standardize" in caplog.text
    compare(points, labels, pca=2, standardize=True)
    assert "embeddings; or tune, which" in caplog.text
    assert "no winner" in invoke("compare", points, labels).stdout
    rows = json.loads(invoke("compare", points, labels, "--json").stdout)["labellings"]
    assert [(row["rank"], row["separated"]) for row in rows] == [(None, False)] * 2
    assert "no better than chance" in invoke("score", points, labels, "--label-column", 0).stdout


def test_a_giant_cluster_with_the_highest_score_does_not_win():
    points, labels = blobs(2000, 2, clusters=12)
    points[:2] = [[1e4, 0], [1e4, 1]]
    table = compare(points, {"giant": (np.arange(2000) < 2).astype(int), "truth": labels})
    assert table.loc["giant", "disco"] > table.loc["truth", "disco"]
    assert table.loc["giant", "merit"] < table.loc["truth", "merit"]
    assert table["rank"].to_dict() == {"truth": 1, "giant": 2}


@pytest.mark.usefixtures("tiny_pieces")
def test_the_verdict_is_the_same_in_pieces():
    points, labels = rings(900)
    whole, cut = (build_tree(points, block_size=size).score(labels).summary for size in (900, 200))
    assert (cut["separation"], cut["separated"]) == (pytest.approx(whole["separation"]), True)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_davies_bouldin_is_that_of_scikit_learn_and_lower_is_better(client, shift):
    points, labels = blobs(1500, 5, clusters=7)
    points, given = (points + shift) - shift, {"shuffled": np.roll(labels, 1), "truth": labels}
    table = compare(points + shift, given, "davies_bouldin", block_size=400, client=client)
    assert list(table.index) == ["truth", "shuffled"]
    for name, own in given.items():
        expected = davies_bouldin_score(points[own >= 0], own[own >= 0])
        assert table.loc[name, "davies_bouldin"] == pytest.approx(expected, rel=1e-9)
