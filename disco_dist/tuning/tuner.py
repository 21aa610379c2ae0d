"""`tune`: from points or a tree to the best clustering and the table of all candidates."""

import logging
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from disco_dist.api import build
from disco_dist.arrays import Indices
from disco_dist.clustering.clusterer import Sweep
from disco_dist.clustering.density_sample import DensitySample
from disco_dist.clustering.families import CLUSTERERS
from disco_dist.clustering.prediction import NO_PREDICTION, Model, Prediction
from disco_dist.errors import InputError
from disco_dist.execution import budget
from disco_dist.execution.resources import measure
from disco_dist.execution.runner import Runner
from disco_dist.metrics import METRICS
from disco_dist.options import (
    OPTIONS,
    MemoryOptions,
    PredictOptions,
    takes_options,
    with_defaults,
)
from disco_dist.reading import Input
from disco_dist.report.text import advice
from disco_dist.result import Result
from disco_dist.storage.location import Location
from disco_dist.storage.result_store import check_stores
from disco_dist.tree import Path, Tree
from disco_dist.tuning.predicting import predict_all, read_model, stored_parts
from disco_dist.tuning.ranking import CandidateRanking, Entry, as_table, evaluate, nearest_sklearn_call
from disco_dist.tuning.request import LIMITS, TUNE_OPTIONS, checked_request

if TYPE_CHECKING:
    import pandas as pd

MOST_VALUES_COPIED = 1 << 25
MIN_POINTS = replace(OPTIONS["min_points"], default=None, grid="5,15,50")
NO_STRUCTURE = "No structure: the best candidate's clusters are no better separated than chance can make them."

