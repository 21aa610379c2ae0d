"""A result's parts as Parquet or CSV."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.kernels.codes import NOISE
from disco_dist.report.targets import FilePath, checked_target
from disco_dist.result import Result
from disco_dist.storage.atomic import replacing
from disco_dist.storage.location import Location

_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]"  # noqa: RUF001  # some spreadsheets also run the full-width signs
_NUMBER = r"^-?\d+(\.\d+)?$"


def export_points(result: Result, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a line per input row, in input order, with its row number and the columns of `Result.to_frame`.

    The name's ending, .parquet or .csv, decides the format. In CSV, a label that a spreadsheet would run as a formula
    gets an apostrophe in front. An existing file is only replaced with `overwrite`.
    """
    _write(map(result.to_numbered_frame, result.chunks()), checked_table(path, result.location, overwrite))


def export_clusters(result: Result, path: FilePath, *, overwrite: bool = False) -> None:
    """Write the table `Result.clusters`, by the rules of `export_points`."""
    _write(iter([result.clusters]), checked_table(path, result.location, overwrite))


def write_predictions(parts: Iterable[tuple[Array, Array]], target: Location) -> tuple[int, int]:
    """From labels and strengths. Returns the number of rows, and of those that are noise."""
    n_rows = n_noise = 0

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal n_rows, n_noise
        for labels, strengths in parts:
            rows = pd.RangeIndex(n_rows, n_rows + len(labels), name="row")
            n_rows, n_noise = rows.stop, n_noise + int((labels == NOISE).sum())
            yield pd.DataFrame({"label": labels, "strength": strengths}, rows)

    _write(frames(), target)
    return n_rows, n_noise


def checked_table(path: FilePath, store: Location | None, overwrite: bool) -> Location:
    if _ending(target := Location.of(path)) not in (".csv", ".parquet", ".pq"):
        raise InputError(f"{target} does not name a format; end it in .parquet or .csv.")
    return checked_target(path, store, overwrite)


def _ending(target: Location) -> str:
    return PurePosixPath(repr(target)).suffix.lower()


def _write(frames: Iterator[pd.DataFrame], target: Location) -> None:
    is_csv = _ending(target) == ".csv"
    tables = (pa.Table.from_pandas(frame.reset_index(), preserve_index=False) for frame in frames)
    if is_csv:
        tables = (pa.table(list(map(_defused, table.columns)), table.column_names) for table in tables)
    first = next(tables)
    open_writer = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
    with replacing(target) as file, open_writer(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _defused(column: Any) -> Any:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    is_formula = pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
