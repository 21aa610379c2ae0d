"""The outcome of `tune`: the winner scored in full, what is said about it, and its stores."""

import json
from collections.abc import Mapping
from html import escape
from typing import Any, Unpack

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.clustering.prediction import Model, Prediction
from disco_dist.errors import InputError, logger
from disco_dist.inputs import Labels
from disco_dist.kernels.codes import NOISE, OMITTED, adjusted_rand_index
from disco_dist.lazy import pd
from disco_dist.options import PredictOptions, plain_signatures, takes_options
from disco_dist.report import terminal, text
from disco_dist.report.text import next_step
from disco_dist.result import Result
from disco_dist.scoring.scores import Scored
from disco_dist.space.smoothing import smoothing_expression
from disco_dist.storage.location import Location
from disco_dist.tree import Path, Tree
from disco_dist.tuning.lineage import renumber
from disco_dist.tuning.predicting import predict_all, read_model, stored_parts
from disco_dist.tuning.ranking import SIMILAR, CandidateRanking, Entry, as_table, nesting
from disco_dist.tuning.request import CLUSTERERS, LIMITS

MOST_VALUES_COPIED = 1 << 25
SHOWN = ["rank", "support", "disco", "n_clusters", "noise_share", "call"]
NO_STRUCTURE = "No structure: the best candidate's clusters are no better separated than chance can make them."


@plain_signatures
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

    def __init__(self, labels: Indices, result: Result, model: Model, layers: list[Array]) -> None:
        self.labels, self.result, self.model, self.summary = labels, result, model, dict(result.tuning or {})
        self.candidates = pd.DataFrame({name: column.tolist() for name, column in result.table("candidates").items()})
        self._layers = layers  # in the smallest type that holds them
        self._tree: Tree | None = None  # for as long as the model reads it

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
    def layers(self) -> list[Indices]:
        """The labels of the real alternatives at several scales, from coarse to fine. The winner's are among them."""
        return [labels.astype(np.int32) for labels in self._layers]

    @property
    def nesting(self) -> "pd.DataFrame":
        """A row per cluster of each layer, with the `parent` in the layer before that holds most of its points."""
        return pd.DataFrame(dict(self.result.table("nesting")))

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

    def plot(self) -> Any:
        """Draw the winner's clusters, and its algorithm's scores along its grid. Returns the figure's two axes."""
        from disco_dist.report import plots, sweep_plots

        axes = plots.side_by_side()
        plots.plot_labels(self.result, axes[0])
        sweep_plots.plot_sweep(self.candidates, self.algorithm, axes[1]).set_title(self.algorithm)
        return axes

    def describe(self, top: int = 5) -> str:
        """What the command prints: the winner's summary, and the `top` candidates that are no mere variants."""
        table = terminal.table(text.records(self._alternatives(top)), SHOWN)
        lines = [*self._heading(), str(self.result), "", *table, "", f"Nearest in scikit-learn: {self.sklearn_call}"]
        return "\n".join(lines + text.of_search(self.summary))

    __str__ = describe

    def _heading(self) -> list[str]:
        best = f"Best of {len(self.candidates)} candidates: {as_call(self.algorithm, self.parameters)}"
        return [best] if self.has_structure else [no_structure(self.result), best]

    def _alternatives(self, top: int) -> "pd.DataFrame":
        best = self.candidates.query("eligible and similar_to == rank").head(top)
        ending = ", min_points={min_points}" if self.candidates["min_points"].nunique() > 1 else ""
        calls = [
            as_call(row["algorithm"], json.loads(row["parameters"])) + ending.format_map(row)
            for row in text.records(best)
        ]
        return best.assign(call=calls)[SHOWN]

    def _repr_html_(self) -> str:
        table = self._alternatives(10).to_html(index=False, float_format="{:.3f}".format, border=0)
        return "".join(f"<p>{escape(line)}</p>" for line in self._heading()) + table

    def __repr__(self) -> str:
        return (
            f"Tuning(winner={as_call(self.algorithm, self.parameters)}, score={self.score:.6f}, "
            f"n_clusters={self.result.summary['n_clusters']}, has_structure={self.has_structure})"
        )


def as_call(algorithm: str, parameters: Mapping[str, Any]) -> str:
    return f"{algorithm}({', '.join(f'{name}={value!r}' for name, value in parameters.items())})"


def conclude(trees: list[Tree], scored: CandidateRanking, request: Mapping[str, Any], out: Path | None) -> Tuning:
    """Score the leader in full, and store it."""
    ranking, labels, layers = scored.best_first(), scored.leading_labels, scored.layers()
    if not ranking[0].evaluation.eligible:
        raise InputError(_none_within_limits(ranking))
    tree = next(tree for tree in trees if tree.settings.min_points == ranking[0].evaluation.min_points)
    summary = _summary(tree, request, scored)
    if request["previous"] is not None:
        labels, summary["lineage"] = renumber(labels, request["previous"])
        layers[1] = labels
    tables = {"candidates": as_table(ranking), "nesting": nesting(layers)}
    arrays = _arrays(labels, list(layers.values())) if out else {}
    result = tree.result(_evaluate(tree, labels), out, arrays, tables, {"tuning": summary})
    if not summary["has_structure"]:
        logger.warning(no_structure(result))
    tuning = Tuning(labels.copy(), result, Model.of(tree, labels), list(layers.values()))
    if request["model"] is not None:
        store_model(tuning, tree, request["model"])
    widths = tree.blocks.row_values * 2 + tree.smoothing.points.row_values if tree.smoothing else tree.blocks.row_values
    if tree.blocks.n_points * widths <= MOST_VALUES_COPIED or not tree.metric.keeps_points:
        tuning.model = tuning.model.in_memory()  # so that the tree can go
    elif request["model"] is not None:
        tuning.model = read_model(Location.of(request["model"]))
    else:
        tuning._tree = tree
    return tuning


