"""From a tree and a labelling to its scores, on a whole dendrogram or on pieces."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from disco_dist.building import budget
from disco_dist.building.built import Built
from disco_dist.building.pieces import Piece
from disco_dist.execution.resources import holding_a_worker, measure
from disco_dist.execution.runner import Runner
from disco_dist.inputs import Labels, without_rows
from disco_dist.kernels.codes import NOISE
from disco_dist.options import Options
from disco_dist.scoring.noise_bar import NoiseBar, sparsest_clustered
from disco_dist.scoring.piecewise import ScoredPieces
from disco_dist.scoring.room import find_room
from disco_dist.scoring.scores import ScoredWhole

if TYPE_CHECKING:
    from distributed import Client


def on_whole(
    whole: Piece, labels: Labels, noise_bar: NoiseBar | None, open_runner: Callable[[], Runner]
) -> ScoredWhole:
    dendrogram, core = whole
    labels = replace(labels, codes=np.asarray(labels.codes))
    if len(dendrogram.order) < len(core):
        labels = without_rows(labels, np.isnan(core))
    if noise_bar and len(labels.names) and ((codes := np.asarray(labels.codes)) == NOISE).any():
        with open_runner() as runner:
            corrected = noise_bar.corrections(partial(sparsest_clustered, codes, core), runner)
        if len(corrected.rows):
            core = core.copy()
            core[corrected.rows] = corrected.cores
    return ScoredWhole(Piece(dendrogram, core), labels)


def on_pieces(
    built: Built,
    labels: Labels,
    noise_bar: NoiseBar | None,
    client: "Client | None",
    options: Options,
    keeps_parts: bool,
) -> ScoredPieces:
    tree, pieces = built.blocks.records, built.pieces
    assert pieces is not None
    at_once = budget.pieces_at_once(max(*pieces.sizes, 2 * pieces.span_rows), measure(None, options["memory_limit"]))
    watched = np.array((built.manifest.errors or {}).get("rows", []), np.int64)
    with holding_a_worker(client):
        room = find_room(tree, client, options["scratch"], at_once)
        try:
            scored = ScoredPieces(tree, pieces, labels, room, noise_bar, watched, keeps_parts)
        except BaseException:
            room.clear()
            raise
    if not keeps_parts:
        room.clear()
    return scored
