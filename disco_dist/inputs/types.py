"""What the rest of the package sees of users' points and labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.inputs.labels.portions import PortionedCodes


class RowOrder(NamedTuple):
    """Marks the rows of a folder whose files Dask and pandas read in different orders."""

    key: str  # equal for folders that were cut alike
    folder: str
    natural: str  # the first file at which the orders part, in each of them
    alphabetical: str


class PointSource(Protocol):
    """A table of real numbers that tasks read by ranges of rows."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 where that holds every value exactly, otherwise float64."""

    @property
    def values_per_row(self) -> int:
        """On average, if the rows are `SparseRows`; and 0 if they are dense."""

    @property
    def chunk_rows(self) -> int:
        """Reads are cheapest at multiples of this many rows."""

    @property
    def chunk_bytes(self) -> int:
        """What reading one chunk takes, with the columns that are not in use."""

    @property
    def row_order(self) -> RowOrder | None: ...

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the columns in use, for input that has names."""

    @property
    def origins(self) -> tuple[int, ...] | None:
        """What was subtracted from each column, or None if nothing was."""

    @property
    def index(self) -> Any:
        """The index of a pandas object, and otherwise None."""

    def read(self, start: int, stop: int) -> Array:
        """These rows, C-contiguous and of `dtype`. May be a view of the user's array: never write to it."""


@dataclass(frozen=True)
class Labels:
    """A labelling, with clusters numbered from 0 in the sorted order of the user's own labels."""

    codes: Indices | PortionedCodes  # per row: a cluster's number, NOISE or OMITTED
    names: Array  # per cluster: the user's label
    noise_name: object = -1
    index: Any = None  # of the pandas object that held them
    row_order: RowOrder | None = None
    first_line: str | None = None  # of a text file, where it may have been a header
