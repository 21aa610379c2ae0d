"""`tune`: from points or a tree to the best clustering and the table of all candidates."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from disco_dist.api import build
from disco_dist.arrays import Indices
from disco_dist.clustering.clusterer import Candidate, Sweep
from disco_dist.clustering.density_sample import DensitySample
from disco_dist.clustering.prediction import NO_PREDICTION
from disco_dist.errors import InputError, logger
from disco_dist.execution import budget
from disco_dist.execution.resources import measure
from disco_dist.execution.runner import Runner
from disco_dist.metrics import METRICS
from disco_dist.options import OPTIONS, MemoryOptions, Option, takes_options, with_defaults
from disco_dist.reading import Input
from disco_dist.report.text import can_be_smoothed
from disco_dist.storage.location import Location
from disco_dist.storage.result_store import check_stores
from disco_dist.tree import Path, Tree
from disco_dist.tuning.lineage import Predecessors, read_predecessors
from disco_dist.tuning.outcome import Tuning, conclude
from disco_dist.tuning.ranking import CandidateRanking, may_show_gaps
from disco_dist.tuning.request import CLUSTERERS, TUNE_OPTIONS, checked_request

MIN_POINTS = replace(OPTIONS["min_points"], default=None, grid="5,15,50")
SMOOTH = Option(None, "Smooth the points. By default, if they are wide and only that shows structure.", bool)
FIRST_LOOK = {**dict.fromkeys(TUNE_OPTIONS), "algorithms": ["hdbscan"]}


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
    Embeddings that show no gaps are smoothed first.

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
    options = {name: value for name, value in options.items() if name != "smooth" or value is not None}
    request, tree_options = checked_request(options), {name: options[name] for name in options.keys() - TUNE_OPTIONS}
    request |= with_defaults(tree_options)
    check_stores([out, request["model"]], X, request["store"])
    counts = MIN_POINTS.checked("min_points", min_points) or [X.settings.min_points if isinstance(X, Tree) else 5]
    if len(counts) > 1 and (isinstance(X, Tree) or request["store"] is not None):
        raise InputError("a built or stored tree has one min_points; to try several, pass the points and no store.")
    metric = X.metric if isinstance(X, Tree) else METRICS[request["metric"]]()
    if request["model"] is not None and not metric.keeps_points:
        raise InputError(NO_PREDICTION)
    if request["previous"] is not None and not isinstance(request["previous"], Predecessors):
        if isinstance(X, Tree):
            raise InputError("previous needs the points themselves; pass those, and store= to reuse a stored tree.")
        request["previous"] = read_predecessors(Location.of(request["previous"]), X, with_defaults(tree_options))
    if isinstance(X, Tree):
        asked = {"min_points": counts[0], "label_column": label_column, **tree_options}
        X.check_options(asked, "random_state", *MemoryOptions.__annotations__)
        if request["needs_coordinates"]:
            metric.check_coordinates(request["needs_coordinates"])
        budget.check_whole(X.shape[0], measure(None, request["memory_limit"]), budget.tuning_bytes_per_row(1))
        with X.session(), _sweeper([X], request) as sweeper:
            return conclude([X], sweeper.rank(request), request, out)

    held = budget.tuning_bytes_per_row(len(counts))
    given = Input(X, label_column, held_per_row=held, needs_coordinates=request["needs_coordinates"])
    # A store holds one tree, and the user's radii are in the user's units.
    is_free = "smooth" not in options and request["store"] is None and request["eps"] is None
    # The points as they are, if HDBSCAN finds gaps in them; else smoothed, if that shows structure; else as they are.
    for smooth, is_last in [(False, False), (True, False)] * is_free + [(request["smooth"], True)]:
        with ExitStack() as stack:
            per_tree = [with_defaults(tree_options, min_points=count, smooth=smooth) for count in counts]
            try:
                trees = [stack.enter_context(build(given, own)) for own in per_tree]
            except InputError as error:
                if is_last or not smooth:
                    raise
                logger.warning("The points cannot be smoothed: %s", error)
                continue
            is_last |= not can_be_smoothed(request["metric"], trees[0].space.width)
            with trees[0].session(), _sweeper(trees, request) as sweeper:
                is_promising = is_last or smooth or sweeper.finds_clear_gaps()
                if not is_promising or not (is_last | (ranking := sweeper.rank(request)).has_structure(trees[0])):
                    logger.info("Smoothing shows no structure either." if smooth else "No gaps; smoothing the points.")
                    continue
                tuning = conclude(trees, ranking, request, out)
            if tuning._tree is not None:
                stack.pop_all()
            break
    return tuning


tune = takes_options(tune, **TUNE_OPTIONS, smooth=SMOOTH)


@dataclass
class _Sweeper:
    """The clusterers on some trees. The density sample costs more than a tree, so it is drawn on first use."""

    trees: list[Tree]
    request: Mapping[str, Any]
    runner: Runner
    at_once: int

    @cached_property
    def _sample(self) -> DensitySample:
        return DensitySample(self.trees[0], self.request["random_state"], self.request["peak_k"] or ())

    def _run(self, enter: Callable[[Candidate, Indices, Sequence[Tree]], None], wanted: Mapping[str, Any]) -> None:
        shared = Sweep(self.trees, enter, self.runner, self.at_once, lambda: self._sample, wanted)
        for name, clusterer in CLUSTERERS.items():
            if name in wanted["algorithms"] and not (clusterer.needs_coordinates and self.trees[0].metric.measure):
                clusterer.sweep(shared)

    def rank(self, wanted: Mapping[str, Any]) -> CandidateRanking:
        self._run((ranking := CandidateRanking(self._sample, self.trees[0].shape[0], wanted)).enter, wanted)
        return ranking

    def finds_clear_gaps(self) -> bool:
        """Whether HDBSCAN finds structure, with most of the points in clusters that beat chance."""
        hopeful: list[bool] = []
        self._run(lambda _, labels, trees: hopeful.append(may_show_gaps(trees[0], labels)), FIRST_LOOK)
        if not any(hopeful):
            return False
        ranking = self.rank({**self.request, **FIRST_LOOK})
        return ranking.best_first()[0].evaluation.support.is_mostly_sure and ranking.has_structure(self.trees[0])


@contextmanager
def _sweeper(trees: list[Tree], request: Mapping[str, Any]) -> Iterator[_Sweeper]:
    for tree in trees:
        tree.gather(request["memory_limit"])
    each, held = budget.CLUSTERER_BYTES_PER_ROW, budget.tuning_bytes_per_row(len(trees))
    with trees[0].side_by_side(request["memory_limit"], held - each, each) as (runner, at_once):
        yield _Sweeper(trees, request, runner, at_once)
