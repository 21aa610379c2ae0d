"""Inputs with named columns. Their values travel as Arrow arrays, but this module does not import Arrow."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from disco_dist.errors import InputError
from disco_dist.inputs.messages import listing, quoted

ArrowArray = Any
Batch = list[ArrowArray]

# Enough that the cost of a call per column and batch stays small for wide tables.
VALUES_PER_BATCH = 2**22
MOST_ROWS_PER_BATCH = 2**18


@dataclass(frozen=True)
class Table:
    name: str
    column_names: Sequence[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]  # the columns at these positions, in batches of rows
    n_rows: int | None = None  # where it is known without reading
    index_names: Sequence[str] = ()  # columns that hold a data frame's index
    index: Any = None  # of a pandas object
    is_in_memory: bool = False
    is_text: bool = False  # every cell is text, whatever it stands for
    has_decimal_comma: bool = False

    def matches(self, wanted: str) -> list[int]:
        """The columns of exactly this name or, failing that, of this name in another case."""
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
    """One column or several, by name or by number, as a list of names."""
    if columns is None:
        return None
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [str(columns)]
    return [str(column) for column in columns]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def rows_per_batch(width: int) -> int:
    return max(1, min(MOST_ROWS_PER_BATCH, VALUES_PER_BATCH // max(1, width)))
