"""The tasks that score one labelling on a dendrogram in pieces. `piecewise` runs them."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, end_to_end
from disco_dist.dendrogram.pieces import Piece, Pieces, routes, rows_of, sizes_by_span
from disco_dist.inputs.labels.factors import Portion
from disco_dist.kernels.codes import NOISE, OMITTED, group_by, look_up
from disco_dist.scoring.across_pieces import ClusterCounts, Entries, RangeSummary, cluster_ranges, survey
from disco_dist.scoring.kernels import point_scores
from disco_dist.scoring.kernels.cluster_distances import Elsewhere
from disco_dist.scoring.kernels.point_scores import Tally, Votes
from disco_dist.scoring.scores import Outside, PieceScores, is_judged, sparsest_clustered
from disco_dist.search.interface import Cores
from disco_dist.storage.records import WORK, Records, Shuffle
from disco_dist.storage.tree_store import PIECES

EMPTY_CLUSTERS = f"{WORK}/empty-clusters"  # all of whose rows are omitted


@dataclass(frozen=True)
class PieceScoring:
    """What each task knows of one scoring. A piece sends and receives under its place among the occupied ones."""

    tree: Records
    pieces: Pieces
    records: Records  # this labelling's own
    n_clusters: int
    n_portions: int
    corrected: Cores = field(default_factory=Cores.none)

    @property
    def ranges(self) -> Array:
        return cluster_ranges(self.pieces, self.n_clusters)

    @property
    def codes(self) -> Shuffle:
        return Shuffle(self.records, f"{WORK}/codes", self.n_portions)

    @property
    def counts(self) -> Shuffle:
        return self._from_pieces(f"counts-{len(self.corrected.rows)}")

    @property
    def entries(self) -> Shuffle:
        return Shuffle(self.records, f"{WORK}/entries-{len(self.corrected.rows)}", len(self.ranges) - 1)

    @property
    def tallies(self) -> Shuffle:
        return self._from_pieces("tallies")

    @property
    def parts(self) -> Shuffle:
        return self._from_pieces("parts")

    def _from_pieces(self, name: str) -> Shuffle:
        return Shuffle(self.records, f"{WORK}/{name}", len(self.pieces.occupied))

    def by_range(self, ascending_clusters: Array) -> Array:
        return np.diff(np.searchsorted(ascending_clusters, self.ranges))

    def load(self, place: int) -> tuple[Piece, Indices, Indices]:
        """A piece, its input rows, and its codes with that of the hole."""
        number = self.pieces.occupied[place]
        loads = partial(Piece.read, self.tree, f"{PIECES}/{number}"), partial(rows_of, self.tree, number)
        piece, rows, (codes,) = self.tree.together(*loads, partial(self.codes.receive, number))
        if len(self.corrected.rows):
            at, is_here = _places(rows, self.corrected.rows)
            piece = piece._replace(core=piece.core.copy())
            piece.core[at] = self.corrected.cores[is_here]
        return piece, rows, np.append(codes, np.int32(OMITTED))


class Spread(NamedTuple):
    """What the estimate of the error needs of a piece's scores."""

    magnitudes: float
    rows: Array
    scores: Floats


def route_codes(labelling: PieceScoring, numbered: tuple[int, Portion]) -> None:
    sender, portion = numbered
    order, sizes = group_by(routes(labelling.tree, labelling.pieces, portion.rows), len(labelling.pieces.parent))
    labelling.codes.send(sender, [look_up(portion.codes(), order)], sizes)


def find_sparsest(shared: tuple[PieceScoring, int], place: int) -> Cores:
    piece, rows, codes = shared[0].load(place)
    found = sparsest_clustered(codes, piece.core, shared[1])
    return found._replace(rows=rows[found.rows])


def count_clusters(labelling: PieceScoring, place: int) -> None:
    piece, rows, codes = labelling.load(place)
    is_present = np.zeros(labelling.n_clusters + 2, bool)
    is_present[codes] = True
    clusters = np.flatnonzero(is_present[:-2]).astype(np.int32)
    codes = _among(clusters, codes, labelling.n_clusters)
    sparsest = point_scores.sparsest_rows(codes, piece.core, len(clusters))
    found = *point_scores.to_hole(piece.dendrogram, codes, len(clusters)), piece.core[sparsest], rows[sparsest]
    # Kernels have noise last, and here it goes first.
    kept = np.arange(-int(is_present[NOISE]), len(clusters))
    counted = [values[kept] for values in (np.append(clusters, np.int32(NOISE)), *found)]
    labelling.counts.send(place, counted, labelling.by_range(counted[0]))


