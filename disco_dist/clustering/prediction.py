"""Labelling points that a tree has not seen, by their nearest points in it."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.blocks import Blocks
from disco_dist.clustering.clusterer import check_tree
from disco_dist.errors import InputError
from disco_dist.execution.resources import ClientOption, active_client, holding_a_worker
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource, read_labels, without_rows
from disco_dist.kernels import threads
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.metrics import Metric
from disco_dist.neighbours import search_among
from disco_dist.options import MemoryOptions, Options, memory_options, takes_options
from disco_dist.reading import on_own_device, open_new_points
from disco_dist.search.interface import ExactSearch
from disco_dist.space.smoothing import Smoothing, after_last_step, neighbour_count, neighbour_means
from disco_dist.space.space import Space
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.records import WORK
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Tree

NO_PREDICTION = "a clustering of precomputed distances keeps no points, so it cannot label new ones."
TITLE = "Labelling points"
LABELS, PLACES, VALUES = (f"{WORK}/{name}" for name in ("labels", "places", "values"))
VALUE_ROWS = 1 << 17
FENCE = 3  # as in Tukey's outer fence
SPAN_ROWS, SPAN_VALUES, TASKS_AT_ONCE = 1 << 19, 1 << 23, 64


class Prediction(NamedTuple):
    """Per row: a cluster, -1 for noise or -2 for an omitted row; and how firmly it lies in its cluster, from 0 to 1."""

    labels: Indices
    strengths: Floats


class Reach(NamedTuple):
    """Per cluster, the mean height at which its points join the tree, and the largest core distance of a new one."""

    typical: Floats
    limit: Floats


def core_limits(labels: Indices, heights: Floats) -> Floats:
    """Per cluster, a fence above its points' heights that a tenth of them, however far out, cannot move."""
    ascending, sizes = heights[np.lexsort((heights, labels))], np.bincount(labels[labels >= 0])
    starts = np.cumsum(sizes) - sizes + np.count_nonzero(labels < 0)
    middle, high, nearly_all, largest = (
        ascending[starts + ((sizes - 1) * share).astype(int)] for share in (0.5, 0.9, 0.99, 1)
    )
    # Heaps of equal points join at 0, which says nothing about the rest.
    return np.asarray(np.where(high > 0, np.minimum(high + FENCE * (high - middle), largest), nearly_all))


