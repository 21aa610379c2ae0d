"""Two coordinates per point, from which a result draws its maps once the points themselves are gone."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.pieces import Pieces, task_bytes
from disco_dist.errors import InputError
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.inputs.points import is_latitude_and_longitude
from disco_dist.kernels import threads
from disco_dist.kernels.codes import group_by, look_up
from disco_dist.space.reduction import signed
from disco_dist.space.smoothing import Components
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.records import WORK, Records, Shuffle
from disco_dist.storage.tree_store import MAP

Map = tuple[Array, dict[str, Any]]  # a position per row, and their description

TITLE = "Mapping points"
NOWHERE = np.full((1, 2), np.nan, np.float32)
FEWEST_DIMENSIONS_TO_STORE = 11
SAMPLE_ROWS = 20_000
SAMPLE_VALUES = 2_000_000
LANDMARKS, PERPLEXITY = 1200, 15
VALUES_PER_STEP = 1 << 20
ROWS_PER_ROUND = 1 << 23
LARGEST_POSITION = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _View:
    """A map's projection: `(coordinates - centre) @ basis / scale`, which float32 holds wherever the data lies."""

    blocks: Blocks
    centre: Floats
    basis: Floats
    scale: float
    columns: Array | None = None  # of sparse rows: those that the basis has
    landmarks: tuple[Floats, Floats] | None = None  # some points and their places. The nearest is a point's centre.


def lost_map() -> NoReturn:
    raise InputError(
        "the points of this result are gone, since its tree was removed, rebuilt or damaged; "
        "score with out= to keep the map."
    )


