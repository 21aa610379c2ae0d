"""Scoring candidates as they arrive. Few keep their labels, so memory does not grow with their number."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from disco_dist.arrays import Array, Indices, end_to_end
from disco_dist.clustering.clusterer import Candidate
from disco_dist.clustering.density_sample import DensitySample
from disco_dist.inputs import Labels
from disco_dist.kernels.codes import NOISE, adjusted_rand_index, pairs_together
from disco_dist.scoring.merit import EXPLAINED_POWER, against_chance, explained, merit
from disco_dist.scoring.scores import Scored
from disco_dist.tree import Tree
from disco_dist.tuning.request import CLUSTERERS, is_within_limits
from disco_dist.tuning.support import Support, are_ends_of_one_cloud, chance_prominence, weigh

SKETCH_ROWS = 2000
SIMILAR = 0.9


@dataclass(frozen=True)
class Evaluation:
    """What a labelling earned. Candidates with equal labels and min_points share one."""

    digest: int
    min_points: int
    disco: float
    merit: float
    separation: float
    is_separated: bool
    support: Support
    n_clusters: int
    noise_share: float
    largest_share: float
    eligible: bool
    sketch: Indices  # the labels of a fixed sample of rows


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    evaluation: Evaluation

    @property
    def standing(self) -> tuple[Any, ...]:
        """A sort key, lower being better. Ties go by a fixed order, so that timing cannot pick the winner."""
        candidate, evaluation = self.candidate, self.evaluation
        order = list(CLUSTERERS).index(candidate.algorithm), candidate.series, candidate.parameters[candidate.parameter]
        worth = -evaluation.support.value, -evaluation.disco
        return not evaluation.eligible, not evaluation.n_clusters, *worth, evaluation.min_points, *order


class CandidateRanking:
    """The candidates so far and their leader. Several threads may enter candidates at once."""

    def __init__(self, sample: DensitySample, n_rows: int, request: Mapping[str, Any]) -> None:
        self._sample, self._request = sample, request
        self._sketched = np.random.default_rng(0).choice(n_rows, min(n_rows, SKETCH_ROWS), replace=False)
        self.chance_prominence = chance_prominence(sample)
        self._lock = threading.Lock()
        self._evaluations: dict[tuple[int, int], Evaluation] = {}
        self._entries: dict[Any, Entry] = {}  # by standing, since a task may be tried again
        self._leader: Entry | None = None
        self.leading_labels: Indices = np.empty(0, np.int32)
        self._by_scale: dict[int, tuple[Entry, Array]] = {}  # the best sure one, per doubling of the clusters

    def enter(self, candidate: Candidate, labels: Indices, trees: Sequence[Tree]) -> None:
        digest = xxhash.xxh3_128_intdigest(labels.data)
        for tree in trees:
            if (key := (digest, tree.settings.min_points)) not in self._evaluations:
                self._evaluations[key] = self._evaluate(tree, labels, digest)
            entry = Entry(candidate, self._evaluations[key])
            with self._lock:
                self._entries[entry.standing] = entry
                if self._leader is None or entry.standing < self._leader.standing:
                    self._leader, self.leading_labels = entry, labels
                found = entry.evaluation
                best = self._by_scale.get(scale := found.n_clusters.bit_length())
                if found.eligible and found.support.is_mostly_sure and (not best or entry.standing < best[0].standing):
                    self._by_scale[scale] = entry, labels.astype(np.min_scalar_type(-found.n_clusters - 2))

    def best_first(self) -> list[Entry]:
        return [self._entries[standing] for standing in sorted(self._entries)]

    def has_structure(self, tree: Tree) -> bool:
        """Whether the leader is separated, by deeper valleys than a search finds in one cloud."""
        found = self.best_first()[0].evaluation
        is_separated = found.is_separated or _is_mostly_heaps(tree)
        if not (found.eligible and is_separated and found.support.significance > self.chance_prominence):
            return False
        return not are_ends_of_one_cloud(tree, self._sample, self.leading_labels, found.support.only_pair)

    def layers(self) -> dict[int, Array]:
        """By rank, from coarse to fine: the labels of the leader, and of the best unlike it at each other scale."""
        ranking = self.best_first()
        kept = [(ranking[0], self.leading_labels)]
        for entry, labels in sorted(self._by_scale.values(), key=lambda pair: pair[0].standing):
            if all(
                adjusted_rand_index(entry.evaluation.sketch, other.evaluation.sketch) < SIMILAR for other, _ in kept
            ):
                kept.append((entry, labels))
        standings = [entry.standing for entry in ranking]
        kept.sort(key=lambda pair: pair[0].evaluation.n_clusters)
        return {standings.index(entry.standing) + 1: labels for entry, labels in kept}

    def _evaluate(self, tree: Tree, labels: Indices, digest: int) -> Evaluation:
        scored, blocks = evaluate(tree, labels), tree.blocks
        summary, (sizes, totals, *_) = scored.summary(), scored.tally
        found = merit(scored.tally, blocks.metric, blocks.dimensions)
        support = weigh(tree, self._sample, labels, sizes, totals / sizes.clip(1), found)
        return Evaluation(
            digest,
            tree.settings.min_points,
            summary["score"],
            found,
            summary["separation"],
            summary["separated"],
            support,
            summary["n_clusters"],
            summary["noise_share"],
            summary["largest_cluster_share"],
            is_within_limits(self._request, summary["n_clusters"], summary["noise_share"]),
            labels[self._sketched],
        )


def evaluate(tree: Tree, labels: Indices) -> Scored:
    """Score a clusterer's labels, which are codes already."""
    return tree.evaluate(Labels(labels, np.arange(max(int(labels.max()) + 1, 0))))


