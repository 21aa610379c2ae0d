"""`tune`: from points or a tree to the best clustering and the table of all candidates."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Unpack

from disco_dist.api import build
from disco_dist.arrays import Indices
from disco_dist.building.prepare import Input
from disco_dist.clustering.neighbourhoods import MemoryOptions
from disco_dist.errors import InputError
from disco_dist.options import TreeOptions, takes_options, with_defaults
from disco_dist.result import Result
from disco_dist.tree import Path, Tree, check_out
from disco_dist.tuning.ranking import Entry, as_table, evaluate
from disco_dist.tuning.request import Limits, Request, make_request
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
        """False if the winner is no better separated than a clustering of one featureless cloud can be."""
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
    min_points: int | None = None,
    *,
    algorithms: str | Iterable[str] | None = None,
    eps: float | Iterable[float] | None = None,
    min_cluster_size: int | Iterable[int] | None = None,
    selection: str | Iterable[str] | None = None,
    k_range: tuple[int, int] | Sequence[tuple[int, int]] | None = None,
    steepness: float | Iterable[float] | None = None,
    kmeans_clusters: int | Iterable[int] | None = None,
    min_clusters: int | None = None,
    max_clusters: int | None = None,
    max_noise: float | None = None,
    out: Path | None = None,
    label_column: str | Sequence[str] | None = None,
    **options: Unpack[TreeOptions],
) -> Tuning:
    """Try DBSCAN, HDBSCAN, MDCUT and k-means over ranges of their parameters, and return the best clustering.

    Candidates are ranked by merit: DISCO with each point weighted by how much its label tells. The highest plain
    DISCO often goes to one giant cluster and a few outliers.

    Parameters
    ----------
    X : Tree, or points as for `build_tree`
    min_points : int, optional
        That of the tree, or 5. It serves DISCO, DBSCAN and HDBSCAN alike.
    algorithms : optional
        Some of "dbscan", "hdbscan", "mdcut" and "kmeans". By default, all.
    eps : optional
        DBSCAN's grid. Each grid is one value or several, and by default follows from the data.
    min_cluster_size, selection : optional
        HDBSCAN's grids.
    k_range, steepness : optional
        MDCUT's grids.
    kmeans_clusters : optional
        The grid of k-means.
    min_clusters, max_clusters, max_noise : optional
        Limits on the winner's number of clusters and its share of noise, from 0 to 1.
    out : path or URL, optional
        A Zarr group for the winner's labels and scores, and the table of candidates.
    label_column : optional
        Columns of a table to leave out. Their labels are never read.
    **options
        Those of `build_tree`. `random_state` also seeds k-means. With a tree, only it, `block_size`,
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
        algorithms,
        Limits(min_clusters, max_clusters, max_noise),
        options.get("random_state", 0),
        eps=eps,
        min_cluster_size=min_cluster_size,
        selection=selection,
        k_range=k_range,
        steepness=steepness,
        kmeans_clusters=kmeans_clusters,
    )
    memory = MemoryOptions(
        block_size=options.get("block_size"), memory_limit=options.get("memory_limit"), scratch=options.get("scratch")
    )
    if out is not None:
        check_out(out, X, options.get("store"))
    if isinstance(X, Tree):
        asked = {"min_points": min_points, "label_column": label_column, **options}
        X.check_options(asked, "random_state", *MemoryOptions.__annotations__)
        return _tune_tree(X, request, memory, out)
    settled = with_defaults(options, min_points=5 if min_points is None else min_points)
    with build(Input(X, label_column, needs_whole=True), settled) as tree:
        return _tune_tree(tree, request, memory, out)


def _tune_tree(tree: Tree, request: Request, memory: MemoryOptions, out: Path | None) -> Tuning:
    import pandas as pd

    if (most := max(request.kmeans_clusters, default=0)) > tree.blocks.n_points:
        raise InputError(f"kmeans_clusters goes up to {most:,}, but there are only {tree.blocks.n_points:,} points.")
    tree.gather(memory.get("memory_limit"))
    scored = sweep(tree, request, memory)
    ranking, labels = scored.best_first(), scored.leading_labels
    if not ranking[0].evaluation.eligible:
        raise InputError(_none_within_limits(ranking))
    summary, table = _summary(tree, request, ranking), as_table(ranking)
    if not summary["has_structure"]:
        logger.warning(NO_STRUCTURE)
    result = tree.result(
        evaluate(tree, labels),
        out,
        columns={"labels": labels},
        tables={"candidates": table},
        attributes={"tuning": summary},
    )
    frame = pd.DataFrame({name: column.tolist() for name, column in table.items()})
    # A copy, since a result in memory goes on reading the labels that it scored.
    return Tuning(labels.copy(), frame, result, summary)


def _summary(tree: Tree, request: Request, ranking: list[Entry]) -> dict[str, Any]:
    candidate, merit = ranking[0].candidate, ranking[0].evaluation.merit
    return {
        "algorithm": candidate.algorithm,
        "parameters": dict(candidate.parameters),
        "merit": merit.value,
        "separation": merit.separation,
        "chance_separation": merit.chance,
        "has_structure": merit.separation > merit.chance,
        "sklearn_call": nearest_sklearn_call(ranking, tree.settings),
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