def project(
    blocks: Blocks,
    n_rows: int,
    columns: Sequence[str] | None,
    open_runner: Callable[[], AbstractContextManager[Runner]],
) -> Map:
    """A float32 pair per input row, NaN where omitted, and the description that docs/internals/formats.md specifies."""
    with open_runner() as runner, progress.stage(TITLE):
        view, description = _choose_view(blocks, columns, runner)
        positions = NOWHERE.repeat(n_rows, axis=0)
        # In rounds, so that the tasks' results are never a second copy of the whole.
        blocks_per_round = max(1, ROWS_PER_ROUND * len(blocks.numbers) // blocks.n_points)
        for some in threads.slices(len(blocks.numbers), blocks_per_round):
            for rows, placed in runner.map(TITLE, _place, view, blocks.numbers[some]):
                positions[rows] = placed
    return positions, description


def spread(
    blocks: Blocks, pieces: Pieces, records: Records, columns: Sequence[str] | None, runner: Runner
) -> tuple[Callable[[int], Array], dict[str, Any]]:
    """Project into `records`, from which any task can fetch a span. Returns the fetcher and the description."""
    shuffle = Shuffle(records, f"{WORK}/positions", len(blocks.numbers))
    with progress.stage(TITLE):
        view, description = _choose_view(blocks, columns, runner)
        runner.map(
            TITLE, _send_positions, (view, pieces, shuffle), blocks.numbers, light_bytes=task_bytes(pieces.n_rows)
        )
    return partial(_receive_positions, pieces, shuffle), description


def _send_positions(shared: tuple[_View, Pieces, Shuffle], block: int) -> None:
    view, pieces, shuffle = shared
    rows, placed = _place(view, block)
    order, sizes = group_by(rows // pieces.span_rows, len(pieces.spans))
    shuffle.send(block, [look_up(rows, order), np.take(placed, order, axis=0)], sizes)


def _receive_positions(pieces: Pieces, shuffle: Shuffle, span: int) -> Array:
    (rows, placed), whole = shuffle.receive(span), pieces.spans[span]
    positions = NOWHERE.repeat(whole.stop - whole.start, axis=0)
    positions.view(np.int64)[rows - whole.start, 0] = placed.view(np.int64)[:, 0]  # a pair at a time
    return positions


def store_map(blocks: Blocks, n_rows: int, pieces: Pieces | None, runner: Runner) -> dict[str, Any] | None:
    """Store the map with a wide tree, so that no result need read its points. Returns the description."""
    if blocks.dimensions < FEWEST_DIMENSIONS_TO_STORE:
        return None
    if pieces is None:
        positions, description = project(blocks, n_rows, None, lambda: nullcontext(runner))
        blocks.records.write(f"{MAP}/0", {"positions": positions})
    else:
        of_span, description = spread(blocks, pieces, blocks.records, None, runner)
        runner.map("Storing the map", _store_span, (blocks.records, of_span), range(len(pieces.spans)))
    return description


def _store_span(shared: tuple[Records, Callable[[int], Array]], span: int) -> None:
    shared[0].write(f"{MAP}/{span}", {"positions": shared[1](span)})


def stored_span(records: Records, span: int) -> Array:
    return records.read(f"{MAP}/{span}", "positions")[0]


def stored_map(records: Records, pieces: Pieces | None, description: dict[str, Any]) -> Map:
    return np.concatenate(
        list(records.each(partial(stored_span, records), range(len(pieces.spans) if pieces else 1)))
    ), description


def _sample(blocks: Blocks, block: int) -> Any:
    points = blocks.points(block)
    share = min(SAMPLE_ROWS, SAMPLE_VALUES // blocks.row_values + 3) / blocks.n_points
    chosen = blocks.rng(block).choice(len(points), min(len(points), math.ceil(share * len(points))), replace=False)
    return blocks.metric.to_map(points[chosen])


def _place(view: _View, block: int) -> tuple[Indices, Array]:
    blocks = view.blocks
    points: Any = blocks.points(block)
    rows = blocks.rows(block)
    if view.columns is not None:
        exact = (points.on_columns(view.columns) @ view.basis - view.centre) / view.scale
        return rows, np.clip(exact, -LARGEST_POSITION, LARGEST_POSITION).astype(np.float32)
    placed = np.empty((len(points), 2), np.float32)
    for step in threads.slices(
        len(points), max(1, VALUES_PER_STEP // (LANDMARKS if view.landmarks else blocks.dimensions))
    ):
        with np.errstate(over="ignore"):
            some, centre, origin = blocks.metric.to_map(points[step]), view.centre, np.zeros(2)
            if view.landmarks:
                marks = view.landmarks[0] / (size := np.abs(view.landmarks[0]).max())
                nearest = (np.square(marks).sum(axis=1) / 2 - some / size @ marks.T).argmin(axis=1)
                centre, origin = view.landmarks[0][nearest], view.landmarks[1][nearest]
            exact = origin + (some - centre) @ view.basis / view.scale
        placed[step] = np.clip(exact, -LARGEST_POSITION, LARGEST_POSITION)
    if blocks.dimensions == 1:
        placed[:, 1] = rows
    return rows, placed


def _choose_view(blocks: Blocks, columns: Sequence[str] | None, runner: Runner) -> tuple[_View, dict[str, Any]]:
    light_bytes = blocks.n_points * blocks.row_values
    sample: Any = np.concatenate(runner.map(TITLE, _sample, blocks, blocks.numbers, light_bytes=light_bytes))
    if isinstance(sample, SparseRows):
        return _choose_sparse_view(blocks, sample)
    width = sample.shape[1]
    if width > 2 and blocks.settings.smooth and len(distinct := np.unique(sample, axis=0)) > PERPLEXITY:
        return _choose_layout(blocks, distinct[blocks.rng().permutation(len(distinct))[:LANDMARKS]])
    columns = columns if len(columns or ()) == width and not blocks.settings.smooth else None  # or they name vectors
    centre = np.median(sample, axis=0)
    names = list(columns or (f"column {number}" for number in range(width)))
    if blocks.settings.pca:
        names = [f"principal component {number + 1}" for number in range(width)]
    elif blocks.settings.standardize:
        names = [f"{name}, standardized" for name in names]
    if width > 2:
        basis, shares = _principal_axes(sample - centre)
        kind, origin = "pca", np.zeros(2)
        names = [f"principal component {number} ({share:.0%} of variance)" for number, share in enumerate(shares, 1)]
    else:
        kind, basis = "plane", np.eye(width, 2)
        if blocks.metric.on_globe:
            kind, names = "globe", ["longitude", "latitude"]
        elif width == 1:
            kind, names = "line", [names[0], "row"]
        elif is_latitude_and_longitude(*names):
            basis, names = basis[::-1], names[::-1]  # north is up
        origin = centre @ basis
    spread = np.abs(sample - centre).max(axis=1)
    scale = 2.0 ** math.frexp(np.median(spread) or spread.max())[1]
    scales = [scale, 1.0 if kind == "line" else scale]
    return _View(blocks, centre, basis, scale), {
        "kind": kind,
        "axes": names,
        "origin": origin.tolist(),
        "scale": scales,
    }


def _choose_layout(blocks: Blocks, landmarks: Floats) -> tuple[_View, dict[str, Any]]:
    """t-SNE of some points, with each other one beside its nearest. No plane shows dozens of clusters apart."""
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors

    scaled = landmarks / (size := np.abs(landmarks).max())
    places = TSNE(perplexity=PERPLEXITY, max_iter=400, random_state=0).fit_transform(scaled).astype(np.float64)
    apart, on_map = (NearestNeighbors(n_neighbors=1).fit(some).kneighbors()[0].mean() for some in (scaled, places))
    # A plane holds only part of a step in many dimensions, so it is drawn longer.
    view = _View(blocks, np.zeros(0), _principal_axes(scaled)[0], size * apart / on_map / 3, None, (landmarks, places))
    return view, {"kind": "layout", "axes": ["t-SNE 1", "t-SNE 2"], "origin": [0.0, 0.0], "scale": [1.0, 1.0]}


def _choose_sparse_view(blocks: Blocks, sample: Any) -> tuple[_View, dict[str, Any]]:
    (centre, basis, columns), scale = Components.fit(sample, 2), float(np.abs(sample.values).max(initial=0)) or 1.0
    basis = np.pad(basis, [(0, 0), (0, 2 - basis.shape[1])])
    view = _View(blocks, centre @ basis, basis, scale, columns)
    axes, unit = ["principal component 1", "principal component 2"], float(blocks.metric.unscaled(np.array(scale)))
    return view, {"kind": "pca", "axes": axes, "origin": [0.0, 0.0], "scale": [unit, unit]}


def _principal_axes(sample: Floats) -> tuple[Floats, Floats]:
    """The two directions of most variance, as columns, and the share of the variance along each."""
    sample = sample / (np.abs(sample).max() or 1)
    sample -= sample.mean(axis=0)
    if not (total := np.square(sample).sum()):
        return np.eye(sample.shape[1], 2), np.zeros(2)
    # A sample has few rows or few columns. scikit-learn's solvers would take longer to import than this does to run.
    is_wide = sample.shape[1] > len(sample)
    axes = np.linalg.eigh(sample @ sample.T if is_wide else sample.T @ sample)[1][:, :-3:-1]
    axes = signed(np.linalg.qr(sample.T @ axes)[0] if is_wide else axes)
    return axes, np.square(sample @ axes).sum(axis=0) / total
