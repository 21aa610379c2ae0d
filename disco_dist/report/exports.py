"""A result's parts as Parquet or CSV."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, Unpack

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.forms import is_same_input, open_columns, table_if_structured
from disco_dist.inputs.matrices.matrix import Bundle
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.tables.table import Table, as_names
from disco_dist.kernels.codes import NOISE
from disco_dist.options import TableOptions, with_defaults
from disco_dist.reading import file_options
from disco_dist.result import Result
from disco_dist.storage.atomic import FilePath, checked_target, replacing
from disco_dist.storage.location import Location

_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]"  # noqa: RUF001  # some spreadsheets also run the full-width signs
_NUMBER = r"^-?\d+(\.\d+)?$"


def export_points(
    result: Result, path: FilePath, *, overwrite: bool = False, points: Any = None, **options: Unpack[TableOptions]
) -> None:
    """Write a line per input row, in input order, with its row number and the columns of `Result.to_frame`.

    The name's ending, .parquet or .csv, decides the format. In CSV, text that a spreadsheet would run as a formula
    gets an apostrophe in front. An existing file is only replaced with `overwrite`.

    `points` is a table with the same rows, whose `columns`, such as ids or texts, are written beside the scores.
    `encoding` and `file_order` are those of `build_tree`.
    """
    target = checked_table(path, result.location, overwrite)
    if (points is None) != (not options.get("columns")):
        raise InputError("to carry columns of the input, give both its table (--points) and their names (--columns).")
    if points is None:
        with result.at_hand() as held:
            return _write(map(_as_arrow, map(held.to_numbered_frame, held.chunks())), target)
    if is_same_input(points, target):
        raise InputError(f"{target} is the table of points; write somewhere else.")
    names, files = as_names(options.get("columns")) or [], file_options(with_defaults(options, client=False))
    table = open_columns(points, "points", replace(files, wanted_names=names))
    if isinstance(table, Bundle) or not isinstance(table := table_if_structured(table), Table):
        raise InputError(f"{table.name} is no table, so it has no columns to carry.")
    with result.at_hand() as held:
        _write(_with_carried_columns(held, table, [table.position(name) for name in dict.fromkeys(names)]), target)


def _with_carried_columns(result: Result, table: Table, positions: list[int]) -> Iterator[Any]:
    if table.n_rows is not None:
        result.check_rows(table.n_rows, table.name)
    count = 0
    for batch in table.batches(positions):
        rows = slice(count, count := count + len(batch[0]))
        if count <= result.samples.shape[0]:
            scores = _as_arrow(result.to_numbered_frame(rows))
            for place, (position, column) in enumerate(zip(positions, batch, strict=True), 1):
                name, is_coded = table.column_names[position], pa.types.is_dictionary(column.type)
                name = f"input_{name}" if name in scores.column_names else name
                scores = scores.add_column(place, name, column.dictionary_decode() if is_coded else column)
            yield scores
    result.check_rows(count, table.name)


def export_clusters(result: Result, path: FilePath, *, overwrite: bool = False) -> None:
    """Write the table `Result.clusters`, by the rules of `export_points`."""
    _write(iter([_as_arrow(result.clusters)]), checked_table(path, result.location, overwrite))


def write_predictions(parts: Iterable[tuple[Array, Array]], target: Location) -> tuple[int, int]:
    """Write pairs of labels and strengths. Returns the number of rows, and of those that are noise."""
    n_rows = n_noise = 0

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal n_rows, n_noise
        for labels, strengths in parts:
            rows = pd.RangeIndex(n_rows, n_rows + len(labels), name="row")
            n_rows, n_noise = rows.stop, n_noise + int((labels == NOISE).sum())
            yield pd.DataFrame({"label": labels, "strength": strengths}, rows)

    _write(map(_as_arrow, frames()), target)
    return n_rows, n_noise


def checked_table(path: FilePath, store: Location | None, overwrite: bool) -> Location:
    if _ending(target := Location.of(path)) not in (".csv", ".parquet", ".pq"):
        raise InputError(f"{target} does not name a format; end it in .parquet or .csv.")
    return checked_target(path, store, overwrite)


def _ending(target: Location) -> str:
    return PurePosixPath(repr(target)).suffix.lower()


def _as_arrow(frame: pd.DataFrame) -> Any:
    return pa.Table.from_pandas(frame.reset_index(), preserve_index=False)


def _write(tables: Iterator[Any], target: Location) -> None:
    if is_csv := _ending(target) == ".csv":
        tables = map(_for_csv, tables)
    first = next(tables)
    open_writer = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
    with replacing(target) as file, open_writer(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _for_csv(table: Any) -> Any:
    if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
        raise InputError(f"column {quoted(nested[0])} holds lists or records, which CSV cannot; export to .parquet.")
    names = _escape_formulas(pa.array(table.column_names)).to_pylist()
    return pa.table(list(map(_escape_formulas, table.columns)), names)


def _escape_formulas(column: Any) -> Any:
    column = column.cast(pa.string()) if pa.types.is_string_view(column.type) else column
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    is_formula = pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