def _is_mostly_heaps(tree: Tree) -> bool:
    """Among heaps of equal points all core distances are 0, and only the valleys tell dense from sparse."""
    return bool(np.mean(tree.core_distances == 0) > 0.5)


def may_show_gaps(tree: Tree, labels: Indices) -> bool:
    """Whether, by the scores alone, the labels are separated, and their noise costs less than half of their merit."""
    tally = evaluate(tree, labels).tally
    is_separated = against_chance(tally)[1] or _is_mostly_heaps(tree)
    return is_separated and explained(tally.size, tally.total / tally.size.clip(1)) ** EXPLAINED_POWER > 0.5


def as_table(ranking: list[Entry]) -> dict[str, Array]:
    """The columns of the table of candidates, which docs/internals/formats.md promises."""
    candidates, evaluations = [entry.candidate for entry in ranking], [entry.evaluation for entry in ranking]
    text = np.dtypes.StringDType()
    first_rank = {each.digest: rank for rank, each in reversed(list(enumerate(evaluations, 1)))}
    return {
        "rank": np.arange(1, len(ranking) + 1, dtype=np.int64),
        "algorithm": np.array([candidate.algorithm for candidate in candidates], text),
        "series": np.array([candidate.series for candidate in candidates], text),
        "parameter": np.array([candidate.parameter for candidate in candidates], text),
        "value": np.array([candidate.parameters[candidate.parameter] for candidate in candidates], np.float64),
        "disco": np.array([each.disco for each in evaluations]),
        "min_points": np.array([each.min_points for each in evaluations], np.int64),
        "support": np.array([each.support.value for each in evaluations]),
        "significance": np.array([each.support.significance for each in evaluations]),
        "merit": np.array([each.merit for each in evaluations]),
        "separation": np.array([each.separation for each in evaluations]),
        "n_clusters": np.array([each.n_clusters for each in evaluations], np.int64),
        "noise_share": np.array([each.noise_share for each in evaluations]),
        "largest_share": np.array([each.largest_share for each in evaluations]),
        "sse": np.array([candidate.sse for candidate in candidates]),
        "eligible": np.array([each.eligible for each in evaluations]),
        "same_as": np.array([first_rank[each.digest] for each in evaluations], np.int64),
        "similar_to": np.array(similar_ranks([each.sketch for each in evaluations]), np.int64),
        "parameters": np.array([json.dumps(candidate.parameters) for candidate in candidates], text),
    }


def similar_ranks(best_first: Sequence[Indices]) -> list[int]:
    """Per sketch, the best rank that it is a mere variant of, or else its own. Ranks count from 1."""
    leaders: dict[int, Indices] = {}
    ranks, pairs = [], list(map(pairs_together, best_first))
    for rank, sketch in enumerate(best_first, 1):
        # The index is at most twice the fewer pairs over the sum of both counts, which rules out most.
        own = pairs[rank - 1]
        near = (first for first in leaders if 2 * min(own, pairs[first - 1]) >= SIMILAR * (own + pairs[first - 1]))
        ranks.append(next((first for first in near if adjusted_rand_index(sketch, leaders[first]) >= SIMILAR), rank))
        leaders.setdefault(ranks[-1], sketch)
    return ranks


def nesting(layers: Mapping[int, Array]) -> dict[str, Array]:
    """A row per cluster of each layer, which is given by its rank: where most of its points lie in the layer before."""
    parts = []
    coarser: Array = np.full(len(next(iter(layers.values()))), NOISE, np.int8)
    for number, (rank, labels) in enumerate(layers.items()):
        is_clustered, width = labels >= 0, int(coarser.max()) + 2
        pairs = labels[is_clustered].astype(np.int64) * width + coarser[is_clustered] + 1
        pairs, counts = np.unique(pairs, return_counts=True)
        cluster, parent = np.divmod(pairs, width)
        firsts = np.unique(cluster, return_index=True)[1]
        sizes, most = np.add.reduceat(counts, firsts), np.lexsort((-counts, cluster))[firsts]
        constant = [np.full(len(sizes), value) for value in (number, rank)]
        parts.append([*constant, cluster[most], sizes, parent[most] - 1, counts[most] / sizes])
        coarser = labels
    names = "layer", "rank", "cluster", "size", "parent", "share_in_parent"
    return dict(zip(names, end_to_end(parts), strict=True))
