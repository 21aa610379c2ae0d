"""Time and peak memory of taking in a large Parquet or CSV file, points and labels both.

    python benchmarks/ingest.py --megabytes 1000

Each file is written and read by a process of its own, so a peak holds nothing but the reading.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from disco_dist.inputs import open_points, read_labels
from disco_dist.storage.location import Location

FORMS = ("parquet", "parquet-vectors", "csv")
VECTOR_LENGTH = 384
BYTES_PER_CSV_NUMBER = 19.6


def random_table(n_rows: int, n_columns: int) -> Any:
    rng = np.random.default_rng(0)
    features = {f"x{column}": rng.normal(size=n_rows) for column in range(n_columns)}
    return pa.table(features | {"label": rng.integers(-1, 100, n_rows)})


def write_file(form: str, path: Path, n_bytes: int, n_columns: int) -> None:
    if form == "csv":
        n_rows = int(n_bytes / (BYTES_PER_CSV_NUMBER * n_columns + 3))
        pyarrow.csv.write_csv(random_table(n_rows, n_columns), path)
        return
    if form == "parquet":
        table = random_table(n_bytes // (8 * n_columns), n_columns)
    else:
        n_rows = n_bytes // (4 * VECTOR_LENGTH)
        values = np.random.default_rng(1).standard_normal(n_rows * VECTOR_LENGTH, dtype=np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(values, VECTOR_LENGTH)
        table = random_table(n_rows, 0).append_column("embedding", vectors)
    # A single row group is the hardest layout to stream.
    pyarrow.parquet.write_table(table, path, row_group_size=table.num_rows)


def take_in(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    points = open_points(path, scratch=lambda: Location.of(path.with_name("scratch")), label_column="label")
    labels = read_labels(path, column="label")
    seconds = time.perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "file_megabytes": round(path.stat().st_size / 1e6, 1),
        "n_rows": points.shape[0],
        "n_columns": points.shape[1],
        "n_clusters": len(labels.names),
        "seconds": round(seconds, 1),
        "peak_megabytes": round(peak_bytes / 1e6),
    }


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=1000, help="size of each file (default: %(default)s)")
    parser.add_argument("--columns", type=int, default=8, help="features, unless vectors (default: %(default)s)")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--folder", type=Path, help="where the files go meanwhile (default: the temporary folder)")
    options = parser.parse_args(argv)
    for form in options.forms:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, "points.csv" if form == "csv" else "points.parquet")
            in_new_process(write_file, form, path, int(options.megabytes * 1e6), options.columns)
            print(json.dumps({"form": form} | in_new_process(take_in, path)), flush=True)


if __name__ == "__main__":
    main()
