"""Build the dendrogram in pieces. This process sees only the terminals, and a sample of the other points."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from disco_dist.arrays import Array, Indices, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.boruvka import join_fragments
from disco_dist.dendrogram.forests import read_edges
from disco_dist.dendrogram.kernels import terminals
from disco_dist.dendrogram.kernels.merges import from_edges
from disco_dist.dendrogram.kernels.terminals import NO_BLOCK, PieceCuts
from disco_dist.dendrogram.pieces import Piece, Pieces, sizes_by_span, task_bytes
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.codes import group_by, look_up
from disco_dist.kernels.edges import Edges, by_weight, joined, take
from disco_dist.search.interface import Search
from disco_dist.storage.records import WORK, Records, Shuffle, as_parts
from disco_dist.storage.result_store import CHUNK_ROWS
from disco_dist.storage.tree_store import PIECES, ROUTES

TERMINALS, CUTS, EXTENTS = f"{WORK}/terminals", f"{WORK}/piece-cuts", f"{WORK}/extents"
SAMPLES_PER_PIECE = 256


@dataclass(frozen=True)
class _Cutting:
    blocks: Blocks
    piece_size: int
    n_rows: int

    @property
    def records(self) -> Records:
        return self.blocks.records

    @property
    def per_sample(self) -> int:
        return -(-self.piece_size // SAMPLES_PER_PIECE)

    @property
    def span_rows(self) -> int:
        """The rows in a span: whole chunks of a result, so that each chunk has one writer."""
        return self.piece_size // CHUNK_ROWS * CHUNK_ROWS or self.piece_size

    @property
    def to_pieces(self) -> Shuffle:
        """The shuffle from each block, and last the coordinator. An end is a sender's place, or ~terminal."""
        return Shuffle(self.records, f"{WORK}/to-pieces", len(self.blocks.numbers) + 1)


