"""CSV and TSV files. DuckDB sniffs the delimiter, and Arrow streams the cells as text.

DuckDB does not read the rows as well, because its sniffer passes over rows that fit its guess badly, and its
gzip reader checks no checksum. Both would lose points without a word.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from disco_dist.errors import InputError
from disco_dist.inputs.arrow_values import texts_of
from disco_dist.inputs.cells import is_number
from disco_dist.inputs.csv_delimiter import find_delimiter
from disco_dist.inputs.csv_layout import Layout, Row, find_layout, has_decimal_comma
from disco_dist.inputs.limits import check_column_limit
from disco_dist.inputs.messages import counted, quoted, reading
from disco_dist.inputs.table import Batch, Table
from disco_dist.storage.location import Location

_SAMPLE_CHARACTERS = 2**17
_FEWEST_SAMPLE_LINES = 32
_BLOCK_BYTES = 2**22
_WIDE_BLOCK_BYTES = 2**24
_DESIRED_LINES_PER_BLOCK = 256
_FEWEST_LINES_PER_BLOCK = 8


def open_csv(location: Location, compression: str | None, wanted_names: Sequence[str]) -> Table:
    name = repr(location)
    with _opened(location, compression) as stream:
        lines = _first_lines(stream, name)
        delimiter = find_delimiter(lines)
        rows, line_numbers = _split(lines, delimiter)
    if not rows:
        raise InputError(f"{name} is empty.")
    check_column_limit(len(rows[-1]), name)
    layout = find_layout(rows, wanted_names, name)
    body = _Body(location, compression, delimiter, layout, line_numbers[layout.first_data_row], _block_bytes(lines))
    if layout.first_data_row == len(rows):
        return Table(name, layout.header or [], lambda positions: iter(()), n_rows=0)
    if layout.header and (layout.width == 1 or not layout.number_columns) and body.repeats(layout.header):
        # With no numbers to go by, a first row is data if the same text is found below it.
        layout = replace(layout, header=None, first_data_row=layout.first_data_row - 1)
        body = replace(body, lines_above=line_numbers[layout.first_data_row])
    return Table(
        name,
        layout.header or [str(position) for position in range(layout.width)],
        body.batches,
        is_text=True,
        has_decimal_comma=has_decimal_comma(rows, layout, delimiter, name),
    )


@contextmanager
def _opened(location: Location, compression: str | None) -> Iterator[Any]:
    with (
        reading(repr(location), "CSV"),
        pa.OSFile(location.path) if location.is_local else location.fs.open(location.path) as file,
    ):
        yield pa.input_stream(file, compression=compression)


def _first_lines(stream: Any, name: str) -> list[str]:
    # Bytes of other encodings stay distinct as escapes. That is all a label needs, and numbers are ASCII.
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="backslashreplace")
    lines = text.readlines(_SAMPLE_CHARACTERS)
    lines += [line for _ in range(_FEWEST_SAMPLE_LINES - len(lines)) if (line := text.readline())]
    if lines and "\0" in lines[0]:
        raise InputError(f"{name} is binary or UTF-16, not UTF-8 text; save it as CSV UTF-8, Parquet, .npy or Zarr.")
    return lines


def _block_bytes(lines: list[str]) -> int:
    """Each block costs a call per column, but Arrow holds dozens of blocks in memory."""
    longest = max(map(len, lines))
    desired = min(_DESIRED_LINES_PER_BLOCK * longest, _WIDE_BLOCK_BYTES)
    return max(_BLOCK_BYTES, desired, _FEWEST_LINES_PER_BLOCK * longest)


def _split(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """The rows that are not blank and, for each number of rows, how many lines they take up."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows, line_numbers = [], [0]
    for raw in reader:
        if any(row := [cell.strip() for cell in raw]):
            rows.append(row)
            line_numbers.append(reader.line_num)
    return rows, line_numbers


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    location: Location
    compression: str | None
    delimiter: str
    layout: Layout
    lines_above: int
    block_bytes: int

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        for batch in self._record_batches():
            self._refuse_swallowed_rows(batch)
            batch = _without_blank_rows(batch)
            if batch.num_rows:
                yield [batch.column(position) for position in positions]

    def repeats(self, row: Row) -> bool:
        return any(
            cell and cell in map(str.strip, texts_of(column.unique()))
            for batch in self.batches(range(len(row)))
            for cell, column in zip(row, batch, strict=True)
        )

    def _record_batches(self) -> Iterator[Any]:
        names = [str(position) for position in range(self.layout.width)]
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            if row.text.strip(f" \t\x1a{self.delimiter}"):
                ragged.append(row)
            return "error" if ragged else "skip"

        with _opened(self.location, self.compression) as stream:
            try:
                yield from arrow_csv.open_csv(
                    stream,
                    arrow_csv.ReadOptions(
                        use_threads=False, block_size=self.block_bytes, skip_rows=self.lines_above, column_names=names
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged_row
                    ),
                    arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
                )
            except pa.ArrowInvalid as error:
                if not ragged:
                    raise
                raise InputError(
                    f"{self.location!r} has the line {quoted(ragged[0].text)} with "
                    f"{counted(ragged[0].actual_columns, 'field')} where the others have {self.layout.width:,}; "
                    "the file is truncated, or that line is not part of the table."
                ) from error

    def _refuse_swallowed_rows(self, batch: Any) -> None:
        """A quote that is never closed makes one cell of the rows that follow it."""
        number_columns = self.layout.number_columns
        for position in set(range(self.layout.width)).difference(number_columns):
            column = batch.column(position)
            for cell in texts_of(column.filter(pc.match_substring(column, "\n"))):
                first_line, *later_lines = cell.splitlines()
                for row in (line.split(self.delimiter) for line in later_lines):
                    if len(row) == self.layout.width and all(is_number(row[at].strip()) for at in number_columns):
                        raise InputError(
                            f"{self.location!r} has a quote before {quoted(first_line)} that is not closed."
                        )


def _without_blank_rows(batch: Any) -> Any:
    is_blank = np.ones(batch.num_rows, dtype=bool)
    for column in batch.columns:
        is_blank &= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() == 0
        if not is_blank.any():
            return batch
    return batch.filter(~is_blank)
