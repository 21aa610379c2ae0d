"""POINTS and LABELS in every form that must read the same. Each maker takes a folder and returns the input."""

import bz2
import gzip
import json
import shutil

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from zarr.storage import ZipStore

from tests.inputs.small_data import LABELS, NAMES, POINTS

FRAME = pd.DataFrame(POINTS, columns=NAMES)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
TEXT_LABELS = np.array(["a", "b", "c", "Noise"])[LABELS]


def saved(name, write, inside=""):
    def make(folder):
        write(folder / name)
        return folder / name / inside

    return make


def text(contents, name="data.csv"):
    return saved(name, lambda path: path.write_bytes(contents.encode() if isinstance(contents, str) else contents))


def european(csv):
    return csv.replace(",", ";").replace(".", ",")


def zarr_array(data, **options):
    return saved("array.zarr", lambda path: zarr.create_array(path, data=data, **options))


def write_group(store, **options):
    group = zarr.create_group(store, **options)
    group.create_array("coordinates", data=POINTS, chunks=(7, 2))
    group.create_array("labels", data=LABELS)
    group.create_array("scores", data=POINTS[:, 0])
    return group


def write_zipped_array(path):
    with ZipStore(path, mode="w") as store:
        zarr.create_array(store, data=POINTS, chunks=(4, 3), shards=(8, 3))


def write_zipped_folder(path):
    write_group(path.parent / "inner.zarr", zarr_format=2)
    shutil.make_archive(path.with_suffix(""), "zip", path.parent, "inner.zarr")


def write_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    (path / ".part.0.parquet.crc").write_text("checksum")
    for part in range(14):
        FRAME[3 * part : 3 * part + 3].to_parquet(path / f"part.{part:02}.parquet")


def write_text_parts(path, repeat_header=True):
    path.mkdir()
    (path / "_SUCCESS").touch()
    (path / "part-00000-c000.csv").write_text(HEADER + "\n" if repeat_header else "")
    for part in range(14):
        rows = FRAME[3 * part : 3 * part + 3]
        rows.to_csv(path / f"part-{part + 1:05}-c000.csv.gz", index=False, header=repeat_header or not part)


def write_stream(path, rows=FRAME):
    table = pa.table(rows.reset_index(drop=True))
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def write_saved_dataset(path):
    """As Hugging Face's save_to_disk does, with the cache that a later shuffle leaves there."""
    path.mkdir()
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    for name, rows in zip([*names, "cache-5f3c.arrow"], [FRAME[:25], FRAME[25:], FRAME], strict=True):
        write_stream(path / name, rows)
    (path / "dataset_info.json").write_text("{}")
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))


def json_lines(rows):
    return rows.to_json(orient="records", lines=True)


def parts(suffix, write, data):
    def write_all(path):
        path.mkdir()
        for part, rows in enumerate([slice(0, 17), slice(0, 0), slice(17, 40)]):
            write(path / f"part_{part}{suffix}", data[rows])

    return saved("parts", write_all)


def write_npy_3(path):
    with path.open("wb") as file:
        np.lib.format.write_array(file, np.rec.fromarrays(POINTS.T, names="λ,φ,高"), version=(3, 0))


def read_only(folder):
    array = POINTS.copy()
    array.flags.writeable = False
    return array


def memory_mapped(folder):
    np.save(folder / "mapped.npy", POINTS)
    return np.load(folder / "mapped.npy", mmap_mode="r")


def unknown_chunks(folder):
    array = da.from_array(POINTS, chunks=(11, 3))
    return array[array[:, 0] < np.inf]


