"""Doubtful points, and clusters that join two groups."""

import numpy as np
import pandas as pd
import pytest

from disco_dist import build_tree, open_result, write_report
from disco_dist.scoring import review
from disco_dist.workloads import blobs
from tests import oracle
from tests.support.cases import SHARED, needs_shared, random_case
from tests.support.scoring import invoke

POINTS, TRUTH = blobs(1500, 2, clusters=4)
FLIPPED = np.flatnonzero(TRUTH >= 0)[::100]
LABELS = np.where(np.isin(np.arange(1500), FLIPPED), (TRUTH + 1) % 4, TRUTH)


@pytest.mark.parametrize("is_stored", [False, True])
def test_flipped_labels_come_first_with_their_true_label(is_stored, tmp_path):
    names = np.array(["a", "b", "c", "d", "noise"])
    labels = pd.Series(names[LABELS], index=np.arange(1500) + 1000)
    result = build_tree(POINTS, block_size=400).score(
        labels, noise_label="noise", out=tmp_path / "out" if is_stored else None
    )
    found = (open_result(tmp_path / "out") if is_stored else result).doubtful(len(FLIPPED)).sort_index()
    assert found.index.tolist() == (FLIPPED + 1000).tolist()
    assert found["suggested"].tolist() == names[TRUTH[FLIPPED]].tolist()
    assert found["label"].tolist() == labels.iloc[FLIPPED].tolist()
    assert (found["agreement"] <= 0.25).all()


def test_a_clean_labelling_has_nothing_to_review():
    result = build_tree(POINTS).score(TRUTH)
    assert (len(result.doubtful()), len(result.joined)) == (0, 0)


@pytest.mark.usefixtures("tiny_pieces")
def test_without_neighbours_at_hand_the_rival_is_suggested():
    found = build_tree(POINTS, block_size=400).score(LABELS).doubtful(100).sort_index()
    assert found.index.tolist() == FLIPPED.tolist()
    assert found["suggested"].tolist() == TRUTH[FLIPPED].tolist()


@pytest.mark.parametrize("seed", range(30))
def test_joined_clusters_match_the_oracle(seed):
    points, labels, options = random_case(seed)
    result, (core, distances) = (
        build_tree(points, **options).score(labels),
        oracle.connectivity(points, options["min_points"]),
    )
    for label in set(labels) - {-1}:
        rows = np.flatnonzero(labels == label)
        gap, rival = distances[np.ix_(rows, rows)].max() * (len(rows) > 1), np.fmin.reduce(result.part("b")[rows])
        groups = np.unique(distances[np.ix_(rows, rows)] * ~np.eye(len(rows), dtype=bool) < gap * (1 - 1e-9), axis=0)
        sizes = sorted(groups.sum(axis=1))
        if label in result.joined.index:
            assert core[rows].max() < result.joined.loc[label, "gap"] == pytest.approx(gap)
            assert rival <= gap * 1.001
            assert len(sizes) > 2 or result.joined.loc[label, "group_size"] == sizes[0]
            assert set(result.joined.loc[label, "rows"]) <= set(rows)
        elif len(result.joined) < review.MOST_LISTED:
            assert not (gap > core[rows].max() * 1.001 and rival < gap * 0.999 and sizes[0] > 1)


def test_the_far_group_of_a_cluster_is_named_in_the_summary_and_by_its_texts(tmp_path):
    points = np.vstack([POINTS, POINTS[TRUTH == 0][:6] / 50 + 400])
    names = [f"town {row}" for row in range(1500)] + ["<b>Juneau</b>", *"ABCDE"]
    table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "name": names, "label": np.append(TRUTH, [0] * 6)})
    table.loc[FLIPPED[-1], "label"] = 3 - TRUTH[FLIPPED[-1]] if TRUTH[FLIPPED[-1]] != 3 else 1
    table.to_csv(path := tmp_path / "towns.csv", index=False)
    printed = invoke("score", path, "--label-column", "label", "--columns", "x,y", "--out", tmp_path / "out").stdout
    assert "The smaller has 6 of its" in printed
    result = open_result(tmp_path / "out")
    assert result.joined.loc[0, "rows"] == list(range(1500, 1505))
    write_report(result, tmp_path / "page.html", points=path, columns=["name", "x"])
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;Juneau&lt;/b&gt;" in page
    assert "<b>Juneau" not in page
    assert f"town {FLIPPED[-1]}<" in page.partition('id="doubtful"')[2]
    assert f"town {result.exemplar_rows()[0]}<" in page.partition('id="clusters"')[2]
    assert 'id="profiles"' in page


@needs_shared
def test_flipped_intents_are_found_and_mended():
    with np.load(SHARED / "embeddings/banking.npz") as data:
        points, truth = data["codes"].astype(np.float32), data["labels"]
    rng = np.random.default_rng(1)
    is_flipped = rng.random(len(truth)) < 0.03
    labels = np.where(is_flipped, (truth + rng.integers(1, 77, len(truth))) % 77, truth)
    found = build_tree(points, metric="cosine", smooth=True).score(labels).doubtful(1000)
    assert np.mean(found["suggested"].reindex(np.flatnonzero(is_flipped)).fillna(-1) == truth[is_flipped]) > 0.85
