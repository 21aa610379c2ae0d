"""Inputs with named columns. Their values travel as Arrow arrays, but this module does not import Arrow."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import RowOrder
from disco_dist.inputs.messages import listing, quoted

ArrowArray = Any
Batch = list[ArrowArray]
Batches = Callable[[Sequence[int]], Iterator[Batch]]  # the columns at these positions, in batches of rows

# Enough that the cost of a call per column and batch stays small for wide tables.
VALUES_PER_BATCH = 2**22
MOST_ROWS_PER_BATCH = 2**18


@dataclass(frozen=True)
class FileOptions:
    """What the user says about reading files."""

    encoding: str = "utf-8"
    file_order: str | None = None
    allow_missing_chunks: bool = False
    wanted_names: Sequence[str] = ()  # of columns, which helps to find a header
    may_be_one_line: bool = False  # as labels may
    client: Any = None  # whose workers may read them


class TablePortion(NamedTuple):
    """Some rows of a table, which one task reads."""

    batches: Batches  # it pickles to a reference
    n_rows: int | None = None


@dataclass(frozen=True)
class Table:
    """Named columns that can be read from start to end, any number of times."""

    name: str
    column_names: Sequence[str]
    batches: Batches
    n_rows: int | None = None  # where it is known without reading
    index_names: Sequence[str] = ()  # columns that hold a data frame's index
    index: Any = None  # of a pandas object
    is_in_memory: bool = False
    is_text: bool = False  # every cell is text, whatever it stands for
    has_decimal_comma: bool = False
    category_positions: Sequence[int] = ()  # columns of text that the file declares to be no numbers
    geometry_positions: Sequence[int] = ()  # columns that hold shapes on a map
    doubt: str = ""  # why the first row may be no point
    part_rows: Sequence[int] = ()  # per file, where known without reading
    row_order: RowOrder | None = None
    portions: Sequence[TablePortion] = ()  # its rows again, if tasks can read them side by side

    def matches(self, wanted: str) -> list[int]:
        """Find the columns of exactly this name or, failing that, of this name in another case or at this position."""
        if self.is_text and wanted.isdecimal() and not any(map(str.isdecimal, self.column_names)):
            return [int(wanted)] if int(wanted) < len(self.column_names) else []
        exact = [position for position, name in enumerate(self.column_names) if name == wanted]
        return exact or [position for position, name in enumerate(self.column_names) if folded(name) == folded(wanted)]

    def position(self, wanted: str) -> int:
        matches = self.matches(wanted)
        if not matches:
            raise InputError(f"{self.name} has no column {quoted(wanted)}; its columns are {self.listing()}.")
        if len(matches) > 1:
            raise InputError(f"{self.name} has {len(matches)} columns named {quoted(wanted)}; give each its own name.")
        return matches[0]

    def listing(self) -> str:
        return listing(self.column_names)

    def describe(self, position: int) -> str:
        return f"column {quoted(self.column_names[position])} of {self.name}"


def as_names(columns: str | int | Iterable[str | int] | None) -> list[str] | None:
    """Make a list of names of one column or several, given by name or by number."""
    if columns is None:
        return None
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [str(columns)]
    return [str(column) for column in columns]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def rows_per_batch(width: int) -> int:
    return max(1, min(MOST_ROWS_PER_BATCH, VALUES_PER_BATCH // max(1, width)))
