"""Filling the per-point arrays of a stored result."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from disco_dist import projection
from disco_dist.arrays import Array
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.pieces import task_bytes
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.projection import Map
from disco_dist.scoring.piece_tasks import PieceScoring, parts_of_span
from disco_dist.scoring.piecewise import ScoredPieces
from disco_dist.scoring.scores import PARTS, Scored
from disco_dist.storage.result_store import CHUNK_ROWS, PROJECTION, ArrayWriter
from disco_dist.storage.tree_store import Manifest

TITLE = "Writing scores"
CHUNK_VALUES = 1 << 21
UPLOAD_ROWS, UPLOADS_AT_ONCE = 2 * CHUNK_ROWS, 3  # chunks of rows, each with an object per part


def write_held(scored: Scored, mapped: Map, further: Mapping[str, Any], writer: ArrayWriter) -> Mapping[str, Any]:
    """Write scores that this process holds, on its threads. Returns the description of the map."""
    positions, description = mapped
    readers = {name: partial(scored.part, name) for name in PARTS} | {PROJECTION: positions.__getitem__}
    chunk_rows, at_once = (CHUNK_ROWS, None) if writer.incoming.is_local else (UPLOAD_ROWS, UPLOADS_AT_ONCE)
    writer.declare(scored.n_rows, chunk_rows, PARTS | {PROJECTION: positions})
    with Runner(at_once=at_once) as runner:
        runner.map(TITLE, _write_chunk, (writer, readers), threads.slices(scored.n_rows, chunk_rows))
        for name, values in further.items():  # anything that is sliced like an array
            rows = min(CHUNK_ROWS, max(1, CHUNK_VALUES // (first := values[:1]).size))
            writer.declare(values.shape[0], rows, {name: first})
            runner.map(TITLE, _write_chunk, (writer, {name: values.__getitem__}), threads.slices(values.shape[0], rows))
    return description


def _write_chunk(shared: tuple[ArrayWriter, Mapping[str, Callable[[slice], Array]]], rows: slice) -> None:
    writer, readers = shared
    writer.write(rows, {name: read(rows) for name, read in readers.items()})


def write_streamed(scored: ScoredPieces, blocks: Blocks, manifest: Manifest, writer: ArrayWriter) -> Mapping[str, Any]:
    """Write the scores of pieces by tasks, unless only this process can see the result's place."""
    labelling, pieces = scored.labelling, scored.labelling.pieces
    writer.declare(pieces.n_rows, min(CHUNK_ROWS, pieces.span_rows), PARTS | {PROJECTION: projection.NOWHERE})
    writer.announce()
    with scored.scratch.runner() as runner:
        if description := manifest.map:
            positions: Callable[[int], Array] = partial(projection.stored_span, labelling.tree)
        else:
            positions, description = projection.spread(blocks, pieces, labelling.records, manifest.columns, runner)
        with nullcontext(runner) if runner.all_agree(writer.is_current) else Runner(at_once=1) as writing:
            shared = labelling, scored.bar, positions, writer
            writing.map(TITLE, _write_span, shared, range(len(pieces.spans)), light_bytes=task_bytes(pieces.n_rows))
    return description


def _write_span(shared: tuple[PieceScoring, float, Callable[[int], Array], ArrayWriter], span: int) -> None:
    labelling, bar, positions, writer = shared
    parts, placed = labelling.records.together(partial(parts_of_span, labelling, span, bar), partial(positions, span))
    writer.write(labelling.pieces.spans[span], parts | {PROJECTION: placed}, is_announced=True)
