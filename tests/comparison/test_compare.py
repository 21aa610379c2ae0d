import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from disco_dist import compare
from disco_dist.api import build_tree
from disco_dist.building import pipeline
from disco_dist.inputs.labels import labellings as labellings_module
from tests import oracle
from tests.support.groups import groups, run

POINTS, TRUTH = groups()
LABELLINGS = {"random": np.random.default_rng(1).integers(-1, 4, 300), "true": TRUTH, "left": (POINTS[:, 0] < 0) * 1}
SCORES = {name: oracle.samples(POINTS, labels).mean() for name, labels in LABELLINGS.items()}


def test_the_table_is_ranked_and_matches_independent_figures():
    found = compare(POINTS, LABELLINGS, truth=TRUTH, block_size=90)
    assert list(found.index) == sorted(SCORES, key=SCORES.get, reverse=True)
    assert list(found["rank"]) == [1, 2, 3]
    for name, labels in LABELLINGS.items():
        sizes = np.unique(labels[labels >= 0], return_counts=True)[1]
        assert found.loc[name].drop(["rank", "merit", "separated"]).to_dict() == pytest.approx(
            {
                "disco": SCORES[name],
                "ari": adjusted_rand_score(TRUTH, labels),
                "n_clusters": len(sizes),
                "n_noise": (labels == -1).sum(),
                "noise_share": (labels == -1).mean(),
                "largest_cluster_share": sizes.max() / 300,
            }
        )


def test_every_form_of_labellings(tmp_path):
    tree, frame = build_tree(POINTS), pd.DataFrame(LABELLINGS)
    frame.to_parquet(tmp_path / "all.parquet")
    for name, labels in LABELLINGS.items():
        np.save(tmp_path / f"{name}.npy", labels)
    for named in (frame, tmp_path / "all.parquet", [tmp_path / f"{name}.npy" for name in LABELLINGS]):
        assert compare(tree, named)["disco"].to_dict() == pytest.approx(SCORES)
    for nameless in (frame.to_numpy(), frame.to_numpy().tolist(), list(LABELLINGS.values())):
        assert list(compare(tree, nameless)["disco"][["0", "1", "2"]]) == pytest.approx(list(SCORES.values()))
    assert list(compare(tree, frame, label_column="left").index) == ["left"]


def test_label_columns_of_the_points_are_no_features():
    table = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], **LABELLINGS})
    found = compare(table, label_column=["random", "left"], truth_column="true")
    assert found["disco"].to_dict() == pytest.approx({name: SCORES[name] for name in ("random", "left")})
    with pytest.raises(ValueError, match="one table"):
        compare(table, table)


def test_files_of_the_same_name_are_told_apart(tmp_path):
    paths = [tmp_path / name / "labels.npy" for name in ("true", "left")]
    for path in paths:
        path.parent.mkdir()
        np.save(path, LABELLINGS[path.parent.name])
    assert compare(POINTS, paths)["disco"].to_dict() == pytest.approx({str(p): SCORES[p.parent.name] for p in paths})
    assert compare(POINTS, [paths[0]] * 2).index.is_unique


def test_labellings_too_many_to_keep_are_read_again(monkeypatch):
    monkeypatch.setattr(labellings_module, "KEPT_BYTES", 2000)
    many = {f"{name} {copy}": labels for name, labels in LABELLINGS.items() for copy in range(7)}
    assert compare(POINTS, many)["disco"].to_dict() == pytest.approx({name: SCORES[name[:-2]] for name in many})


@pytest.mark.parametrize("indices", [["disco", "silhouette"], ["silhouette"]])
def test_omitted_rows_count_nowhere(indices):
    points = np.vstack([[[np.nan, 0]] * 9, POINTS])
    labels = np.append([77] * 9, TRUTH)
    row = compare(points, labels, indices, nan_policy="omit", truth=np.append(range(9), TRUTH), block_size=90).iloc[0]
    assert (row["n_clusters"], row["ari"], row["noise_share"]) == (3, 1, (TRUTH == -1).mean())
    assert row["silhouette"] == pytest.approx(silhouette_score(POINTS[TRUTH >= 0], TRUTH[TRUTH >= 0]))
    assert row.get("disco", SCORES["true"]) == pytest.approx(SCORES["true"])


def test_options_reach_the_tree():
    found = compare(POINTS, TRUTH + 1, min_points=9, metric="manhattan", noise_label=0)
    assert found["disco"].item() == pytest.approx(oracle.samples(POINTS, TRUTH, 9, "manhattan").mean())


def test_no_tree_is_built_for_classic_indices_or_bad_labels(monkeypatch):
    monkeypatch.delattr(pipeline, "run_per_block")
    assert compare(POINTS, LABELLINGS, "calinski_harabasz").index[-1] == "random"
    with pytest.raises(ValueError, match=r"'short'.*299 rows"):
        compare(POINTS, LABELLINGS | {"short": TRUTH[1:]})
    with pytest.raises(ValueError, match=r"truth.*299 rows"):
        compare(POINTS, LABELLINGS, truth=TRUTH[1:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labellings": {}}, "no labellings"),
        ({"labellings": None}, "no labellings"),
        ({"labellings": np.zeros((3, 300), int)}, "3 rows"),
        ({"indices": ["cdbw"]}, "choose from"),
        ({"indices": []}, "choose from"),
        ({"sample_size": 1}, "sample_size"),
        ({"min_points": 7}, "cannot change a tree"),
        ({"truth_column": "true"}, "a tree has no columns"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(build_tree(POINTS), **{"labellings": LABELLINGS} | arguments)


def test_the_command(tmp_path):
    points, labels, truth = tmp_path / "points.npy", tmp_path / "labels.csv", tmp_path / "truth.npy"
    np.save(points, POINTS)
    np.save(truth, TRUTH)
    pd.DataFrame({"[red]$x_$": LABELLINGS["left"], "one": 0}).to_csv(labels, index=False)
    command = "compare", points, labels, truth, "--truth", truth, "--indices", "disco,calinski-harabasz,silhouette"
    rows = {row["name"]: row for row in json.loads(run(*command, "--json").stdout)["labellings"]}
    assert rows["truth"]["disco"] == pytest.approx(SCORES["true"])
    assert (rows["truth"]["ari"], rows["one"]["calinski_harabasz"]) == (1, None)
    printed = run(*command).stdout
    assert "[red]$x_$" in printed
    assert f"{SCORES['left']:+.4f}" in printed
    assert "Only DISCO judges the noise" in printed
    assert "fewer than two clusters" in printed
    run("compare", points, status=2)


def test_the_command_takes_columns_of_the_points(tmp_path):
    pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], **LABELLINGS}).to_parquet(table := tmp_path / "all.parquet")
    flags = "--label-column", "left", "--label-column", "random", "--truth-column", "true", "--json"
    rows = json.loads(run("compare", table, *flags).stdout)["labellings"]
    assert [row["disco"] for row in rows] == pytest.approx([SCORES["left"], SCORES["random"]])