logger = logging.getLogger("disco_dist")


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune` found.

    Attributes
    ----------
    labels : ndarray of int32
        The winner's, per input row: a cluster from 0, -1 for noise, or -2 for an omitted row.
    candidates : DataFrame
        A row per candidate, the winner first.
    result : Result
        The winner's DISCO score, per point and per cluster too.
    summary : dict
        The winner, the verdict on structure and the limits, ready for JSON.
    """

    labels: Indices
    candidates: "pd.DataFrame"
    result: Result
    summary: dict[str, Any]
    model: Model = field(repr=False)
    _tree: Tree | None = field(repr=False)  # for as long as the model reads it

    @takes_options
    def predict(self, X: Any, *, allow_noise: bool = True, **options: Unpack[PredictOptions]) -> Indices:
        """The labels of new points, with -1 for noise. The arguments are those of `disco_dist.predict`."""
        return self.predict_with_strengths(X, allow_noise=allow_noise, **options).labels

    @takes_options
    def predict_with_strengths(
        self, X: Any, *, allow_noise: bool = True, **options: Unpack[PredictOptions]
    ) -> Prediction:
        """Like `predict`, with each point's strength too."""
        return predict_all(self.model, X, allow_noise, options)

    @property
    def min_points(self) -> int:
        """The min_points of the tree on which the winner was found and scored."""
        return int(self.summary["min_points"])

    @property
    def score(self) -> float:
        """The winner's DISCO score, which need not be the highest."""
        return self.result.score

    @property
    def algorithm(self) -> str:
        return str(self.summary["algorithm"])

    @property
    def parameters(self) -> dict[str, Any]:
        """Keyword arguments for the function named by `algorithm`, which then returns `labels`."""
        return dict(self.summary["parameters"])

    @property
    def has_structure(self) -> bool:
        """Whether the winner is `separated`, by deeper valleys than a search finds in one featureless cloud."""
        return bool(self.summary["has_structure"])

    @property
    def sklearn_call(self) -> str:
        """The scikit-learn call nearest to the winner."""
        return str(self.summary["sklearn_call"])

    def __repr__(self) -> str:
        return (
            f"Tuning(winner={as_call(self.algorithm, self.parameters)}, score={self.score:.6f}, "
            f"n_clusters={self.result.summary['n_clusters']}, has_structure={self.has_structure})"
        )


def as_call(algorithm: str, parameters: Mapping[str, Any]) -> str:
    return f"{algorithm}({', '.join(f'{name}={value!r}' for name, value in parameters.items())})"


def tune(
    X: Any,
    min_points: int | Iterable[int] | None = None,
    *,
    out: Path | None = None,
    label_column: str | Sequence[str] | None = None,
    **options: Any,
) -> Tuning:
    """Try five algorithms over ranges of their parameters, and return the best clustering.

    Candidates are ranked by support: DISCO, with each cluster weighted by how much its label tells and by how sure
    the valleys around it are. The highest plain DISCO often goes to one giant cluster and a few outliers.

    Parameters
    ----------
    X : Tree, or points as for `build_tree`
    min_points : int or several, optional
        That of the tree, or 5. It serves DISCO, DBSCAN and HDBSCAN alike. Several get a tree each.
    out : path or URL, optional
        A Zarr group for the winner's labels and scores, and the table of candidates.
    label_column : optional
        Columns of a table to leave out. Their labels are never read.
    **options
        The grids and limits below, and those of `build_tree`. A grid that is not given follows from the data.
        `random_state` also seeds k-means and the samples. With a tree, only it, `block_size`,
        `memory_limit` and `scratch` apply.

    Raises
    ------
    ValueError
        For input or options that cannot be used, and if no candidate is within the limits.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> points, _ = make_moons(500, noise=0.05, random_state=0)
    >>> tune(points).result.summary["n_clusters"]
    2
    """
    request, tree_options = checked_request(options), {name: options[name] for name in options.keys() - TUNE_OPTIONS}
    request |= with_defaults(tree_options)
    check_stores([out, request["model"]], X, request["store"])
    counts = MIN_POINTS.checked("min_points", min_points) or [X.settings.min_points if isinstance(X, Tree) else 5]
    if len(counts) > 1 and (isinstance(X, Tree) or request["store"] is not None):
        raise InputError("a built or stored tree has one min_points; to try several, pass the points and no store.")
    metric = X.metric if isinstance(X, Tree) else METRICS[request["metric"]]()
    if request["model"] is not None and not metric.keeps_points:
        raise InputError(NO_PREDICTION)
    with ExitStack() as stack:
        if isinstance(X, Tree):
            asked = {"min_points": counts[0], "label_column": label_column, **tree_options}
            X.check_options(asked, "random_state", *MemoryOptions.__annotations__)
            if request["needs_coordinates"]:
                metric.check_coordinates(request["needs_coordinates"])
            budget.check_whole(X.shape[0], measure(None, request["memory_limit"]), budget.tuning_bytes_per_row(1))
            trees = [X]
        else:
            held = budget.tuning_bytes_per_row(len(counts))
            given = Input(X, label_column, held_per_row=held, needs_coordinates=request["needs_coordinates"])
            trees = [
                stack.enter_context(build(given, with_defaults(tree_options, min_points=count))) for count in counts
            ]
        for tree in trees:
            tree.gather(request["memory_limit"])
        each = budget.CLUSTERER_BYTES_PER_ROW
        with trees[0].side_by_side(
            request["memory_limit"], budget.tuning_bytes_per_row(len(trees)) - each, each
        ) as allowed:
            tuning = _choose(trees, _sweep(trees, request, *allowed), request, out)
        if tuning._tree is not None:
            stack.pop_all()
        return tuning


tune = takes_options(tune, **TUNE_OPTIONS)


def _sweep(trees: list[Tree], request: Mapping[str, Any], runner: Runner, at_once: int) -> CandidateRanking:
    sample = DensitySample(trees[0], request["random_state"], request["peak_k"] or ())
    ranking = CandidateRanking(sample, trees[0].shape[0], request)
    sweep = Sweep(trees, ranking.enter, runner, at_once, sample, request)
    for name, clusterer in CLUSTERERS.items():
        if name in request["algorithms"] and not (clusterer.needs_coordinates and trees[0].metric.measure):
            clusterer.sweep(sweep)
    return ranking


def _choose(trees: list[Tree], scored: CandidateRanking, request: Mapping[str, Any], out: Path | None) -> Tuning:
    """Score the leader in full, and store it."""
    import pandas as pd

    ranking, labels = scored.best_first(), scored.leading_labels
    if not ranking[0].evaluation.eligible:
        raise InputError(_none_within_limits(ranking))
    tree = next(tree for tree in trees if tree.settings.min_points == ranking[0].evaluation.min_points)
    winner, table, model = evaluate(tree, labels), as_table(ranking), Model.of(tree, labels)
    summary = _summary(tree, request, ranking, winner.summary()["separated"], scored.chance_prominence)
    parts = {"labels": labels}, {"candidates": table}, {"tuning": summary}
    result = tree.result(winner, out, *parts)
    if not summary["has_structure"]:
        logger.warning(no_structure(result))
    if request["model"] is not None:
        tree.result(winner, request["model"], *map(operator.or_, parts, stored_parts(model)))
    if tree.blocks.n_points * tree.blocks.row_values <= MOST_VALUES_COPIED or not tree.metric.keeps_points:
        model = model.in_memory()  # so that the tree can go
    elif request["model"] is not None:
        model = read_model(Location.of(request["model"]))
    frame = pd.DataFrame({name: column.tolist() for name, column in table.items()})
    # A copy, since a result in memory goes on reading the labels that it scored.
    return Tuning(labels.copy(), frame, result, summary, model, tree if model.points is tree.blocks else None)


def no_structure(result: Result) -> str:
    return " ".join(filter(None, [NO_STRUCTURE, advice(result.summary, result.settings["metric"], may_tune=False)]))


def _summary(
    tree: Tree, request: Mapping[str, Any], ranking: list[Entry], is_separated: bool, chance: float
) -> dict[str, Any]:
    candidate, evaluation = ranking[0].candidate, ranking[0].evaluation
    # Among heaps of equal points all core distances are 0, and only the valleys tell a dense place from a sparse one.
    is_separated |= bool(np.mean(tree.core_distances == 0) > 0.5)
    return {
        "algorithm": candidate.algorithm,
        "parameters": dict(candidate.parameters),
        "min_points": evaluation.min_points,
        "support": evaluation.support.value,
        "significance": evaluation.support.significance,
        "chance_significance": chance,
        "merit": evaluation.merit,
        "separation": evaluation.separation,
        "has_structure": is_separated and evaluation.support.significance > chance,
        "sklearn_call": nearest_sklearn_call(ranking, tree),
        "n_candidates": len(ranking),
        "limits": {name: request[name] for name in LIMITS},
    }


def _none_within_limits(ranking: list[Entry]) -> str:
    counts, noise = (
        [entry.evaluation.n_clusters for entry in ranking],
        [entry.evaluation.noise_share for entry in ranking],
    )
    return (
        f"none of the {len(ranking)} candidates is within the limits: they have {min(counts):,} to {max(counts):,} "
        f"clusters and {min(noise):.1%} to {max(noise):.1%} noise; loosen the limits, or widen the grids."
    )
