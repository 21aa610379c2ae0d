"""Labellings once they are read: their codes, and how their rows pair with the points."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Indices, Mask
from disco_dist.errors import InputError
from disco_dist.inputs.labels.factors import PortionedCodes
from disco_dist.inputs.matrices.matrix import RowOrder
from disco_dist.inputs.messages import counted, quoted
from disco_dist.kernels import threads
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.lazy import pd

KEPT_BYTES = 256 << 20
# Indexing widens int32 to int64 first, so whole arrays would take three times their size.
ROWS_PER_LOOKUP = 2**16


@dataclass(frozen=True)
class Labels:
    """A labelling, with clusters numbered from 0 in the sorted order of the user's own labels."""

    codes: Indices | PortionedCodes  # per row: a cluster's number, NOISE or OMITTED
    names: Array  # per cluster: the user's label
    noise_name: object = -1
    index: Any = None  # of the pandas object that held them
    row_order: RowOrder | None = None
    first_line: str | None = None  # of a text file, where it may have been a header


class Labellings:
    """The labellings of a run, read and checked up front. If too many to keep, they are read again at each pass."""

    def __init__(self, read: Callable[[], Iterable[tuple[str, Labels]]]) -> None:
        """Read them a first time. `read` gives each labelling with what messages call it."""
        self._read = read
        self._kept: list[tuple[str, Labels]] | None = []
        for name, labels in read():
            if self._kept is not None and len(self._kept) * labels.codes.nbytes <= KEPT_BYTES:
                self._kept.append((name, labels))
            else:
                self._kept = None

    @classmethod
    def of(cls, **named: Labels) -> Labellings:
        return cls(named.items)

    def items(self) -> Iterator[tuple[str, Labels]]:
        return iter(self._read() if self._kept is None else self._kept)

    def __iter__(self) -> Iterator[Labels]:
        return (labels for _, labels in self.items())

    def __bool__(self) -> bool:
        return self._kept != []


def without_rows(labels: Labels, omitted: Mask) -> Labels:
    """Mark rows as OMITTED. Clusters that are left empty vanish, and the others are renumbered."""
    codes = np.array(labels.codes)
    codes[omitted] = OMITTED
    # Two spare slots at the end let the negative codes index these tables too.
    survives = np.zeros(len(labels.names) + 2, dtype=bool)
    survives[codes] = True
    renumbered = np.cumsum(survives, dtype=np.int32) - 1
    renumbered[[NOISE, OMITTED]] = NOISE, OMITTED
    renumber(codes, renumbered)
    return replace(labels, codes=codes, names=labels.names[survives[:-2]])


def renumber(codes: Indices, table: Indices) -> None:
    """Replace each code by its entry in the table, in place."""
    for rows in threads.slices(len(codes), ROWS_PER_LOOKUP):
        codes[rows] = table.take(codes[rows])


def check_pairing(
    labels: Labels, n_points: int, row_order: RowOrder | None, index: Any = None, name: str = "labels"
) -> None:
    """Refuse labels whose rows are not known to be those of the points."""
    n_labels, advice = len(labels.codes), ""
    if labels.first_line == "0" and n_labels - 1 == n_points:
        advice = " If the 0 in its first line is a header, as pandas writes it, give the column a name."
    elif labels.first_line is not None and n_labels + 1 == n_points:
        advice = " If its first line is a label and not a header, add a header."
    if n_labels != n_points:
        raise InputError(
            f"{name} has {counted(n_labels, 'row')} but points has {n_points:,}; pass one label per point.{advice}"
        )
    orders = [order for order in (row_order, labels.row_order) if order is not None]
    if orders and (len(orders) == 1 or orders[0].key != orders[1].key):
        order = orders[0]
        raise InputError(
            f"the files of {order.folder} have two orders, so its rows cannot be paired with others: where Dask reads "
            f"{quoted(order.natural)}, pandas and Arrow read {quoted(order.alphabetical)}. Say which holds with "
            "--file-order (file_order=): natural as in Dask, or alphabetical as in pandas and Arrow."
        )
    own = labels.index
    are_comparable = own is not None and index is not None and own.nlevels == index.nlevels
    if are_comparable and not own.equals(index) and own.is_unique and own.isin(index).all():
        raise InputError(
            f"{name} has the index of points in another order; "
            "pass labels.loc[points.index] to pair them by index, or labels.to_numpy() to pair them by position."
        )


def is_informative(index: Any) -> bool:
    """Whether an index tells which rows these are. pandas' default one only counts them."""
    if index is None:
        return False
    return index.names != [None] or not index.equals(pd.RangeIndex(len(index)))
