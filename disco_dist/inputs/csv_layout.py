"""Where the header and the data are among the first rows of a CSV file, and how its numbers are written."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from disco_dist.errors import InputError
from disco_dist.inputs.cells import is_meant_as_numbers, is_missing, is_number, resembles_number
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.table import folded

Row = list[str]

_COMMA_NUMBER = re.compile(r"[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?")
_POINT_NUMBER = re.compile(r"[+-]?[0-9]*\.[0-9]+([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_FEWEST_COLUMNS_TO_DOUBT = 3


@dataclass(frozen=True)
class Layout:
    header: Row | None
    first_data_row: int
    width: int
    number_columns: list[int]


def find_layout(rows: list[Row], wanted_names: Sequence[str], name: str) -> Layout:
    """Tell titles, header and data apart by the columns that hold numbers.

    A row is only passed over as a title if it cannot be a point, and whatever follows the header is data.
    `rows` has no blank rows, and `wanted_names` are the column names that the user gave.
    """
    lower_half = rows[len(rows) // 2 :]
    width = Counter(map(len, lower_half)).most_common(1)[0][0]
    body = [row for row in lower_half if len(row) == width]
    number_columns = [column for column in range(width) if is_meant_as_numbers([row[column] for row in body])]
    filled_columns = [column for column in range(width) if any(row[column] for row in body)]
    # A number is no evidence: it may be a position in a file without a header.
    wanted = {folded(wanted) for wanted in wanted_names if not is_number(wanted)}

    for index, row in enumerate(rows):
        is_one_short = len(row) == width - 1 > 1 and all(row)
        if is_one_short and any(_may_be_point(below, width, number_columns) for below in rows[index + 1 : index + 2]):
            row = _completed(row, body)
        names = _as_names(row, width, filled_columns)
        if names is not None and (wanted & set(map(folded, names)) or _is_header(names, body, number_columns, name)):
            return Layout(names, index + 1, width, number_columns)
        if _may_be_point(rows[index], width, number_columns):
            break
    n_titles = next((index for index, row in enumerate(rows) if not _is_title(row, width, number_columns)), 0)
    return Layout(None, n_titles, width, number_columns)


def has_decimal_comma(rows: list[Row], layout: Layout, delimiter: str, name: str) -> bool:
    data = [row for row in rows[layout.first_data_row :] if len(row) == layout.width]
    cells = [row[column] for row in data for column in layout.number_columns]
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


def _completed(header: Row, body: list[Row]) -> Row:
    """A header that is one field short, with that field added if the data shows where it belongs."""
    if not any(row[-1] for row in body):  # Only the data rows end with a separator.
        return [*header, ""]
    row_names = {row[0] for row in body if row[0].isdecimal() or not resembles_number(row[0])}
    return ["", *header] if len(row_names) == len(body) else header  # R writes no field above its row names.


def _as_names(row: Row, width: int, filled_columns: list[int]) -> Row | None:
    """The row as a name for each column, if it has that shape."""
    if len(row) < width or any(row[width:]):
        return None
    if width > 1 and not any(row[1:]) and any(filled_columns):
        return None
    names = [row[0].removeprefix("# "), *row[1:width]]  # numpy.savetxt starts its header so.
    n_unnamed = sum(not names[column] for column in filled_columns if column)
    return names if 2 * n_unnamed < len(filled_columns) else None


def _is_header(names: Row, body: list[Row], number_columns: list[int], name: str) -> bool:
    if names == ["", "0"]:  # A pandas series without a name.
        return True
    if not number_columns:
        return not any(resembles_number(cell) for cell in names)
    if not names[0] and _counts_up([row[0] for row in body]) and not any(map(is_number, names[1:])):
        return True  # The corner above a column of row numbers.
    cells = [names[column] for column in number_columns]
    numbers = [cell for cell in cells if is_number(cell)]
    has_names = any(not is_missing(cell) and not _is_plain_quantity(cell) for cell in cells)
    if not numbers:
        return has_names
    # Otherwise, the only names that pass are those that count: 0, 1, 2 as pandas writes them, or years.
    if not _counts_up(numbers):
        return False
    first = int(numbers[0])
    if has_names:
        return first == 0 or len(numbers) > 1
    if first != 0:
        return False
    if not names[0] and 0 in number_columns:
        return True
    if any(all(not row[column].lstrip("-").isdecimal() for row in body) for column in number_columns):
        return True
    if len(numbers) >= _FEWEST_COLUMNS_TO_DOUBT:
        raise InputError(
            f"{name} starts with the row 0, 1, 2, which may be a header as pandas writes it or a point; "
            "give the file a header of names."
        )
    return False


def _may_be_point(row: Row, width: int, number_columns: list[int]) -> bool:
    if len(row) != width:
        return False
    cells = [row[column] for column in number_columns]
    return not cells or (any(cells) and all(resembles_number(cell) or is_missing(cell) for cell in cells))


def _counts_up(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and all(int(b) - int(a) == 1 for a, b in itertools.pairwise(cells))


def _is_plain_quantity(cell: str) -> bool:
    """Unlike 1st or 2d, which may be names."""
    return is_number(cell) or (resembles_number(cell) and not any(map(str.isalpha, cell)))


def _is_title(row: Row, width: int, number_columns: list[int]) -> bool:
    if len(row) != width:
        return not all(map(resembles_number, row)) and sum(map(resembles_number, row)) < max(2, len(number_columns))
    cells = [row[column] for column in number_columns]
    return bool(cells) and not any(map(resembles_number, cells)) and not is_missing(row[0]) and not any(row[1:])
