"""How a text table is written, told from its first lines: the delimiter, the header and the decimal mark."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from disco_dist.errors import InputError, logger
from disco_dist.inputs.messages import counted, quoted
from disco_dist.inputs.tables.table import folded
from disco_dist.inputs.tables.text_values import is_meant_as_numbers, is_missing, is_number, resembles_number

Row = list[str]

SPACES = " "  # as a delimiter: any run of spaces and tabs
DELIMITERS = "\t;|,"  # in the order of preference, since a comma may mark decimals
_COMMA_NUMBER = re.compile(r"[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?")
_POINT_NUMBER = re.compile(r"[+-]?[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class TextLayout:
    delimiter: str
    width: int
    header: Row | None
    lines_above: Sequence[str]  # the data, the header included
    number_columns: Sequence[int]
    has_decimal_comma: bool
    doubt: str  # why the first row may be no point


def single_spaced(text: str) -> str:
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def find_delimiter(lines: Sequence[str]) -> str:
    """Choose the delimiter that cuts the most lines into equally many fields, and then that leaves most numbers."""

    def support(delimiter: str) -> tuple[int, float]:
        body = _table_rows(list(split(lines, delimiter).values()))
        if delimiter == SPACES:  # Text has spaces too, so they must part numbers or quotes, and they lose every tie.
            quoted_lines = sum(bool(re.match(r'"[^"]*" +[\w"-]', line)) for line in lines)
            return max(quoted_lines, sum(sum(map(is_number, row)) > 1 for row in body)), -1
        cells = [cell for row in body if len(row) > 1 for cell in row]
        n_lines = len(body) + sum(cell.count("\n") for cell in cells)
        return (n_lines, sum(map(resembles_number, cells)) / len(cells)) if cells else (0, delimiter == ",")

    text = "".join(lines)
    found = {each: support(each) for each in [*(mark for mark in DELIMITERS if mark in text or mark == ","), SPACES]}
    best = max(found, key=found.__getitem__)
    # In a single column of texts, any other mark parts numbers in a few lines.
    return best if best == "\t" or 10 * found[best][0] >= sum(bool(line.strip()) for line in lines) else ","


def split(lines: Sequence[str], delimiter: str) -> dict[int, Row]:
    """Cut lines into the rows that are not blank, each under the number of lines above it."""
    tidied = map(single_spaced, lines) if delimiter == SPACES else lines
    reader = csv.reader(tidied, delimiter=delimiter)
    rows, lines_above = {}, 0
    for cells in reader:
        if any(row := [cell.strip() for cell in cells]):
            rows[lines_above] = row
        lines_above = reader.line_num
    return rows


def single_row(lines: Sequence[str]) -> Row:
    """Return the cells of a file that has all its labels on one line, and otherwise none."""
    filled = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    if len(filled) != 1:
        return []
    delimiter = next((delimiter for delimiter in DELIMITERS if delimiter in filled[0]), SPACES)
    cells = next(iter(split([filled[0].rstrip(delimiter)], delimiter).values()), [])
    # A header has no repeats, and a bracket or a name before the first label would make a cluster of it.
    return cells if len(set(cells)) < len(cells) and not re.search(r"[][(){}=:]", cells[0]) else []


def find_layout(lines: Sequence[str], wanted_names: Sequence[str], name: str) -> TextLayout:
    """Tell the layout from a file's first lines, and from the names of columns that the user gave."""
    # A line that starts with # and no space may be data, such as #N/A, until its width tells.
    uncommented = ["\n" if re.match(r"\s*#[\s#]|sep=.$", line) else line for line in lines]
    delimiter = find_delimiter(uncommented)
    numbered = split(uncommented, delimiter)
    if not numbered:
        raise InputError(f"{name} is empty.")
    body = _table_rows(list(numbered.values()))
    width, body = len(body[0]), body[len(body) // 2 :]
    numbered = {line: row for line, row in numbered.items() if len(row) == width or not row[0].startswith("#")}
    starts, rows = [*numbered, len(lines)], list(numbered.values())
    number_columns = [column for column in range(width) if is_meant_as_numbers([row[column] for row in body])]

    # A single word above two columns may be a title, unless the rows start with names in quotes, as R writes them.
    fewest_names = 1 if lines[starts[-2]].startswith('"') else 2
    header, first = _find_header(rows, body, number_columns, wanted_names, fewest_names)
    doubt = ""
    if header is None:
        first = _count_titles(rows, body, number_columns)
        header = _commented_header(lines[: starts[first]], width, delimiter)
        if header is None:
            _check_last_line_above(lines[: starts[first]], width, delimiter, name)
        if header is None and rows[first] == [str(position) for position in range(width)]:
            doubt = (
                f"{name} starts with the row {', '.join(rows[first][:3])}, which may be a header as pandas writes it "
                "or a point; give the file a header of names."
            )
    elif header[0].startswith("#") and len(header[0]) > 1:
        header = [header[0][1:], *header[1:]]
    cells = [row[column] for row in rows[first:] if len(row) == width for column in number_columns]
    decimal_comma = _has_decimal_comma(cells, delimiter, name)
    return TextLayout(delimiter, width, header, lines[: starts[first]], number_columns, decimal_comma, doubt)


def _table_rows(rows: list[Row]) -> list[Row]:
    """Select the rows of the width that holds the most numbers, which titles and notes below a short table do not."""
    numbers, counts = Counter[int](), Counter(map(len, rows))
    for row in rows if len(counts) > 1 else ():
        numbers[len(row)] += sum(map(resembles_number, row))
    width = max(counts, key=lambda width: (numbers[width], counts[width]), default=0)
    return [row for row in rows if len(row) == width]


def _find_header(
    rows: list[Row], body: list[Row], number_columns: list[int], wanted_names: Sequence[str], fewest_names: int
) -> tuple[Row | None, int]:
    """Find the header and the index of the row after it. Nothing that may be a point is passed over."""
    width = len(body[0])
    filled_columns = [column for column in range(width) if any(row[column] for row in body)]
    # A number is no evidence: it may be a position in a file without a header.
    wanted = {folded(wanted) for wanted in wanted_names if not is_number(wanted)}
    for index, row in enumerate(rows):
        is_above_data = any(_may_be_point(below, width, number_columns) for below in rows[index + 1 : index + 2])
        names = _completed(row, body) if is_above_data and len(row) == width - 1 >= fewest_names and all(row) else row
        if _names_each_column(names, width, filled_columns):
            names = names[:width]
            if wanted & set(map(folded, names)) or _is_header(names, body, number_columns):
                return names, index + 1
        if _may_be_point(row, width, number_columns):
            break
    return None, 0


def _completed(header: Row, body: list[Row]) -> Row:
    """Add the field that a header lacks, if the data shows where it belongs."""
    if not any(row[-1] for row in body):  # Only the data rows end with a separator.
        return [*header, ""]
    firsts = [row[0] for row in body]  # R writes no field above its row names.
    are_names = len(set(firsts)) == len(body) and not any(map(resembles_number, firsts))
    return ["", *header] if are_names or (len(body) > 1 and _rises(firsts)) else header


def _names_each_column(row: Row, width: int, filled_columns: list[int]) -> bool:
    if len(row) < width or any(row[width:]) or (width > 1 and not any(row[1:]) and any(filled_columns)):
        return False
    return 2 * sum(not row[column] for column in filled_columns if column) < len(filled_columns)


def _is_header(names: Row, body: list[Row], number_columns: list[int]) -> bool:
    if names == ["", "0"]:  # A pandas series without a name.
        return True
    if not number_columns:
        return not any(map(resembles_number, names))
    if not names[0] and _rises([row[0] for row in body]) and not any(map(is_number, names[1:])):
        return True  # The corner above a column of row numbers.
    cells = [names[column] for column in number_columns]
    numbers = [cell for cell in cells if is_number(cell)]
    # 1st and 2d may be names, unlike $1.
    has_names = any(not is_missing(cell) and not is_number(cell) and re.search(r"[^\W\d]", cell) for cell in cells)
    if not numbers:
        return has_names
    # Otherwise, the only names that pass are those that count: 0, 1, 2 as pandas writes them, or years.
    if not _rises(numbers) or int(numbers[-1]) - int(numbers[0]) != len(numbers) - 1:
        return False
    if has_names:
        return numbers[0] == "0" or len(numbers) > 1
    is_above_decimals = any(all(not row[column].lstrip("-").isdecimal() for row in body) for column in number_columns)
    return numbers[0] == "0" and (is_above_decimals or (not names[0] and 0 in number_columns))


def _may_be_point(row: Row, width: int, number_columns: list[int]) -> bool:
    if len(row) != width:
        return False
    cells = [row[column] for column in number_columns]
    return not cells or (any(cells) and all(resembles_number(cell) or is_missing(cell) for cell in cells))


def _rises(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in itertools.pairwise(cells))


def _count_titles(rows: list[Row], body: list[Row], number_columns: list[int]) -> int:
    def is_title(row: Row) -> bool:
        if len(row) != len(body[0]):
            return not all(map(resembles_number, row)) and sum(map(resembles_number, row)) < max(2, len(number_columns))
        return bool(number_columns) and not resembles_number(row[0]) and not is_missing(row[0]) and not any(row[1:])

    return next((index for index, row in enumerate(rows) if not is_title(row)), 0)


def _commented_header(lines_above: Sequence[str], width: int, delimiter: str) -> Row | None:
    """Find the last comment that names each column, as numpy.savetxt and gnuplot write it."""
    for line in reversed(lines_above):
        text = line.strip().lstrip("#")
        for separator in (delimiter, ",", SPACES) if line.lstrip().startswith("#") else ():
            for names in split([text], separator).values():
                if len(set(names)) == len(names) == width and not any(map(is_number, names)):
                    return [name.strip(",") for name in names]
    return None


def _check_last_line_above(lines_above: Sequence[str], width: int, delimiter: str, name: str) -> None:
    """Refuse a line above the data that was not taken as the header, unless it cannot be a list of names."""
    stripped = (line.strip().rstrip(delimiter) for line in lines_above if not line.startswith("sep="))
    if not (filled := list(filter(None, stripped))):
        return
    line = next((line for line in reversed(filled) if not line.startswith("#")), filled[-1])
    n_words = len(line.split())
    is_list = set(line) & set(DELIMITERS) or n_words == width or (delimiter == SPACES and n_words > 1)
    may_name_decimals = (delimiter, width) == (",", 2)  # a single column with decimal commas
    if (is_list or may_name_decimals) and not line.startswith("#"):
        raise InputError(
            f"{name} has the header {quoted(line)}, which does not match the {counted(width, 'field')} of its rows; "
            "give it one name per column, or put a # before it if it is a title."
        )
    logger.warning("%s does not name the columns of %s, so they go by 0 to %d.", quoted(line), name, width - 1)


def _has_decimal_comma(cells: list[str], delimiter: str, name: str) -> bool:
    with_comma = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    if not all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in with_comma):
        return True
    if any(_POINT_NUMBER.fullmatch(cell) for cell in cells):
        return False
    if with_comma and delimiter != ";":
        raise InputError(
            f"{name} holds numbers such as {quoted(with_comma[0])}, whose comma may mark decimals or thousands; "
            "save it with decimal points and without thousands separators."
        )
    return delimiter == ";"
