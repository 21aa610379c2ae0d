"""Hugging Face's data sets, JSON lines and geometries."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from disco_dist.metrics import Geographic
from tests.inputs.small_data import LABELS, POINTS, decoded, refused

XY = POINTS[:, :2]


def test_a_dataset_is_read_in_the_order_of_its_rows(points, tmp_path):
    datasets = pytest.importorskip("datasets")
    made = datasets.Dataset.from_dict({"row": range(40), "embedding": POINTS.tolist(), "target": LABELS})
    chosen = made.shuffle(seed=0).select(range(30)).filter(lambda row: row["row"] % 5).with_format("numpy")
    rows = np.array(chosen["row"])
    datasets.DatasetDict(train=chosen).save_to_disk(tmp_path / "saved", num_shards={"train": 2})
    datasets.load_from_disk(tmp_path / "saved/train").shuffle(seed=1)  # which leaves a cache among the parts
    for source in (chosen, tmp_path / "saved/train"):
        assert_array_equal(points.read(source, columns=["embedding"]), POINTS[rows])
        assert decoded(source, column="target") == decoded(LABELS[rows])
    for source in (datasets.DatasetDict(train=chosen), tmp_path / "saved"):
        with refused("holds the splits 'train'"):
            points(source)
    with refused("rows are made as they are read"):
        points(made.with_transform(lambda batch: batch))


def test_keys_and_fractions_may_first_show_in_any_line(points, csv_file, small_blocks):
    path = csv_file('{"x": 1}\n' * 30 + '{"y": 2, "x": 1.5}\n', "a.jsonl")
    assert_array_equal(points.read(path, exclude_columns=[])[-2:], [[1, np.nan], [1.5, 2]])
    with refused("a.jsonl cannot be read as JSON lines"):
        points(csv_file('{"x": 1}\n' * 30 + '{"x": 1', "a.jsonl"))


def geoparquet(path, shapes):
    table = pa.table({"speed": POINTS[:, 2], "geometry": shapes})
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps({"columns": {"geometry": {}}})}), path)
    return path


@pytest.mark.parametrize(
    "shapes",
    [
        [struct.pack("<BI2d", 1, 1, *point) for point in XY],
        [struct.pack(">BI2d", 0, 1, *point) for point in XY],
        [{"x": x, "y": y} for x, y in XY],
    ],
    ids=["little-endian", "big-endian", "native"],
)
def test_a_geometry_is_not_passed_over(points, tmp_path, shapes):
    path = geoparquet(tmp_path / "a.parquet", shapes)
    with refused("column 'geometry'", "holds a geometry", "--columns"):
        points(path)
    assert_array_equal(points.read(path, columns=["geometry"]), XY)
    assert_array_equal(points.read(pq.read_table(path), columns=["geometry"], metric=Geographic), XY[:, ::-1])
    assert_array_equal(points.read(path, columns=["speed"]), POINTS[:, 2:])


def test_other_shapes_are_refused(points, tmp_path):
    path = geoparquet(tmp_path / "a.parquet", [struct.pack("<BII4d", 1, 2, 2, *point, 0, 0) for point in XY])
    with refused("column 'geometry'", "holds shapes other than points"):
        points(path, columns=["geometry"])