@dataclass(frozen=True)
class Model:
    """A clustering with all that it takes to extend it."""

    space: Space
    min_points: int
    points: Any  # in working coordinates, sliced like an array
    labels: Indices  # of each of them
    reach: Reach
    smoothing: Smoothing | None

    @classmethod
    def of(cls, tree: Tree, labels: Indices) -> "Model":
        """The model of a tree's labelling. It reads the tree's points for as long as it lives."""
        rows, dendrogram, n_clusters = tree.rows_by_position, tree.dendrogram, max(0, int(labels.max()) + 1)
        own, heights = labels[rows], np.append(dendrogram.height, 0)[dendrogram.row_slot[rows] >> 1]
        sizes, totals = (np.bincount(own + 1, weights, n_clusters + 1)[1:] for weights in (None, heights))
        reach = Reach(totals / sizes.clip(1), core_limits(own, heights))
        return cls(tree.space, tree.settings.min_points, tree.blocks, own, reach, tree.smoothing)

    @property
    def metric(self) -> Metric:
        """The metric of `points`."""
        return self.smoothing.metric if self.smoothing else self.space.metric

    def in_memory(self) -> "Model":
        smoothing = self.smoothing and Smoothing(self.smoothing.points[:], self.smoothing.values[:], self.metric)
        return replace(self, points=self.points[: None if self.metric.keeps_points else 1], smoothing=smoothing)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.points, np.ndarray | SparseRows) or getattr(self.points, "in_memory", False)

    def predict(self, X: Any, allow_noise: bool, options: Options) -> Generator[Prediction]:
        """Yield the predictions for new points, some rows at a time and in order."""
        if not self.space.metric.keeps_points:
            raise InputError(NO_PREDICTION)
        client = None if self.is_in_memory else active_client(options["client"])
        options = on_own_device(X, options)
        with ExitStack() as stack:
            staging = stack.enter_context(Scratch.inside(options["scratch"]))
            stack.enter_context(holding_a_worker(client))
            source = open_new_points(X, self.space, options, staging, for_workers=client is not None)
            labeller = stack.enter_context(self.labeller(allow_noise, client, memory_options(options)))
            smoother = stack.enter_context(self._smoother(client, memory_options(options)))
            runner = stack.enter_context(Runner.before_plan(client))
            lengths = np.array(source.values_per_row or source.shape[1])
            row_values = self.space.metric.row_values(source.shape[1], lambda _field: lengths)
            n_spans = -(-source.shape[0] // min(SPAN_ROWS, max(1, SPAN_VALUES // row_values)))
            rows = -(-source.shape[0] // n_spans)  # alike in length, so that no thread waits for another
            spans = threads.slices(source.shape[0], max(1, rows // source.chunk_rows) * source.chunk_rows)
            for some in threads.slices(len(spans), TASKS_AT_ONCE):
                yield from runner.map(
                    TITLE, _label_span, (self.space.for_tasks(), smoother, labeller, source), spans[some]
                )

    @contextmanager
    def labeller(self, allow_noise: bool, client: ClientOption, memory: MemoryOptions) -> Iterator["_Labeller"]:
        allow_noise = allow_noise or not len(self.reach.typical)
        left_out = None if allow_noise else self.labels < 0
        with search_among(self.points, self.metric, None, {**memory, "client": client}, left_out) as search:
            labels = self.labels[search.blocks.all_rows()]
            search.blocks.records.write(LABELS, {"labels": labels, **self.reach._asdict()})
            yield _Labeller(search.exact, self.metric, self.min_points, allow_noise)

    @contextmanager
    def _smoother(self, client: ClientOption, memory: MemoryOptions) -> Iterator["_Smoother | None"]:
        if self.smoothing is None:
            yield None
            return
        with search_among(self.smoothing.points, self.space.metric, None, {**memory, "client": client}) as search:
            records, values = search.blocks.records, self.smoothing.values
            records.write(PLACES, {"places": search.blocks.all_rows()})
            for run in threads.slices(values.shape[0], VALUE_ROWS):
                records.write(f"{VALUES}/{run.start}", {"values": values[run]})
            yield _Smoother(search.exact, self.space.metric, self.metric, values.shape[1])


@dataclass(frozen=True)
class _Smoother:
    """The map of new points from the working coordinates of the user's metric to those of the smoothed points."""

    search: ExactSearch
    before: Metric
    after: Metric
    width: int

    def __call__(self, working: Array) -> tuple[Array, Mask]:
        """The smoothed points, and which of them equal no clustered point. After the sums, rounding would hide that."""
        records, n_points = self.search.blocks.records, self.search.blocks.n_points
        found = self.search.nearest(working, neighbour_count(n_points))
        runs = ((first, records.view(f"{VALUES}/{first}", "values")[0]) for first in range(0, n_points, VALUE_ROWS))
        means = neighbour_means(records.view(PLACES, "places")[0][found.neighbours], self.width, runs)
        return self.after.to_working(after_last_step(means, self.before)), found.distances[:, 0] > 0


@dataclass(frozen=True)
class _Labeller:
    search: ExactSearch
    metric: Metric
    min_points: int
    allow_noise: bool

    def __call__(self, working: Array, may_be_new: Mask | bool = True) -> Prediction:
        known, typical, limit = self.search.blocks.records.view(LABELS, "labels", *Reach._fields)
        lists = self.search.nearest(working, min(self.min_points, len(known)))
        labels = known.take(nearest := lists.neighbours[:, 0].astype(np.intp))
        labels[nearest < 0] = NOISE
        # The core distance that it would have in the tree, where it counts itself.
        is_new, before_last = (lists.distances[:, 0] > 0) & may_be_new, max(0, lists.distances.shape[1] - 2)
        core = self.metric.to_distance(np.where(is_new, lists.distances[:, before_last], lists.distances[:, -1]))
        if self.allow_noise:
            labels[is_new & (core > np.append(limit, 0).take(labels))] = NOISE
        return Prediction(labels, strengths(Reach(typical, limit), labels, core))


def strengths(reach: Reach, labels: Indices, core: Floats) -> Floats:
    usual = np.append(reach.typical, [np.nan, 0]).take(labels)
    return np.asarray(np.divide(usual, core, out=np.where(labels == OMITTED, np.nan, labels >= 0), where=core > usual))


def _label_span(shared: tuple[Space, _Smoother | None, _Labeller, PointSource], span: slice) -> Prediction:
    space, smoother, labeller, source = shared
    working, is_usable, _ = space.map(source, span)
    asked = smoother(working) if smoother and len(working) else (working, True)
    if is_usable.all():
        return labeller(*asked)
    if not space.omits_rows:
        row = span.start + int(is_usable.argmin())
        raise InputError(f"points has NaN or inf in row {row:,}; fix it, or tune with nan_policy='omit'.")
    whole = Prediction(np.full(len(is_usable), OMITTED, np.int32), np.full(len(is_usable), np.nan))
    if is_usable.any():
        whole.labels[is_usable], whole.strengths[is_usable] = labeller(*asked)
    return whole


@takes_options
def assign_noise(tree: Tree, labels: Any, *, noise_label: object = -1, **memory: Unpack[MemoryOptions]) -> Array:
    """The labels, with each noise point given to the cluster of its nearest clustered point.

    Score both labellings to see whether that helps. `labels` and `noise_label` are those of `Tree.score`. Omitted
    rows keep their labels.
    """
    check_tree(tree)
    if not tree.metric.keeps_points:
        raise InputError("assign_noise takes a tree of points, and not of precomputed distances.")
    tree.check_labels(given := read_labels(labels, noise_label=noise_label))
    codes = np.array(given.codes)
    kept = without_rows(replace(given, codes=codes), np.isnan(tree.core_distances))
    model, names = Model.of(tree, np.asarray(kept.codes)), np.array([*given.names, given.noise_name])
    blocks, is_noise = tree.blocks, model.labels == NOISE
    asked = [(block, np.flatnonzero(is_noise[blocks.span(block)])) for block in blocks.numbers]
    if len(kept.names) and (asked := [(block, places) for block, places in asked if len(places)]):
        with tree.runner() as runner, model.labeller(False, runner.client, tree.search_options(memory)) as labeller:
            found = np.concatenate(runner.map(TITLE, _label_noise, (labeller, blocks), asked))
        codes[tree.rows_by_position[is_noise]] = np.flatnonzero(np.isin(given.names, kept.names))[found]
    return np.asarray(names[codes])


def _label_noise(shared: tuple[_Labeller, Blocks], asked: tuple[int, Array]) -> Indices:
    (labeller, blocks), (block, places) = shared, asked
    return labeller(blocks.points(block)[places]).labels
