"""A dendrogram that is too large for one process, and gathering it for those who need it whole."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram, edges_of, from_edges
from disco_dist.kernels import threads
from disco_dist.kernels.edges import Edges, by_weight, joined
from disco_dist.storage.records import Records
from disco_dist.storage.tree_store import PIECES, ROUTES


class Piece(NamedTuple):
    """A dendrogram, and the core distance of each of its rows in the user's units.

    A whole one has the input's rows. Any other has its own points by ascending input row, and then one for its hole.
    """

    dendrogram: Dendrogram
    core: Floats

    def write(self, records: Records, name: str, **more: Indices) -> None:
        records.write(name, self.dendrogram._asdict() | {"core": self.core} | more)

    @classmethod
    def read(cls, records: Records, name: str) -> Piece:
        *fields, core = records.read(name, *Dendrogram._fields, "core")
        return cls(Dendrogram(*fields), core)


@dataclass(frozen=True)
class Pieces:
    """The tree of pieces. Each comes before its parent, and two that share a parent merge at its floor."""

    parent: list[int]
    floor: list[float]
    ceiling: list[float]  # no merge of the piece is higher
    sizes: list[int]
    n_rows: int
    span_rows: int  # the input rows of one record of routes

    @property
    def occupied(self) -> list[int]:
        return np.flatnonzero(self.sizes).tolist()

    @property
    def spans(self) -> list[slice]:
        return threads.slices(self.n_rows, self.span_rows)


def task_bytes(n_rows: int) -> int:
    """The `light_bytes` of a pass over the pieces, which gives each task some millions of rows."""
    return 3 * n_rows


def sizes_by_span(ascending_rows: Indices, n_rows: int, span_rows: int) -> Array:
    return np.diff(np.searchsorted(ascending_rows, np.append(np.arange(0, n_rows, span_rows), n_rows).astype(np.int32)))


def rows_of(records: Records, piece: int) -> Indices:
    return records.read(f"{PIECES}/{piece}", "rows")[0]


def routes(records: Records, pieces: Pieces, rows: slice) -> Indices:
    """The piece of each of these input rows, or -1 for an omitted one."""
    spans = range(rows.start // pieces.span_rows, -(-rows.stop // pieces.span_rows))
    whole = np.concatenate([piece for (piece,) in records.read_each(ROUTES, spans, "piece")])
    return whole[rows.start % pieces.span_rows :][: rows.stop - rows.start]


def gather_cores(records: Records, pieces: Pieces) -> Floats:
    core = np.full(pieces.n_rows, np.nan)
    for rows, own in records.read_each(PIECES, pieces.occupied, "rows", "core"):
        core[rows] = own[:-1]
    return core


def gather(records: Records, pieces: Pieces) -> Piece:
    core = gather_cores(records, pieces)
    is_present = ~np.isnan(core)
    point_of_row = np.cumsum(is_present, dtype=np.int32) - 1
    edges = by_weight(_edges(records, pieces, point_of_row))
    del point_of_row
    return Piece(from_edges(edges, np.flatnonzero(is_present).astype(np.int32), pieces.n_rows), core)


def _edges(records: Records, pieces: Pieces, point_of_row: Indices) -> Edges:
    """Edges that have the whole dendrogram. Any point below a piece can stand for its hole."""
    parts: list[Edges] = []
    below: dict[int, np.int32] = {}
    for piece, (rows, *fields) in enumerate(
        records.read_each(PIECES, range(len(pieces.parent)), "rows", *Dendrogram._fields)
    ):
        points, parent = point_of_row[rows], pieces.parent[piece]
        stand_in = below[piece] if piece in below else points[0]
        edges = edges_of(Dendrogram(*fields))
        points = np.append(points, stand_in)
        parts.append(Edges(points[edges.source], points[edges.target], edges.weight))
        if below.setdefault(parent, stand_in) != stand_in:
            parts.append(Edges(np.array([below[parent]]), np.array([stand_in]), np.array([pieces.floor[parent]])))
    return joined(parts)
