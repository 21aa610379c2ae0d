"""`tune`: from points or a tree to the best clustering and the table of all candidates."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from disco_dist.api import build
from disco_dist.arrays import Indices
from disco_dist.building import budget
from disco_dist.building.prepare import Input, check_coordinates
from disco_dist.building.searching_again import MemoryOptions, memory_options
from disco_dist.clustering.prediction import NO_PREDICTION, Model, Prediction
from disco_dist.errors import InputError
from disco_dist.execution.resources import measure
from disco_dist.options import TreeOptions, takes_options, with_defaults
from disco_dist.report.text import advice
from disco_dist.result import Result
from disco_dist.storage.location import Location
from disco_dist.storage.result_place import check_stores
from disco_dist.tree import Path, Tree
from disco_dist.tuning import stored_model
from disco_dist.tuning.predicting import PredictOptions, predict_all
from disco_dist.tuning.ranking import Entry, as_table, evaluate
from disco_dist.tuning.request import Request, make_request, min_points_grid
from disco_dist.tuning.sklearn_call import nearest_sklearn_call
from disco_dist.tuning.sweep import sweep

if TYPE_CHECKING:
    import pandas as pd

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

    def predict(self, X: Any, *, allow_noise: bool = True, **options: Unpack[PredictOptions]) -> Indices:
        """The labels of new points, with -1 for noise. The arguments are those of `disco_dist.predict`."""
        return self.predict_with_strengths(X, allow_noise=allow_noise, **options).labels

    def predict_with_strengths(
        self, X: Any, *, allow_noise: bool = True, **options: Unpack[PredictOptions]
    ) -> Prediction:
        """Like `predict`, with each point's strength too."""
        return predict_all(self.model, X, allow_noise, options)

    @property
    def min_points(self) -> int:
        """Of the tree on which the winner was found and scored."""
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


