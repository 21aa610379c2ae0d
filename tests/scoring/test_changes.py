"""`Result.changes`, and the dense groups among the noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from disco_dist import build_tree, tune, write_report
from disco_dist.scoring import changes
from disco_dist.scoring.changes import Census, cluster_changes
from disco_dist.workloads import blobs
from tests.support.groups import night
from tests.support.scoring import invoke

BEFORE = {0: 900, 1: 600, 2: 600, 3: 300, 4: 300}
AFTER = {0: 900, 1: 1200, 2: 50, 4: 300, 5: 250}


def scored(sizes, seed=0, names=None, **options):
    points, labels = night(sizes, seed)
    return build_tree(points).score(labels if names is None else np.array(names)[labels], **options)


def census(sizes):
    return Census(int(sum(sizes)), list(range(len(sizes))), list(map(int, sizes)), [0.5] * len(sizes), [])


def test_each_kind_of_change_is_named_with_its_sizes_and_scores(tmp_path):
    earlier, result = scored(BEFORE, out=tmp_path / "earlier.zarr"), scored(AFTER, 1)
    table = result.changes(earlier)
    assert table["change"].to_dict() == {1: "grown", 2: "shrunk", 3: "vanished", 5: "new", 0: "kept", 4: "kept"}
    assert table.index.tolist() == [1, 2, 3, 5, 0, 4]
    assert table.loc[2, ["size", "earlier_size", "share_change"]].tolist() == pytest.approx([50, 600, 50 / 600 - 1])
    expected = [own.clusters.loc[1, "mean_score"] for own in (result, earlier)]
    assert table.loc[1, ["score", "earlier_score"]].tolist() == pytest.approx(expected, abs=1e-4)
    pd.testing.assert_frame_equal(result.changes(tmp_path / "earlier.zarr"), table)


def test_twice_the_rows_change_no_cluster():
    assert set(scored({key: 2 * size for key, size in BEFORE.items()}, 1).changes(scored(BEFORE))["change"]) == {"kept"}


def test_labels_match_whether_they_are_numbers_or_text():
    assert set(scored(BEFORE, 1, [*"01234", "noise"]).changes(scored(BEFORE))["change"]) == {"kept"}


@pytest.mark.parametrize("beyond", [0, 0.3])
def test_a_change_is_significant_as_an_exact_binomial_test_says(beyond):
    rng = np.random.default_rng(0)
    before = rng.integers(1, 300, 40)
    now, earlier = census(rng.poisson(before * rng.uniform(0.2, 4, 40)) + 1), census(before)
    for row in cluster_changes(now, earlier, beyond):
        odds = now.n_points / earlier.n_points * np.array([1 + beyond, 1 - beyond])
        tails = zip(odds / (1 + odds), ("greater", "less"), strict=True)
        least = min(binomtest(row["size"], row["size"] + row["earlier_size"], *tail).pvalue for tail in tails)
        assert row["significant"] == (least < changes.FALSE_ALARMS / 40)


def test_sampling_error_marks_none_of_thousands_of_small_clusters():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(5000))
    for _ in range(10):
        nights = [census(rng.multinomial(rows, shares) + 1) for rows in (40_000, 60_000)]
        nights = [own._replace(sizes=[size - 1 for size in own.sizes]) for own in nights]
        assert not any(row["significant"] for row in cluster_changes(*nights, 0.05))


def test_a_dense_group_among_the_noise_of_predict_is_new_once(tmp_path):
    tuning = tune(night(BEFORE)[0], algorithms="hdbscan")
    results = []
    for seed in (1, 2):
        points, labels = night(BEFORE | {7: 120}, seed)
        results.append(build_tree(points).score(tuning.predict(points), out=tmp_path / f"{seed}.zarr"))
        if seed == 1:
            (group,) = results[0].changes(tuning.result).query("change != 'kept'").to_dict("records")
            assert (group["change"], set(labels[group["rows"]])) == ("new", {7})
            assert 110 <= group["size"] <= 130
    assert set(results[1].changes(results[0])["change"]) == {"kept"}


@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_a_uniform_background_has_no_dense_group(dimensions):
    points, labels = blobs(40_000, dimensions, clusters=5)
    result = build_tree(points).score(labels)
    assert set(result.changes(build_tree(points).score(labels.clip(0)))["change"]) <= {"kept", "shrunk"}


def test_rounded_rows_along_a_clusters_edge_are_no_new_group():
    points, labels = night({0: 3000, 1: 3000})
    points, labels = np.vstack([points, np.full((40, 2), [0, 2.0])]).round(1), np.append(labels, [-1] * 40)
    result = build_tree(points).score(labels)
    assert set(result.changes(scored({0: 3000, 1: 3000}))["change"]) == {"kept"}


def test_the_report_shows_the_changes_with_labels_as_text(tmp_path):
    names = ["a", "<b>", "c", "d", "e", "f", "noise"]
    earlier, result = (
        scored(BEFORE, 0, names, out=tmp_path / "a.zarr"),
        scored(AFTER, 1, names, out=tmp_path / "b.zarr"),
    )
    write_report(result, tmp_path / "report.html", earlier=earlier)
    page = (tmp_path / "report.html").read_text()
    assert "Cluster &#34;&lt;b&gt;&#34; has grown by 100% of its share: 600 rows, now 1,200." in page
    assert "1 vanished, 1 new, 1 shrunk, 1 grown, 2 kept" in page
    assert "changes" not in result.summary
    invoke("report", tmp_path / "b.zarr", "--earlier", tmp_path / "a.zarr", "--html", tmp_path / "again.html")
    assert 'id="changes"' in (tmp_path / "again.html").read_text()