def survey_range(labelling: PieceScoring, number: int) -> RangeSummary:
    counts = [ClusterCounts(*parcel) for parcel in labelling.counts.parcels(number)]
    entries, summary = survey(labelling.pieces, range(*labelling.ranges[number : number + 2]), counts)
    arrays = end_to_end(entries)
    labelling.entries.send(number, arrays, np.array([len(each.cluster) for each in entries]))
    return summary


def score_piece(shared: tuple[PieceScoring, Array, bool], asked: tuple[int, Outside]) -> Spread:
    """Score a piece. `outside` comes without its clusters, and the parts are sent on only if they are kept."""
    (labelling, watched_rows, keeps_parts), (place, outside) = shared, asked
    (piece, rows, codes), received = labelling.records.together(
        partial(labelling.load, place), partial(labelling.entries.receive, place)
    )
    entries = Entries(*received)
    outside = outside._replace(elsewhere=Elsewhere(*entries[1:4]), largest_core=entries.largest_core)
    codes = _among(entries.cluster, codes, labelling.n_clusters)
    scored = PieceScores(piece, codes, outside)

    names, votes = np.append(entries.cluster, np.int32(NOISE)), scored.votes()
    counted, votes = np.arange(-1, len(entries.cluster)), Votes(names[votes.cluster], names[votes.rival], votes.count)
    labelling.tallies.send(
        place,
        [names[counted], *(sums[counted] for sums in scored.tally[1:]), *votes],
        [labelling.by_range(names[counted])] * len(Tally._fields) + [labelling.by_range(votes.cluster)] * 3,
    )
    if keeps_parts:
        names = renumbered(names, labelling.records.view(EMPTY_CLUSTERS, "clusters")[0])
        a_or_far = np.where(codes == NOISE, scored.far(), scored.a)
        parts: list[Array] = [names[codes.clip(NOISE)], piece.core, a_or_far, scored.b, names[scored.rival]]
        pieces = labelling.pieces
        labelling.parts.send(
            place, [rows, *(part[:-1] for part in parts)], sizes_by_span(rows, pieces.n_rows, pieces.span_rows)
        )
    watched = _places(rows, watched_rows)[0]
    return Spread(float(np.abs(scored.scores[:-1]).sum()), rows[watched], scored.scores[watched])


def tally_range(labelling: PieceScoring, number: int) -> tuple[Array, ...]:
    """Per cluster: the fields of a Tally but its size, and the main rival."""
    first, stop = labelling.ranges[number : number + 2].tolist()
    counted, *sums, cluster, rival, count = labelling.tallies.receive(number)
    total, below_zero, *others = (np.bincount(counted - first, values, stop - first) for values in sums)
    order, sizes = group_by(cluster - first, stop - first)
    votes = Votes(cluster[order] - first, rival[order], count[order])
    rivals = point_scores.main_rivals(votes, len(sizes), labelling.n_clusters)
    return total, below_zero.astype(np.int64), *others, rivals


def parts_of_span(labelling: PieceScoring, span: int, bar: float) -> dict[str, Array]:
    """Each of PARTS, for these input rows."""
    rows = labelling.pieces.spans[span]
    own_rows, *received = labelling.parts.receive(span)
    place = np.full(rows.stop - rows.start, len(own_rows), np.int32)
    place[own_rows - rows.start] = np.arange(len(own_rows), dtype=np.int32)
    cluster, core, a_or_far, b, rival = (
        look_up(np.append(values, values.dtype.type(if_omitted)), place)
        for values, if_omitted in zip(received, (OMITTED, np.nan, np.nan, np.nan, -1), strict=True)
    )
    scores, judged = point_scores.scores(cluster, a_or_far, b, core, bar), is_judged(cluster, bar)
    return {
        "scores": scores,
        "cluster": cluster,
        "core_distance": core,
        "a": np.where(judged, np.nan, a_or_far),
        "b": b,
        "rival": rival,
        "sparse": np.where(judged, scores, np.nan),
        "far": np.where(judged, a_or_far, np.nan),
    }


def renumbered(clusters: Indices, empty: Array) -> Indices:
    return (clusters - np.searchsorted(empty, clusters)).astype(np.int32)


def _among(clusters: Indices, codes: Indices, n_clusters: int) -> Indices:
    """The codes as places among some of the clusters."""
    table = np.empty(n_clusters + 2, np.int32)
    table[clusters], table[[NOISE, OMITTED]] = np.arange(len(clusters)), (NOISE, OMITTED)
    return table[codes]


def _places(ascending: Indices, wanted: Array) -> tuple[Array, Array]:
    """The places of the wanted values that are in `ascending`, and which of them those are."""
    at = np.searchsorted(ascending, wanted.astype(ascending.dtype)).clip(max=len(ascending) - 1)
    return at[is_here := ascending[at] == wanted], is_here