@takes_options
def tune(
    X: Any,
    min_points: int | Iterable[int] | None = None,
    *,
    algorithms: str | Iterable[str] | None = None,
    eps: float | Iterable[float] | None = None,
    min_cluster_size: int | Iterable[int] | None = None,
    selection: str | Iterable[str] | None = None,
    k_range: tuple[int, int] | Sequence[tuple[int, int]] | None = None,
    steepness: float | Iterable[float] | None = None,
    kmeans_clusters: int | Iterable[int] | None = None,
    peak_k: int | Iterable[int] | None = None,
    prominence: float | Iterable[float] | None = None,
    min_clusters: int | None = None,
    max_clusters: int | None = None,
    max_noise: float | None = None,
    out: Path | None = None,
    model: Path | None = None,
    label_column: str | Sequence[str] | None = None,
    **options: Unpack[TreeOptions],
) -> Tuning:
    """Try five algorithms over ranges of their parameters, and return the best clustering.

    Candidates are ranked by support: DISCO, with each cluster weighted by how much its label tells and by how sure
    the valleys around it are. The highest plain DISCO often goes to one giant cluster and a few outliers.

    Parameters
    ----------
    X : Tree, or points as for `build_tree`
    min_points : int or several, optional
        That of the tree, or 5. It serves DISCO, DBSCAN and HDBSCAN alike. Several share one neighbour search.
    algorithms : optional
        Some of "dbscan", "hdbscan", "mdcut", "kmeans" and "density_peaks". By default, all.
    eps : optional
        DBSCAN's grid. Each grid is one value or several, and by default follows from the data.
    min_cluster_size, selection : optional
        HDBSCAN's grids.
    k_range, steepness : optional
        MDCUT's grids.
    kmeans_clusters : optional
        The grid of k-means.
    peak_k, prominence : optional
        The grids of density peaks.
    min_clusters, max_clusters, max_noise : optional
        Limits on the winner's number of clusters and its share of noise, from 0 to 1.
    out : path or URL, optional
        A Zarr group for the winner's labels and scores, and the table of candidates.
    model : path or URL, optional
        A Zarr group for the same and for what `predict` needs, the points included.
    label_column : optional
        Columns of a table to leave out. Their labels are never read.
    **options
        Those of `build_tree`. `random_state` also seeds k-means and the samples. With a tree, only it, `block_size`,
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
    request = make_request(
        options.get("random_state", 0),
        algorithms=algorithms,
        eps=eps,
        min_cluster_size=min_cluster_size,
        selection=selection,
        k_range=k_range,
        steepness=steepness,
        kmeans_clusters=kmeans_clusters,
        peak_k=peak_k,
        prominence=prominence,
        min_clusters=min_clusters,
        max_clusters=max_clusters,
        max_noise=max_noise,
    )
    memory = memory_options(options)
    check_stores([out, model], X, options.get("store"))
    if model is not None and (X.settings.metric if isinstance(X, Tree) else options.get("metric")) == "precomputed":
        raise InputError(NO_PREDICTION)
    *fewer, most = min_points_grid(min_points) or [X.settings.min_points if isinstance(X, Tree) else 5]
    if fewer and (isinstance(X, Tree) or options.get("store") is not None):
        raise InputError("a built or stored tree has one min_points; to try several, pass the points and no store.")
    if isinstance(X, Tree):
        asked = {"min_points": most, "label_column": label_column, **options}
        X.check_options(asked, "random_state", *MemoryOptions.__annotations__)
        if request.needs_coordinates:
            check_coordinates(request.needs_coordinates, X.blocks.geometry, X.blocks.is_sparse)
        return _tune_tree(X, request, memory, out, model)
    given = Input(
        X, label_column, needs_whole=True, needs_coordinates=request.needs_coordinates, fewer_min_points=tuple(fewer)
    )
    with ExitStack() as stack:
        tree = stack.enter_context(build(given, with_defaults(options, min_points=most)))
        tuning = _tune_tree(tree, request, memory, out, model)
        if tuning._tree is not None:
            stack.pop_all()
        return tuning


def _tune_tree(
    widest: Tree, request: Request, memory: MemoryOptions, out: Path | None, model_store: Path | None
) -> Tuning:
    rows, resources = widest.shape[0], measure(widest.runner().client, memory.get("memory_limit"))
    budget.check_whole(rows, resources, held := budget.tuning_bytes_per_row(1 + len(widest.narrower())))
    each = budget.CLUSTERER_BYTES_PER_ROW
    with budget.side_by_side(rows, resources, held - each, each) as allowed:
        return _choose(widest, request, memory, out, model_store, *allowed)


def _choose(
    widest: Tree,
    request: Request,
    memory: MemoryOptions,
    out: Path | None,
    model_store: Path | None,
    at_once: int,
    cache_bytes: int,
) -> Tuning:
    import pandas as pd

    if (most := max(request.kmeans_clusters, default=0)) > (n_points := widest.blocks.n_points):
        raise InputError(f"kmeans_clusters goes up to {most:,}, but there are only {n_points:,} points.")
    widest.gather(memory.get("memory_limit"))
    trees = {tree.settings.min_points: tree for tree in (*widest.narrower(), widest)}
    scored = sweep(list(trees.values()), request, memory, at_once, cache_bytes)
    ranking, labels = scored.best_first(), scored.leading_labels
    if not ranking[0].evaluation.eligible:
        raise InputError(_none_within_limits(ranking))
    tree = trees[ranking[0].evaluation.min_points]
    winner, table, model = evaluate(tree, labels), as_table(ranking), Model.of(tree, labels)
    summary = _summary(tree, request, ranking, winner.summary()["separated"], scored.chance_prominence)
    if is_copied := model.is_worth_copying:
        model = model.in_memory()
    arrays, tables, attributes = {"labels": labels}, {"candidates": table}, {"tuning": summary}
    result = tree.result(
        winner, out, write_more=partial(stored_model.write_arrays, arrays), tables=tables, attributes=attributes
    )
    if model_store is not None:
        tree.result(
            winner,
            model_store,
            write_more=partial(stored_model.write_arrays, arrays | stored_model.arrays(model)),
            tables=tables | stored_model.tables(model),
            attributes=attributes | stored_model.attributes(model),
        )
    if not summary["has_structure"]:
        logger.warning(no_structure(result))
    if tree is not widest and out is None:
        tree.close()  # its result's map is made while the points are there
    if not is_copied and model_store is not None:
        model = stored_model.read_model(Location.of(model_store))
    needed = widest if not is_copied and model_store is None else None
    frame = pd.DataFrame({name: column.tolist() for name, column in table.items()})
    # A copy, since a result in memory goes on reading the labels that it scored.
    return Tuning(labels.copy(), frame, result, summary, model, needed)


def no_structure(result: Result) -> str:
    return " ".join(filter(None, [NO_STRUCTURE, advice(result.summary, result.settings["metric"], may_tune=False)]))


def _summary(tree: Tree, request: Request, ranking: list[Entry], is_separated: bool, chance: float) -> dict[str, Any]:
    candidate, evaluation = ranking[0].candidate, ranking[0].evaluation
    reduction = tree.space.reduction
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
        "sklearn_call": nearest_sklearn_call(
            ranking, tree.settings, reduction is not None and not reduction.mean.any()
        ),
        "n_candidates": len(ranking),
        "limits": asdict(request.limits),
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