def build_pieces(search: Search, piece_size: int, n_rows: int, runner: Runner) -> Pieces:
    blocks = search.blocks
    cutting, records = _Cutting(blocks, piece_size, n_rows), blocks.records
    if not records.had(CUTS):
        _choose_cuts(cutting, join_fragments(search, runner), runner)
    parent, floor = records.read(CUTS, "parent", "floor")
    numbers, spans = range(len(parent)), range(-(-n_rows // cutting.span_rows))
    for title, task, folder, items in (
        ("Cutting blocks", _send_block, cutting.to_pieces.folder, blocks.numbers),
        ("Dendrogram", _build_piece, EXTENTS, numbers),
        ("Routing rows", _write_routes, ROUTES, spans),
    ):
        finished = records.finished(folder)
        runner.map(
            title, task, cutting, [item for item in items if str(item) not in finished], light_bytes=task_bytes(n_rows)
        )
    sizes, ceiling = zip(*records.read_each(EXTENTS, numbers, "size", "ceiling"), strict=True)
    return Pieces(
        parent.tolist(),
        blocks.metric.to_distance(floor).tolist(),
        np.concatenate(ceiling).tolist(),
        np.concatenate(sizes).tolist(),
        n_rows,
        cutting.span_rows,
    )


def _choose_cuts(cutting: _Cutting, joining: Edges, runner: Runner) -> None:
    positions, ends = np.unique(np.concatenate([joining.source, joining.target]), return_inverse=True)
    source, target = np.split(ends.astype(np.int32), 2)
    cutting.records.write(TERMINALS, {"positions": positions})
    found = runner.map(
        "Choosing pieces", _survey_block, cutting, cutting.blocks.numbers, light_bytes=task_bytes(cutting.n_rows)
    )
    links, samples = zip(*found, strict=True)
    links = (Edges(source, target, joining.weight), *links)
    block = np.repeat([NO_BLOCK] * len(links) + [*cutting.blocks.numbers], [len(e.weight) for e in links + samples])
    events = joined(links + samples)
    events, block = take(events, order := np.lexsort((block, events.weight))), block[order].astype(np.int32)
    cuts, piece = terminals.cut(events, block, len(positions), cutting.per_sample, cutting.piece_size)
    by_piece, sizes = group_by(piece, len(cuts.parent))
    events, nothing, none = take(events, by_piece), np.empty(0, np.int32), np.zeros_like(sizes)
    cutting.to_pieces.send(
        len(cutting.blocks.numbers),
        [nothing, np.empty(0), ~events.source, ~events.target, events.weight, nothing, nothing],
        [none, none, sizes, sizes, sizes, none, none],
    )
    cutting.records.write(CUTS, cuts._asdict())


def _hang(blocks: Blocks, block: int) -> tuple[Edges, Indices, Indices]:
    """The results of `terminals.hang` for a block, and each of its points' terminal number."""
    span, edges = blocks.span(block), read_edges(blocks, block, "sure")
    (positions,) = blocks.records.view(TERMINALS, "positions")
    first, stop = np.searchsorted(positions, np.array([span.start, span.stop], positions.dtype))
    terminal = np.full(span.stop - span.start, -1, np.int32)
    terminal[positions[first:stop] - span.start] = np.arange(first, stop)
    local = Edges(edges.source - span.start, edges.target - span.start, edges.weight)
    return *terminals.hang(local, terminal), terminal


def _survey_block(cutting: _Cutting, block: int) -> tuple[Edges, Edges]:
    """The edges between its terminals, and those by which some of its other points hang, from their terminal."""
    hung, hanging_edge, _ = _hang(cutting.blocks, block)
    sampled = hanging_edge[-cutting.blocks.starts[block] % cutting.per_sample :: cutting.per_sample]
    links, samples = take(hung, hung.source < 0), take(hung, sampled[sampled >= 0])
    return Edges(~links.source, ~links.target, links.weight), Edges(~samples.target, ~samples.target, samples.weight)


def _send_block(cutting: _Cutting, block: int) -> None:
    blocks, cuts = cutting.blocks, PieceCuts(*cutting.records.view(CUTS, *PieceCuts._fields))
    hung, hanging_edge, terminal = _hang(blocks, block)
    piece, hung = terminals.locate(hung, hanging_edge, terminal, cuts, block), take(hung, hung.source >= 0)
    points, n_points = group_by(piece, len(cuts.parent))
    edges, n_edges = group_by(look_up(piece, hung.source), len(cuts.parent))
    place = np.empty(len(points), np.int32)
    place[points] = np.arange(len(points)) - np.repeat(np.cumsum(n_points) - n_points, n_points)
    hung, ends = take(hung, edges), points[look_up(terminal, points) >= 0]
    target = np.where(hung.target < 0, hung.target, look_up(place, hung.target.clip(0)))
    n_ends = np.bincount(piece[ends], minlength=len(cuts.parent))
    rows, core = look_up(blocks.rows(block), points), look_up(blocks.core(block), points)
    cutting.to_pieces.send(
        block,
        [rows, core, look_up(place, hung.source), target, hung.weight, terminal[ends], place[ends]],
        [n_points, n_points, n_edges, n_edges, n_edges, n_ends, n_ends],
    )


def _build_piece(cutting: _Cutting, piece: int) -> None:
    records, to_distance = cutting.records, cutting.blocks.metric.to_distance
    (parent,), (rows, core, edges) = records.together(
        partial(records.view, CUTS, "parent"), partial(_receive_piece, cutting, piece)
    )
    ceiling = edges.weight.max(initial=0, keepdims=True)
    if piece not in parent:  # an empty hole, above all its merges, so that every piece has the same form
        edges = joined([edges, Edges(np.zeros(1, np.int32), np.array([len(rows)], np.int32), ceiling)])
    order, rank = np.argsort(rows), np.arange(len(rows) + 1, dtype=np.int32)
    rank[order], rows = rank[:-1].copy(), rows[order]
    tree = from_edges(by_weight(edges._replace(weight=to_distance(edges.weight))), rank, len(rank), leader=len(rows))
    Piece(tree, np.append(to_distance(core[order]), np.nan)).write(records, f"{PIECES}/{piece}", rows=rows)
    extent = {"size": np.array([len(rows)]), "ceiling": to_distance(ceiling)}
    by_span = as_parts([rows], sizes_by_span(rows, cutting.n_rows, cutting.span_rows))
    records.write(f"{EXTENTS}/{piece}", extent, by_span, reported=extent)


def _receive_piece(cutting: _Cutting, piece: int) -> tuple[Indices, Array, Edges]:
    """A piece's rows, core distances and edges. The place after its last point is the hole."""
    parcels, first = [], 0
    for rows, core, source, target, weight, terminal, place in cutting.to_pieces.parcels(piece):
        source, target = (np.where(end < 0, end, end + first) for end in (source, target))
        parcels.append((rows, core, source, target, weight, terminal, place + first))
        first += len(rows)
    rows, core, source, target, weight, terminal, place = end_to_end(parcels)
    terminal, place = np.append(terminal, np.iinfo(np.int32).max), np.append(place, first)
    for end in (source, target):
        wanted = ~end[end < 0]
        found = np.searchsorted(terminal, wanted)
        end[end < 0] = np.where(terminal[found] == wanted, place[found], first)
    return rows, core, Edges(source, target, weight)


def _write_routes(cutting: _Cutting, span: int) -> None:
    rows = threads.slices(cutting.n_rows, cutting.span_rows)[span]
    route, (parent,) = np.full(rows.stop - rows.start, -1, np.int32), cutting.records.view(CUTS, "parent")
    for piece, (own_rows,) in enumerate(Shuffle(cutting.records, EXTENTS, len(parent)).parcels(span)):
        route[own_rows - rows.start] = piece
    cutting.records.write(f"{ROUTES}/{span}", {"piece": route})