def store_model(tuning: Tuning, tree: Tree, place: Path) -> None:
    """Write the winner's result with all that `predict` needs. `tree` is the winner's."""
    arrays, tables, attributes = stored_parts(tuning.model)
    tables |= {"candidates": tuning.result.table("candidates"), "nesting": tuning.result.table("nesting")}
    arrays |= _arrays(tuning.labels, tuning._layers)
    tree.result(_evaluate(tree, tuning.labels), place, arrays, tables, attributes | {"tuning": tuning.summary})


def _arrays(labels: Indices, layers: list[Array]) -> dict[str, Array]:
    return {"labels": labels, "layers": np.column_stack(layers)}


def _evaluate(tree: Tree, labels: Indices) -> Scored:
    """Score labels whose numbers may have gaps."""
    is_used = np.bincount(labels - OMITTED)[-OMITTED:] > 0
    codes = np.append(np.cumsum(is_used) - 1, [OMITTED, NOISE]).astype(np.int32)[labels]
    return tree.evaluate(Labels(codes, np.flatnonzero(is_used)))


def no_structure(result: Result) -> str:
    return " ".join(
        filter(None, [NO_STRUCTURE, next_step(result.settings, result.summary["n_columns"], may_tune=False)])
    )


def _summary(tree: Tree, request: Mapping[str, Any], scored: CandidateRanking) -> dict[str, Any]:
    ranking = scored.best_first()
    candidate = ranking[0].candidate
    evaluation = ranking[0].evaluation
    (call, agreement) = _nearest_sklearn_call(ranking, tree)
    return {
        "algorithm": candidate.algorithm,
        "parameters": dict(candidate.parameters),
        "min_points": evaluation.min_points,
        "support": evaluation.support.value,
        "significance": evaluation.support.significance,
        "chance_significance": scored.chance_prominence,
        "merit": evaluation.merit,
        "separation": evaluation.separation,
        "has_structure": scored.has_structure(tree),
        "smooth": tree.settings.smooth,
        "edge": _edge_of_grid(ranking),
        "sklearn_call": call,
        "sklearn_agreement": agreement,
        "n_candidates": len(ranking),
        "limits": {name: request[name] for name in LIMITS},
    }


def _none_within_limits(ranking: list[Entry]) -> str:
    counts = [entry.evaluation.n_clusters for entry in ranking]
    noise = [entry.evaluation.noise_share for entry in ranking]
    return (
        f"none of the {len(ranking)} candidates is within the limits: they have {min(counts):,} to {max(counts):,} "
        f"clusters and {min(noise):.1%} to {max(noise):.1%} noise; loosen the limits, or widen the grids."
    )


def _edge_of_grid(ranking: list[Entry]) -> str | None:
    """The grid at whose end the winner lies, unless a candidate with much the same labels lies within it."""
    winner, found = ranking[0].candidate, ranking[0].evaluation
    tried = [
        (entry.candidate.parameters[winner.parameter], entry.evaluation.sketch)
        for entry in ranking
        if (entry.candidate.algorithm, entry.candidate.series) == (winner.algorithm, winner.series)
    ]
    values = sorted({value for value, _ in tried})
    is_within = any(
        values[0] < value < values[-1] and adjusted_rand_index(sketch, found.sketch) >= SIMILAR
        for value, sketch in tried
    )
    is_least = tried[0][0] == values[0] == found.n_clusters == 2  # k-means has no fewer
    return None if is_within or is_least or len(values) < 3 else CLUSTERERS[winner.algorithm].swept or None


def _nearest_sklearn_call(ranking: list[Entry], tree: Tree) -> tuple[str, float | None]:
    """The call for the winner, or else for the most similar candidate that scikit-learn has; and their agreement."""
    chosen, settings, space = ranking[0], tree.settings, tree.space
    agreement = 1.0 if CLUSTERERS[chosen.candidate.algorithm].is_in_sklearn else None
    others = [entry for entry in ranking if CLUSTERERS[entry.candidate.algorithm].is_in_sklearn]
    if others and agreement is None and not chosen.candidate.keeps_own_call:
        indices = [adjusted_rand_index(chosen.evaluation.sketch, entry.evaluation.sketch) for entry in others]
        chosen, agreement = others[int(np.argmax(indices))], max(indices)
    points = "StandardScaler().fit_transform(X)" if settings.standardize else "X"
    if settings.pca and space.reduction is not None:
        is_centred = space.reduction.mean.any()
        reducer = f"PCA({settings.pca}, svd_solver='full')" if is_centred else f"TruncatedSVD({settings.pca})"
        points = f"{reducer}.fit_transform({points})"
    if settings.smooth:
        points = smoothing_expression(points, space.metric, tree.blocks.n_points, tree.blocks.dimensions)
    call = CLUSTERERS[chosen.candidate.algorithm].sklearn_call
    return call(chosen.candidate, chosen.evaluation.min_points, tree.metric, points), agreement
