import csv

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from disco_dist.api import build_tree
from disco_dist.inputs.tables import table
from disco_dist.report.exports import export_points
from disco_dist.result import open_result
from disco_dist.storage import result_store
from tests import oracle
from tests.support.groups import AWKWARD_LABELS, awkwardly_named, groups, run

POINTS, LABELS = groups()


@pytest.fixture
def store(tmp_path):
    build_tree(POINTS).score(LABELS, out=tmp_path / "out.zarr")
    return tmp_path / "out.zarr"


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("new/[a].parquet", pd.read_parquet)])
def test_points_and_clusters_are_exported_in_order(name, read, store, tmp_path, monkeypatch):
    monkeypatch.setattr(result_store, "CHUNK_ROWS", 128)
    run("export", store, tmp_path / name)
    frame, expected = read(tmp_path / name), oracle.parts(POINTS, LABELS)
    assert list(frame) == ["row", "label", "is_noise", "score", "core_distance", "a", "b", "rival", "sparse", "far"]
    assert (list(frame["row"]), list(frame["label"])) == (list(range(300)), list(LABELS))
    for column in ("score", "core_distance", "a", "b", "sparse", "far"):
        np.testing.assert_allclose(frame[column], expected["scores" if column == "score" else column], atol=1e-12)
    run("export", store, tmp_path / name, "--clusters", "--overwrite")
    assert read(tmp_path / name).set_index("label")["size"].to_dict() == pd.Series(LABELS).value_counts().to_dict()


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_columns_of_the_input_are_carried_as_they_are(form, store, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MOST_ROWS_PER_BATCH", 70)
    frame = pd.DataFrame({"id": [f"{row:04}" for row in range(300)], "=text": "=1+1", "score": "mine"})
    getattr(frame, f"to_{form}")(points := tmp_path / f"points.{form}")
    run("export", store, tmp_path / "a.csv", "--points", points, "--columns", "id,=text,score")
    written = pd.read_csv(tmp_path / "a.csv", dtype={"id": str})
    assert list(written)[:5] == ["row", "id", "'=text", "input_score", "label"]
    assert (list(written["id"]), set(written["'=text"])) == (list(frame["id"]), {"'=1+1"})
    np.testing.assert_allclose(written["score"], oracle.samples(POINTS, LABELS), atol=1e-12)
    getattr(frame[1:], f"to_{form}")(points)
    for options, message in [
        ({"points": points, "columns": ["id"]}, "299 rows, but 300 were scored"),
        ({"points": points}, "give both"),
        ({"points": POINTS, "columns": [0]}, "no table"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_points(open_result(store), tmp_path / "b.csv", **options)
    assert not (tmp_path / "b.csv").exists()


def test_formulas_stay_text_in_csv_and_parquet_keeps_labels_as_they_are(tmp_path):
    points, labels = awkwardly_named()
    formulas = ["+A1", "-1+1", "@SUM(A1)", " =A1", "\t=A1"]
    labels[:6] = [*formulas, 'a,"b"\nc']
    result = build_tree(points).score(labels)
    export_points(result, tmp_path / "a.csv")
    export_points(result, tmp_path / "a.parquet")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == ["'" * (label in [*formulas, "=1+1"]) + label for label in labels]
    assert "=1+1" not in {row["rival"] for row in rows}
    assert pyarrow.parquet.read_table(tmp_path / "a.parquet")["label"].to_pylist() == list(labels)
    assert set(AWKWARD_LABELS) < set(labels)


def test_nothing_is_replaced_unasked(store, tmp_path):
    (tmp_path / "mine.csv").write_text("x,y\n")
    (tmp_path / "folder.csv").mkdir()
    assert "--overwrite" in run("export", store, tmp_path / "mine.csv", status=2).stderr
    assert (tmp_path / "mine.csv").read_text() == "x,y\n"
    assert "not a regular file" in run("export", store, tmp_path / "folder.csv", "--overwrite", status=2).stderr
    assert "inside the result" in run("export", store, store / "a.csv", status=2).stderr
    assert ".parquet or .csv" in run("export", store, tmp_path / "a.xlsx", status=2).stderr


def test_a_failed_export_leaves_the_earlier_file(tmp_path, monkeypatch):
    result = build_tree(POINTS).score(LABELS)

    def failing_chunks():
        yield slice(0, 10)
        raise OSError("the disk is gone")

    monkeypatch.setattr(result, "chunks", failing_chunks)
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(OSError, match="gone"):
        export_points(result, tmp_path / "a.csv", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": "earlier"}


def test_export_to_a_url(tmp_path):
    export_points(build_tree(POINTS).score(LABELS), url := f"memory://{tmp_path.name}/a.parquet")
    assert list(pd.read_parquet(url)["label"]) == list(LABELS)


@pytest.mark.parametrize("odd", ["I sent 5 or 6 of them", "fee; 5", "a | 7"])
def test_a_single_column_of_texts_is_not_cut_by_a_mark_in_one_of_them(odd, tmp_path):
    texts = [odd, *(f"where is my card{' now' * (row % 4)}" for row in range(39))]
    pd.DataFrame({"text": texts}).to_csv(table := tmp_path / "texts.csv", index=False)
    result = build_tree(np.arange(80.0).reshape(40, 2)).score(np.arange(40) // 20)
    export_points(result, tmp_path / "out.parquet", points=table, columns=["text"])
    assert pd.read_parquet(tmp_path / "out.parquet")["text"].tolist() == texts
