"""Score one labelling on a dendrogram in pieces. This process holds a few numbers per cluster, and none per point."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, end_to_end
from disco_dist.dendrogram.pieces import Pieces, task_bytes
from disco_dist.errors import StoreError, logger
from disco_dist.execution import budget
from disco_dist.execution.resources import measure
from disco_dist.execution.runner import Runner
from disco_dist.inputs import Labels
from disco_dist.inputs.labels.factors import portions_of, where_readable
from disco_dist.lazy import computed_once, distributed
from disco_dist.options import Options
from disco_dist.scoring import piece_tasks
from disco_dist.scoring.across_pieces import RangeSummary
from disco_dist.scoring.kernels.cluster_distances import Elsewhere
from disco_dist.scoring.kernels.point_scores import Tally
from disco_dist.scoring.piece_tasks import EMPTY_CLUSTERS, PieceScoring
from disco_dist.scoring.scores import PARTS, Outside, Scored
from disco_dist.search.interface import CoreCorrector, Cores
from disco_dist.storage.groups import check_permission
from disco_dist.storage.location import is_remote
from disco_dist.storage.records import WORK, MemoryRecords, Records
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.storage.tree_store import ROUTES

MARK = f"{WORK}/mark"


class ScoringScratch(NamedTuple):
    """Where the tasks of one labelling leave their records, and where they run."""

    records: Records
    folder: Scratch  # they last as long as it does
    runner: Callable[[], Runner]

    def clear(self) -> None:
        self.folder.remove()
        if isinstance(self.records, MemoryRecords):
            self.records.held.clear()


def find_scratch(
    tree: Records, pieces: Pieces, client: "distributed.Client | None", options: Options
) -> ScoringScratch:
    """The scratch folder, or else the tree's own store if the workers share only that."""
    here = measure(None, options["memory_limit"])
    at_once = budget.pieces_at_once(max(*pieces.sizes, 2 * pieces.span_rows), here)
    scratch = Scratch.inside(options["scratch"])
    on_threads = partial(Runner, at_once=at_once, cache_bytes=budget.spare_cache(here))
    if not isinstance(tree, StoredRecords):
        return ScoringScratch(MemoryRecords(), scratch, on_threads)
    if client is not None:
        cache_bytes = budget.spare_cache(measure(client)) if tree.is_remote or is_remote(scratch.root) else 0
        for shared in (scratch, Scratch.inside(tree.root)):
            with suppress(StoreError, PermissionError):
                if shared.root.is_local:
                    check_permission(shared.root)
                (records := StoredRecords(shared.fresh())).write(MARK, {"mark": np.ones(1)})
                if Runner(client).all_agree(partial(_sees, tree, records)):
                    return ScoringScratch(records, shared, partial(Runner, client, cache_bytes=cache_bytes))
            shared.remove()
        logger.warning("Scoring in this process, since the workers share no scratch folder (--scratch) with it.")
    return ScoringScratch(StoredRecords(scratch.fresh()), scratch, on_threads)


def _sees(tree: Records, records: Records) -> bool:
    return all(records.together(partial(tree.has, f"{ROUTES}/0"), partial(records.has, MARK)))


class ScoredPieces(Scored):
    """A labelling scored on pieces. Its parts stay in scratch space until they are written or gathered."""

    def __init__(
        self,
        tree: Records,
        pieces: Pieces,
        labels: Labels,
        scratch: ScoringScratch,
        correct_cores: CoreCorrector | None,
        watched_rows: Array,
        keeps_parts: bool,
    ) -> None:
        """Run all the tasks. `watched_rows` are those whose scores the estimate of the error will ask for."""
        self.scratch, records, portions = scratch, scratch.records, portions_of(labels.codes, pieces.span_rows)
        self.labelling = PieceScoring(tree, pieces, records, len(labels.names), len(portions))
        self._places = range(len(pieces.occupied))
        with scratch.runner() as runner:
            where_readable(runner, "Routing labels", piece_tasks.route_codes, self.labelling, portions)
            summary = self._survey(runner)
            if correct_cores and summary.size[0] and summary.size[1:].any():
                corrected = correct_cores(lambda count: self._sparsest_clustered(count, runner), runner)
                if len(corrected.rows):
                    self.labelling = replace(self.labelling, corrected=corrected)
                    summary = self._survey(runner)

            empty = np.flatnonzero(summary.size[1:] == 0)
            records.write(EMPTY_CLUSTERS, {"clusters": empty})
            kept = np.append(1 + np.flatnonzero(summary.size[1:]), 0)  # with noise last
            labels = replace(labels, names=np.delete(labels.names, empty))
            super().__init__(labels, pieces.n_rows, summary.largest_core[kept], summary.sparsest_row[kept])
            nothing = Outside(Elsewhere.nothing(0), np.empty(0), self.n_clusters, self.bar)
            asked = [
                (place, Outside(*nothing[:4], *(values[piece].item() for values in summary[3:])))
                for place, piece in enumerate(pieces.occupied)
            ]
            shared = self.labelling, watched_rows, keeps_parts
            self._spreads = runner.map(
                "Scoring", piece_tasks.score_piece, shared, asked, light_bytes=task_bytes(pieces.n_rows)
            )
            tallies = runner.map("Summing scores", piece_tasks.tally_range, self.labelling, self._ranges)
        *sums, rivals = (np.concatenate(field)[kept] for field in zip(*tallies, strict=True))
        self.tally = Tally(summary.size[kept], *sums)
        self._rivals = piece_tasks.renumbered(rivals[:-1], empty)

    @property
    def _ranges(self) -> range:
        return range(len(self.labelling.ranges) - 1)

    def _survey(self, runner: Runner) -> RangeSummary:
        """Count the clusters in each piece, and join the counts. Noise comes first."""
        n_rows = self.labelling.pieces.n_rows
        runner.map("Counting clusters", piece_tasks.count_clusters, self.labelling, self._places, light_bytes=n_rows)
        found = runner.map("Joining pieces", piece_tasks.survey_range, self.labelling, self._ranges)
        size, largest, sparsest, hole_core, far_above, noise_in_hole, noise_above = zip(*found, strict=True)
        return RangeSummary(
            np.concatenate(size),
            np.concatenate(largest),
            np.concatenate(sparsest),
            np.max(hole_core, axis=0),
            np.min(far_above, axis=0),
            noise_in_hole[0],
            noise_above[0],
        )

    def _sparsest_clustered(self, count: int, runner: Runner) -> Cores:
        found = runner.map("Sparsest points", piece_tasks.find_sparsest, (self.labelling, count), self._places)
        return Cores(*end_to_end(found)).largest(count)

    def main_rivals(self) -> Array:
        return self._rivals

    def spread(self, rows: Array) -> tuple[float, Floats]:
        magnitudes, watched, scores = zip(*self._spreads, strict=True)
        score_of = dict(zip(np.concatenate(watched).tolist(), np.concatenate(scores), strict=True))
        return sum(magnitudes) / int(self.tally.size.sum()), np.array([score_of[row] for row in rows.tolist()])

    def part(self, name: str, rows: slice = slice(None)) -> Array:
        return np.asarray(self._gathered[name][rows])

    @computed_once
    def _gathered(self) -> dict[str, Array]:
        whole: dict[str, Array] = {}
        for span, rows in enumerate(self.labelling.pieces.spans):
            parts = piece_tasks.parts_of_span(self.labelling, span, self.bar)
            whole = whole or {name: np.empty(self.n_rows, parts[name].dtype) for name in PARTS}
            for name in PARTS:
                whole[name][rows] = parts[name]
        self.scratch.clear()
        return whole