STRUCTURED = np.rec.fromarrays(POINTS.T, dtype=[(name, ">f8") for name in NAMES])
FIXED_VECTORS = pa.FixedSizeListArray.from_arrays(POINTS.ravel().astype(np.float32), 3)
SPARK_VECTORS = pa.array(
    [
        {"type": 1, "size": None, "indices": None, "values": row}
        if number % 3
        else {"type": 0, "size": 3, "indices": np.flatnonzero(row), "values": row[row != 0]}
        for number, row in enumerate(POINTS)
    ],
    pa.struct(
        {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
    ),
)
ARFF_HEADER = "% Heaps\n\n@RELATION 'a b'\n@ATTRIBUTE x REAL\n@attribute 'y'\tnumeric\n@Attribute z Real\n"
ARFF_HEADER += "@ATTRIBUTE kind{1, 2}\n\n@DATA\n"

POINT_FORMS = {
    "list": lambda folder: POINTS.tolist(),
    "tuples": lambda folder: tuple(map(tuple, POINTS)),
    "float16": lambda folder: POINTS.astype(np.float16),
    "float32": lambda folder: POINTS.astype(np.float32),
    "longdouble": lambda folder: POINTS.astype(np.longdouble),
    "objects": lambda folder: POINTS.astype(object),
    "big-endian": lambda folder: POINTS.astype(">f8"),
    "fortran": lambda folder: np.asfortranarray(POINTS),
    "strided": lambda folder: np.repeat(POINTS, 2, axis=0)[::2],
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "structured": lambda folder: STRUCTURED,
    "pandas": lambda folder: FRAME,
    "pandas-shuffled-index": lambda folder: FRAME.set_axis(range(40, 0, -1)),
    "pandas-nullable": lambda folder: FRAME.astype("Float64"),
    "pandas-objects": lambda folder: FRAME.astype(object),
    "pandas-with-text-and-dates": lambda folder: FRAME.assign(name=TEXT_LABELS, day=pd.Timestamp("2020-01-01")),
    "pandas-reset-index": lambda folder: FRAME.reset_index(),
    "pandas-vectors": lambda folder: pd.Series(list(POINTS)),
    "polars": lambda folder: pl.DataFrame(POINTS),
    "polars-lazy": lambda folder: pl.DataFrame(POINTS).with_row_index().lazy(),
    "polars-vectors": lambda folder: pl.Series("embedding", POINTS),
    "arrow": lambda folder: pa.concat_tables([pa.table(FRAME[:13]), pa.table(FRAME[13:])]),
    "dask": lambda folder: da.from_array(POINTS, chunks=(11, 2)),
    "dask-unknown-chunks": unknown_chunks,
    "dask-frame": lambda folder: dd.from_pandas(FRAME, npartitions=3),
    "zarr-in-memory": lambda folder: zarr.create_array({}, data=POINTS, chunks=(7, 3)),
    "zarr-open": lambda folder: zarr.create_array(folder / "open.zarr", data=POINTS, attributes={"a": "b" * 5000}),
    "zarr-open-group": lambda folder: write_group(folder / "group.zarr"),
    "zarr-2": zarr_array(POINTS, chunks=(7, 3), zarr_format=2),
    "zarr-3": zarr_array(POINTS, chunks=(7, 3)),
    "zarr-by-column": zarr_array(POINTS, chunks=(40, 1)),
    "zarr-sharded": zarr_array(POINTS, chunks=(4, 1), shards=(12, 2)),
    "zarr-group": saved("group.zarr", write_group),
    "zarr-in-group": saved("group.zarr", write_group, "coordinates"),
    "zarr-odd-name": saved("a#b?c;d.zarr", write_group),
    "zarr-zipped": saved("array.zarr.zip", write_zipped_array),
    "zarr-zipped-folder": saved("group.zip", write_zipped_folder),
    "zarr-in-zipped-folder": saved("group.zip", write_zipped_folder, "coordinates"),
    "npy": saved("a.npy", lambda path: np.save(path, POINTS)),
    "npy-fortran": saved("a.npy", lambda path: np.save(path, np.asfortranarray(POINTS))),
    "npy-structured": saved("a.npy", lambda path: np.save(path, STRUCTURED)),
    "npz": saved("a.npz", lambda path: np.savez(path, POINTS, LABELS)),
    "npz-fortran": saved("a.npz", lambda path: np.savez_compressed(path, X=np.asfortranarray(POINTS), Z=-POINTS)),
    "npz-member": saved("a.npz", lambda path: np.savez_compressed(path, a=-POINTS, b=POINTS), "b"),
    "parquet": saved("a.parquet", lambda path: FRAME.to_parquet(path, row_group_size=11)),
    "parquet-index": saved("a.parquet", FRAME.set_axis(pd.Index(POINTS[:, 0] + 1, name="key")).to_parquet),
    "parquet-dotted-names": saved("a.parquet", FRAME.set_axis(["a", "a.b", "c d"], axis=1).to_parquet),
    "parquet-folder": saved("parts", write_parts),
    "parquet-vectors": saved("a.pq", pd.DataFrame({"id": range(40), "v": list(POINTS), "t": TEXT_LABELS}).to_parquet),
    "parquet-fixed-vectors": saved("a.parquet", lambda path: pq.write_table(pa.table({"v": FIXED_VECTORS}), path)),
    "csv": text(CSV),
    "csv-odd-name": text(CSV, "data [1]*.CSV"),
    "csv-no-header": text(BODY),
    "csv-gzip": text(gzip.compress(CSV.encode()), "data.csv.gz"),
    "csv-bzip2": text(bz2.compress(CSV.encode()), "data.csv.bz2"),
    "csv-zstandard": text(pa.compress(CSV.encode(), "zstd", asbytes=True), "data.csv.zst"),
    "csv-bars": text(CSV.replace(",", "|")),
    "tsv": text(CSV.replace(",", "\t"), "data.tsv"),
    "tsv-gzip": text(gzip.compress(BODY.replace(",", "\t").encode()), "data.tsv.gz"),
    "csv-bom-crlf": text("\ufeff" + CSV.replace("\n", "\r\n")),
    "csv-bom-no-header": text("\ufeff" + BODY),
    "csv-cr": text(CSV.replace("\n", "\r")),
    "csv-mixed-line-ends": text(CSV.replace("\n", "\r\n", 7).rstrip()),
    "csv-decimal-comma": text(european(CSV)),
    "csv-decimal-comma-no-header": text(european(BODY)),
    "csv-decimal-comma-title": text("Survey, 2020\n" + european(CSV)),
    "tsv-decimal-comma-no-header": text(european(BODY).replace(";", "\t")),
    "csv-title": text("Survey\n\n" + CSV),
    "csv-title-crlf": text(("Survey\n\n" + CSV).replace("\n", "\r\n")),
    "csv-title-padded": text("Survey,,\n,,\n" + CSV),
    "csv-title-no-header": text("Survey\n" + BODY),
    "csv-title-with-comma": text("Survey, second wave\n" + CSV),
    "csv-comments": text("# made by hand\n#\n" * 30 + CSV.replace("\n", "\n# a, b, c\n#d\n", 9) + "# end"),
    "csv-excel-separator-line": text("sep=,\n" + BODY),
    "csv-metadata": text("# Exported by: me\nRows,40\n\n" + CSV),
    "csv-blank-rows": text("\n" + CSV.replace("\n", "\n\n", 3).replace("\n", "\n  \n", 1) + ",,\n,,\n\n"),
    "csv-spaces": text(CSV.replace(",", " , ")),
    "csv-quoted": text(FRAME.to_csv(index=False, quoting=1)),
    "csv-trailing-separator": text(CSV.replace("\n", ",\n")),
    "csv-trailing-separator-in-data": text(HEADER + "\n" + BODY.replace("\n", ",\n")),
    "csv-pandas-index": text(FRAME.to_csv()),
    "csv-pandas-index-twice": text(FRAME.reset_index(names="Unnamed: 0").to_csv()),
    "csv-pandas-no-names": text(pd.DataFrame(POINTS).to_csv()),
    "csv-pandas-no-names-no-index": text(pd.DataFrame(POINTS).to_csv(index=False)),
    "csv-r": text(FRAME.set_axis([str(row) for row in range(1, 41)]).to_csv(quoting=2)),
    "csv-r-table": text(FRAME.set_axis(range(1, 41)).to_csv(sep="\t", index_label=False)),
    "csv-r-table-spaces": text(FRAME.set_axis(map(str, range(1, 41))).to_csv(sep=" ", index_label=False, quoting=2)),
    "csv-id": text(FRAME.assign(sample_id=range(900, 860, -1)).to_csv(index=False)),
    "csv-free-text": text(FRAME.assign(note=['a, "b"\nc', "'s-Hertogenbosch", "#3", "kids'"] * 10).to_csv(index=False)),
    "csv-stray-nul": text(FRAME.assign(note="a").to_csv(index=False).replace("a", "a\0", 1)),
    "csv-windows-1252": text(FRAME.assign(Straße="Zürich").to_csv(index=False).encode("cp1252")),
    "savetxt": saved("a.txt", lambda path: np.savetxt(path, POINTS)),
    "savetxt-header": saved("a.csv", lambda path: np.savetxt(path, POINTS, delimiter=",", header="x,y,z")),
    "savetxt-spaced-header": saved(
        "a.txt", lambda path: np.savetxt(path, POINTS, header="Run 7\nx y z", footer="a b c")
    ),
    "savetxt-commas-in-header": saved("a.txt", lambda path: np.savetxt(path, POINTS, header="x, y, z")),
    "aligned": saved("a.dat", lambda path: np.savetxt(path, POINTS, fmt="%10.4f")),
    "aligned-header": text(FRAME.to_string(float_format="{:.4f}".format), "a.txt"),
    "aligned-tabs-and-spaces": text(BODY.replace(",", "  \t", 1).replace(",", " "), "a.txt"),
    "arff": text(ARFF_HEADER + BODY.replace("\n", ",1\n% a remark\n"), "a.arff"),
    "arff-tabs": text(ARFF_HEADER + BODY.replace("\n", ",2\n").replace(",", "\t"), "a.arff"),
    "csv-json-vectors": text(pd.DataFrame({"v": POINTS.tolist(), "t": TEXT_LABELS}).to_csv(index=False)),
    "csv-numpy-vectors": text(pd.DataFrame({"v": [str(row).replace(" ", "\n ", 1) for row in POINTS]}).to_csv()),
    "pandas-text-vectors": lambda folder: pd.Series(map(str, map(tuple, POINTS.tolist()))),
    "spark-vectors": saved("a.parquet", lambda path: pq.write_table(pa.table({"features": SPARK_VECTORS}), path)),
    "csv-parts": saved("parts", write_text_parts),
    "csv-parts-header-once": saved("parts", lambda path: write_text_parts(path, repeat_header=False)),
    "npy-shards": parts(".npy", np.save, POINTS),
    "feather": saved("a.feather", lambda path: FRAME.set_axis(POINTS[:, 0]).to_feather(path, chunksize=11)),
    "arrow-stream": saved("a.arrow", write_stream),
    "arrow-parts": parts(".arrow", write_stream, FRAME),
    "saved-dataset": saved("dataset", write_saved_dataset),
    "json-lines": text("\ufeff" + json_lines(FRAME).replace("\n", "\r\n\n"), "a.jsonl"),
    "json-vectors": text(gzip.compress(json_lines(pd.DataFrame({"v": POINTS.tolist()})).encode()), "a.json.gz"),
    "json-parts": parts(".json", lambda path, rows: path.write_text(json_lines(rows)), FRAME),
    "sections": text(BODY.replace(",", " ").replace("\n", "\n## Size: 30\n# Part 1\n", 9), "a.dat"),
    "arff-remarks": text(ARFF_HEADER + BODY.replace("\n", ", '1' % it's, 2\n"), "a.arff"),
    "npy-utf-8-fields": saved("a.npy", write_npy_3),
}

LABEL_FORMS = {
    "list": lambda folder: LABELS.tolist(),
    "int8": lambda folder: LABELS.astype(np.int8),
    "big-endian": lambda folder: LABELS.astype(">i4"),
    "gapped": lambda folder: np.where(LABELS < 0, -1, LABELS * 2),
    "huge": lambda folder: np.where(LABELS < 0, -1, LABELS + 2**62),
    "beyond-64-bits": lambda folder: [-1 if label < 0 else label + 2**70 for label in LABELS.tolist()],
    "beyond-63-bits": lambda folder: [-1 if label < 0 else label + 2**63 for label in LABELS.tolist()],
    "floats": lambda folder: LABELS.astype(np.float16),
    "huge-floats": lambda folder: np.where(LABELS < 0, -1, LABELS * 1e30),
    "column": lambda folder: LABELS[:, np.newaxis],
    "row": lambda folder: LABELS[np.newaxis],
    "npy-row": saved("a.npy", lambda path: np.save(path, LABELS[np.newaxis])),
    "text": lambda folder: TEXT_LABELS,
    "bytes": lambda folder: TEXT_LABELS.astype("S"),
    "string-dtype": lambda folder: TEXT_LABELS.astype(np.dtypes.StringDType()),
    "numbers-as-text": lambda folder: LABELS.astype(float).astype(str),
    "mixed": lambda folder: ["NOISE" if label < 0 else label for label in LABELS.tolist()],
    "pandas": lambda folder: pd.Series(LABELS, index=range(40, 0, -1)),
    "pandas-index": lambda folder: pd.Index(LABELS),
    "pandas-nullable": lambda folder: pd.array(LABELS, dtype="Int32"),
    "pandas-mixed": lambda folder: pd.Series(["noise" if label < 0 else label for label in LABELS.tolist()]),
    "pandas-categorical": lambda folder: pd.Categorical(TEXT_LABELS, ["unused", "c", "Noise", "b", "a"]),
    "pandas-frame": lambda folder: pd.DataFrame({"anything": LABELS}),
    "polars": lambda folder: pl.Series(LABELS),
    "polars-categorical": lambda folder: pl.Series("kind", TEXT_LABELS, dtype=pl.Categorical),
    "arrow": lambda folder: pa.chunked_array([LABELS[:13], LABELS[13:]]),
    "dask": lambda folder: da.from_array(LABELS, chunks=11),
    "dask-series": lambda folder: dd.from_pandas(pd.Series(TEXT_LABELS), npartitions=3),
    "zarr-absent-chunks": zarr_array(LABELS, chunks=(1,)),
    "zarr-text": zarr_array(TEXT_LABELS.astype(np.dtypes.StringDType())),
    "zarr-result": saved("result.zarr", write_group),
    "npy": saved("a.npy", lambda path: np.save(path, LABELS)),
    "npy-text": saved("a.npy", lambda path: np.save(path, TEXT_LABELS)),
    "npz": saved("a.npz", lambda path: np.savez_compressed(path, POINTS, LABELS)),
    "parquet": saved("a.parquet", pd.DataFrame({"kind": pd.Categorical(TEXT_LABELS)}).to_parquet),
    "csv": text(pd.Series(LABELS, name="cluster id").to_csv(index=False)),
    "csv-title": text("Run 7\n\n" + pd.DataFrame({"id": range(40), "kind": LABELS}).to_csv(index=False)),
    "csv-no-header": text(pd.Series(LABELS).to_csv(index=False, header=False)),
    "csv-text": text(pd.Series(TEXT_LABELS, name="kind").to_csv(index=False)),
    "csv-text-no-header": text("\n".join(TEXT_LABELS)),
    "csv-text-with-spaces": text("\n".join("-1" if label < 0 else f"cluster {label}" for label in LABELS)),
    "csv-pandas-index": text(pd.Series(LABELS).to_csv()),
    "csv-pandas-index-text": text(pd.Series(TEXT_LABELS).to_csv()),
    "csv-r": text(pd.DataFrame({"x": TEXT_LABELS}, index=map(str, range(1, 41))).to_csv(quoting=2)),
    "csv-with-points": text(FRAME.assign(cluster=LABELS).to_csv(index=False)),
    "csv-huge": text("\n".join(str(-1 if label < 0 else label + 2**63) for label in LABELS.tolist())),
    "savetxt": saved("a.txt", lambda path: np.savetxt(path, LABELS)),
    "one-line": saved("a.txt", lambda path: np.savetxt(path, LABELS[np.newaxis], header="Run 7")),
    "one-line-text": text(", ".join(TEXT_LABELS)),
    "r-table": text(pd.DataFrame({"x": LABELS}, map(str, range(1, 41))).to_csv(sep=" ", index_label=False, quoting=2)),
    "r-table-text": text('"x"\n' + "".join(f'"cell {row}" "{label}"\n' for row, label in enumerate(TEXT_LABELS))),
    "npy-shards": parts(".npy", np.save, LABELS),
    "feather": saved("a.feather", pd.DataFrame({"kind": pd.Categorical(TEXT_LABELS)}).to_feather),
    "json-lines": text(json_lines(pd.DataFrame({"id": range(40), "kind": LABELS})), "a.jsonl"),
}
