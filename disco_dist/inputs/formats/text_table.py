"""Text tables, in one file or in parts. Python decodes them, and Arrow cuts blocks of lines into cells."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from disco_dist.errors import InputError
from disco_dist.inputs.formats.arff import arff_table, is_arff
from disco_dist.inputs.formats.text_layout import SPACES, Row, TextLayout, find_layout, single_row, single_spaced
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.messages import counted, not_read, quoted, reading
from disco_dist.inputs.tables.arrow_values import texts_of
from disco_dist.inputs.tables.table import Batch, FileOptions, Table, TablePortion
from disco_dist.inputs.tables.text_values import is_number
from disco_dist.storage.location import Location

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_SAMPLE_CHARACTERS = 2**16
_FEWEST_SAMPLE_LINES = 32
_BLOCK_CHARACTERS = 2**22
_WIDE_BLOCK_CHARACTERS = 2**24
_BLOCK_CHARACTERS_PER_COLUMN = 2**12  # each block costs a call per column


def open_text(name: str, parts: Sequence[Location], options: FileOptions) -> Table:
    """Open text files as one table. They share the layout of the first that has data, and may repeat its header."""
    samples = (_first_lines(part, options.encoding) for part in parts)
    lines = next((sample for sample in samples if len(sample) > 1), None) or _first_lines(parts[0], options.encoding)
    with reading(name, "a text table"):
        if is_arff(lines):
            return arff_table(name, lines, [partial(opened_text, part, options.encoding) for part in parts])
        if options.may_be_one_line and len(parts) == 1 and (cells := single_row(lines)):
            return Table(name, ["0"], lambda positions: iter([[pa.array(cells)]]), len(cells), is_text=True)
        layout = find_layout(lines, options.wanted_names, name)
    check_size(name, n_columns=layout.width)
    body, above = _Body(parts, options.encoding, layout), layout.lines_above
    if layout.header and len(above) == len(lines) and len(parts) == 1:
        return Table(name, layout.header, lambda positions: iter(()), n_rows=0)
    if layout.header and (layout.width == 1 or not layout.number_columns) and body.repeats(layout.header):
        # With no numbers to go by, a first row is data if the same text is found below it.
        header_line = max(number for number, line in enumerate(above) if line.strip())
        body = replace(body, layout=replace(layout, header=None, lines_above=above[:header_line]))
    return Table(
        name,
        body.layout.header or [str(position) for position in range(layout.width)],
        body.batches,
        is_text=True,
        has_decimal_comma=layout.has_decimal_comma,
        doubt=layout.doubt,
        portions=[TablePortion(replace(body, parts=[part]).batches) for part in parts if len(parts) > 1],
    )


@contextmanager
def opened_text(location: Location, encoding: str) -> Iterator[IO[str]]:
    with reading(repr(location), f"{encoding} text"), location.fs.open(location.path) as file:
        start = file.read(8)
        file.seek(0)
        compression = next((codec for magic, codec in _COMPRESSIONS.items() if start.startswith(magic)), None)
        # Bytes of another encoding stay distinct as escapes. That is all a label needs, and numbers are ASCII.
        yield io.TextIOWrapper(pa.input_stream(file, compression), encoding, errors="backslashreplace")


def _first_lines(location: Location, encoding: str) -> list[str]:
    """Read enough to tell the layout by, however long the comments or the ARFF header above the data."""
    with opened_text(location, encoding) as text:
        _refuse_other_formats(repr(location), start := text.read(_SAMPLE_CHARACTERS), encoding)
        lines = io.StringIO(start.removeprefix("\ufeff") + text.readline()).readlines()
        while lines and re.match(r"\s*([#%@]|$)", lines[-1]) and (line := text.readline()):
            lines.append(line)
        lines += itertools.islice(text, _FEWEST_SAMPLE_LINES)
        if sum(line.count('"') for line in lines) % 2:  # A cell that runs over lines is not cut short.
            lines += _through_quote(text).splitlines(keepends=True)
    return lines


def _refuse_other_formats(name: str, start: str, encoding: str) -> None:
    if start.startswith((r"\xff\xfe", r"\xfe\xff")):
        raise InputError(f"{name} is not {encoding} text; name its encoding, as in --encoding utf-16.")
    if 100 * len(re.findall(r"[\0-\x08\x0e-\x19]", start)) > len(start):  # Text has a stray control character at most.
        raise not_read(name)
    if mark := re.match(r"ply$|# \.PCD|%%MatrixMarket", start, re.MULTILINE):  # Their rows would pass for a table's.
        raise not_read(name, f"in a format, marked {quoted(mark[0])},")


@dataclass(frozen=True)
class _Body:
    """The rows below the header of a text table."""

    parts: Sequence[Location]
    encoding: str
    layout: TextLayout

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        for part in self.parts:
            for block in self._blocks(part):
                cells = self._without_blanks_and_comments(self._cut(block, part))
                if cells.num_rows:
                    yield [cells.column(position).combine_chunks() for position in positions]

    def repeats(self, row: Row) -> bool:
        return any(
            cell and cell in map(str.strip, texts_of(column.unique()))
            for batch in self.batches(range(len(row)))
            for cell, column in zip(row, batch, strict=True)
        )

    def _blocks(self, part: Location) -> Iterator[str]:
        """Yield blocks of whole rows, which may hold line breaks within quotes."""
        layout = self.layout
        size = max(_BLOCK_CHARACTERS, min(_WIDE_BLOCK_CHARACTERS, _BLOCK_CHARACTERS_PER_COLUMN * layout.width))
        inside = r"\S" if layout.delimiter == SPACES else f"[^\n{layout.delimiter}]"
        # A quote opens a cell only at its start. The match ends before one that is still open.
        closed = re.compile(f'(?:[^"]++|(?<={inside})"|"(?:[^"]++|"")*+")*+')
        with opened_text(part, self.encoding) as text:
            head = [text.readline().removeprefix("\ufeff") for _ in range(max(1, len(layout.lines_above)))]
            pending = "".join(head[_header_end(head, layout.lines_above) :])
            while block := pending + text.read(size) + text.readline():
                end = closed.match(block).end() if '"' in block else len(block)  # type: ignore[union-attr]
                while end < len(block):
                    if len(block) - end > _WIDE_BLOCK_CHARACTERS or not (more := _through_quote(text)):
                        raise _unclosed(part, block[end + 1 : end + 200])
                    block += more
                    end = closed.match(block, end).end()  # type: ignore[union-attr]
                yield single_spaced(block) if layout.delimiter == SPACES else block
                pending = ""

    def _cut(self, block: str, part: Location) -> Any:
        layout, data = self.layout, f"{block}\n".encode()
        names = [str(position) for position in range(layout.width)]
        ragged: list[Any] = []

        def skip(row: Any) -> str:
            if row.text.strip(f" \t\x1a{layout.delimiter}") and not row.text.lstrip().startswith("#"):
                ragged.append(row)
            return "skip"

        with reading(repr(part), "a text table"):
            cells = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        if ragged:
            raise InputError(
                f"{part!r} has the line {quoted(ragged[0].text)} with "
                f"{counted(ragged[0].actual_columns, 'field')} where the others have {layout.width:,}; "
                "correct that line, or put a # before it if it is no row of the table."
            )
        if '"' in block and layout.number_columns:
            self._refuse_swallowed_rows(cells, part)
        return cells

    def _refuse_swallowed_rows(self, cells: Any, part: Location) -> None:
        """Refuse a cell that holds whole rows, as it does between two stray quotes."""
        layout = self.layout
        for position in set(range(layout.width)).difference(layout.number_columns):
            column = cells.column(position)
            for cell in texts_of(column.filter(pc.match_substring_regex(column, r"^[^\[].*\n"))):
                for row in (line.split(layout.delimiter) for line in cell.splitlines()[1:]):
                    if len(row) == layout.width and all(is_number(row[at].strip()) for at in layout.number_columns):
                        raise _unclosed(part, cell)

    def _without_blanks_and_comments(self, cells: Any) -> Any:
        first = pc.ascii_ltrim_whitespace(cells.column(0))
        if pc.any(pc.starts_with(first, "#")).as_py():  # #N/A and #ff0000 are values.
            comment = "^#+$" if self.layout.delimiter == SPACES else r"^#$|^#+\s"
            cells = cells.filter(pc.invert(pc.match_substring_regex(first, comment)))
        is_blank = True
        for column in cells.columns:
            is_blank = pc.and_(is_blank, pc.equal(pc.ascii_trim_whitespace(column), ""))
            if not pc.any(is_blank).as_py():
                return cells
        return cells.filter(pc.invert(is_blank))


def _header_end(head: list[str], lines_above: Sequence[str]) -> int:
    """Count a part's first lines that are no data: up to the header, if it repeats that."""
    header = next((line.strip() for line in reversed(lines_above) if line.strip()), None)
    return max((number for number, line in enumerate(head, 1) if line.strip() == header), default=0)


def _through_quote(text: IO[str]) -> str:
    """Read the lines up to the next with a quote, or nothing if none comes soon."""
    lines, size = [], 0
    while size < _WIDE_BLOCK_CHARACTERS and (line := text.readline()):
        lines.append(line)
        size += len(line)
        if '"' in line:
            return "".join(lines)
    return ""


def _unclosed(part: Location, cell: str) -> InputError:
    return InputError(f"{part!r} has a quote before {quoted(cell.partition(chr(10))[0])} that is not closed.")
