"""Folders of parts: the order of their rows, and table formats that only look like them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from disco_dist import compare
from disco_dist.api import build_tree, disco_score, open_tree
from tests import oracle
from tests.inputs.forms import FRAME
from tests.inputs.small_data import LABELS, POINTS, refused

RIGHT = pytest.approx(oracle.samples(POINTS, LABELS).mean(), abs=1e-9)
AMBIGUOUS = ("have two orders", "where Dask reads 'month=2/", "pandas and Arrow read 'month=10/", "--file-order")


@pytest.fixture
def months(tmp_path):
    FRAME.assign(kind=LABELS.astype(str), month=1 + np.arange(40) // 3 % 12).astype({"kind": "category"}).to_parquet(
        tmp_path / "months", partition_cols=["month"], index=False
    )
    return tmp_path / "months"


def test_labels_from_elsewhere_need_the_order(months):
    by_pandas, by_dask = pd.read_parquet(months), dd.read_parquet(months).compute()
    with refused(*AMBIGUOUS):
        disco_score(months, by_pandas["kind"])
    with refused(*AMBIGUOUS):
        compare(months, {"a": by_pandas["kind"]})
    with refused(*AMBIGUOUS):
        disco_score(by_pandas, months, label_column="kind")
    assert disco_score(months, by_pandas["kind"], file_order="alphabetical") == RIGHT
    assert disco_score(months, by_dask["kind"], file_order="natural") == RIGHT
    assert disco_score(by_pandas, months, label_column="kind", file_order="alphabetical") == RIGHT


def test_labels_from_the_same_folder_need_none(months):
    assert disco_score(months, label_column="kind") == RIGHT
    assert compare(months, label_column="kind")["disco"].item() == RIGHT


def test_a_stored_tree_remembers_that_its_order_is_unsettled(months, tmp_path):
    store, labels = tmp_path / "tree.zarr", dd.read_parquet(months).compute()["kind"]
    for tree in (build_tree(months, store=store), open_tree(store)):
        assert tree.score(months, label_column="kind").score == RIGHT
        with refused(*AMBIGUOUS):
            tree.score(labels)
    assert build_tree(months, store=store, file_order="natural").score(labels).score == RIGHT
    assert open_tree(store).score(labels, file_order="natural").score == RIGHT
    with refused("built in the natural order"):
        open_tree(store).score(labels, file_order="alphabetical")


def test_two_folders_that_were_cut_alike_pair_up(tmp_path):
    dd.from_pandas(FRAME, npartitions=12).to_parquet(tmp_path / "points")
    for name, count in (("alike", 12), ("unlike", 13)):
        dd.from_pandas(pd.DataFrame({"kind": LABELS}), npartitions=count).to_parquet(tmp_path / name)
    assert disco_score(tmp_path / "points", tmp_path / "alike") == RIGHT
    with refused("have two orders"):
        disco_score(tmp_path / "points", tmp_path / "unlike")


def test_parts_of_text_have_two_orders_too(tmp_path):
    for part in range(20):
        (tmp_path / f"{part}.part").write_text(FRAME[2 * part : 2 * part + 2].to_csv(index=False))
    with refused("where Dask reads '2.part', pandas and Arrow read '10.part'"):
        disco_score(tmp_path, LABELS)
    assert disco_score(tmp_path, LABELS, file_order="natural") == RIGHT


@pytest.mark.parametrize(
    ("log", "given", "message"),
    [
        ("_delta_log/00000000000000000000.json", "", "belongs to a Delta table"),
        ("data/_delta_log/00000000000000000000.json", "data/day=1", "belongs to a Delta table"),
        (".hoodie/hoodie.properties", "", "belongs to a Hudi table"),
        ("metadata/00001-5f3c.metadata.json", "", "belongs to an Iceberg table"),
        ("metadata/v1.metadata.json", "data", "belongs to an Iceberg table"),
        ("metadata/v1.metadata.json", "data/day=1", "belongs to an Iceberg table"),
        ("_temporary/0/task_1/part-00001.parquet", "", "is not fully written"),
    ],
)
def test_files_that_are_not_the_whole_truth_are_refused(points, tmp_path, log, given, message):
    for path in (tmp_path / log, part := tmp_path / "data/day=1/part-0.parquet"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    FRAME.to_parquet(part)
    with refused(message):
        points(tmp_path / given)


def test_files_that_are_no_parts_are_named(points, tmp_path, caplog):
    (folder := tmp_path / "parts").mkdir()
    FRAME[:20].to_parquet(folder / "a.parquet")
    FRAME[20:].to_parquet(folder / "b.parquet.gzip")
    (folder / "README").write_text("Heaps")
    np.testing.assert_array_equal(points.read(folder), POINTS)
    assert "as no parts of its table: 'README'" in caplog.text


def test_shards_of_an_array_have_two_orders_too(tmp_path):
    for part in range(20):
        np.save(tmp_path / f"part_{part}.npy", POINTS[2 * part : 2 * part + 2])
    with refused("where Dask reads 'part_2.npy', pandas and Arrow read 'part_10.npy'"):
        disco_score(tmp_path, LABELS)
    assert disco_score(tmp_path, LABELS, file_order="natural") == RIGHT


@pytest.mark.parametrize(
    ("name", "message"),
    [("umap_0.npy", "are no parts of one array"), ("pca_1.npy", "are no parts"), ("runs.csv", "data in two formats")],
)
def test_other_data_beside_shards_is_refused(points, tmp_path, name, message):
    np.save(tmp_path / "pca_0.npy", POINTS)
    if name.endswith(".csv"):
        FRAME.to_csv(tmp_path / name)
    else:
        np.save(tmp_path / name, POINTS[:, :2] if "pca" in name else POINTS)
    with refused(message):
        points(tmp_path)
