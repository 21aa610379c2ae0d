"""Scoring candidates as they arrive. Only the leader's labels are kept, so memory does not grow with their number."""

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from disco_dist.arrays import Array, Indices
from disco_dist.inputs import Labels
from disco_dist.scoring.merit import Merit, merit
from disco_dist.scoring.scores import Scored
from disco_dist.tree import Tree
from disco_dist.tuning.request import ALGORITHMS, Limits

SKETCH_ROWS = 2000


@dataclass(frozen=True)
class Candidate:
    algorithm: str
    parameters: Mapping[str, Any]  # the keyword arguments of that algorithm's function
    parameter: str  # the one that varies along the series
    series: str = ""
    sse: float = np.nan
    last_level: tuple[int, float] | None = None  # MDCUT's k and eps


@dataclass(frozen=True)
class Evaluation:
    """What a labelling earned. Candidates with equal labels share one."""

    digest: int
    disco: float
    merit: Merit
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
        """Lower is better. Ties go by a fixed order, so that the threads' timing cannot pick the winner."""
        candidate, evaluation = self.candidate, self.evaluation
        order = ALGORITHMS.index(candidate.algorithm), candidate.series, candidate.parameters[candidate.parameter]
        return not evaluation.eligible, not evaluation.n_clusters, -evaluation.merit.value, -evaluation.disco, *order


class CandidateRanking:
    """Safe to enter from several threads."""

    def __init__(self, tree: Tree, limits: Limits) -> None:
        self._tree, self._limits = tree, limits
        n_rows = tree.shape[0]
        self._sketched = np.random.default_rng(0).choice(n_rows, min(n_rows, SKETCH_ROWS), replace=False)
        self._lock = threading.Lock()
        self._evaluations: dict[int, Evaluation] = {}
        self._entries: list[Entry] = []
        self._leader: Entry | None = None
        self.leading_labels: Indices = np.empty(0, np.int32)

    def enter(self, candidate: Candidate, labels: Indices) -> None:
        digest = xxhash.xxh3_128_intdigest(labels.data)
        evaluation = self._evaluations.get(digest) or self._evaluations.setdefault(
            digest, self._evaluate(labels, digest)
        )
        entry = Entry(candidate, evaluation)
        with self._lock:
            if all(other.candidate != candidate for other in self._entries):  # a task may be tried again
                self._entries.append(entry)
            if self._leader is None or entry.standing < self._leader.standing:
                self._leader, self.leading_labels = entry, labels

    def best_first(self) -> list[Entry]:
        return sorted(self._entries, key=lambda entry: entry.standing)

    def _evaluate(self, labels: Indices, digest: int) -> Evaluation:
        scored, blocks = evaluate(self._tree, labels), self._tree.blocks
        summary, table = scored.summary(), scored.table()
        return Evaluation(
            digest,
            summary["score"],
            merit(table["size"], table["mean_score"], blocks.geometry, blocks.dimensions),
            summary["n_clusters"],
            summary["noise_share"],
            summary["largest_cluster_share"],
            self._limits.allow(summary["n_clusters"], summary["noise_share"]),
            labels[self._sketched],
        )


def evaluate(tree: Tree, labels: Indices) -> Scored:
    """A clusterer's labels are codes already."""
    return tree.evaluate(Labels(labels, np.arange(max(int(labels.max()) + 1, 0))))


def as_table(ranking: list[Entry]) -> dict[str, Array]:
    """The columns of the table of candidates, which docs/tuning.md promises."""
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
        "merit": np.array([each.merit.value for each in evaluations]),
        "separation": np.array([each.merit.separation for each in evaluations]),
        "n_clusters": np.array([each.n_clusters for each in evaluations], np.int64),
        "noise_share": np.array([each.noise_share for each in evaluations]),
        "largest_share": np.array([each.largest_share for each in evaluations]),
        "sse": np.array([candidate.sse for candidate in candidates]),
        "eligible": np.array([each.eligible for each in evaluations]),
        "same_as": np.array([first_rank[each.digest] for each in evaluations], np.int64),
        "parameters": np.array([json.dumps(candidate.parameters) for candidate in candidates], text),
    }
