"""Building and opening trees, and the one-call scores."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from disco_dist import pipeline
from disco_dist.arrays import Floats
from disco_dist.errors import InputError
from disco_dist.execution.resources import active_client, measure
from disco_dist.geometry import Geometry
from disco_dist.inputs import Labels, PointSource, open_points, read_labels
from disco_dist.plan import Plan, make_plan
from disco_dist.result import Result
from disco_dist.settings import Settings
from disco_dist.stages import preflight, workspace
from disco_dist.storage.location import Location
from disco_dist.storage.records import WORK
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Path, Tree, check_out

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger("disco_dist")


class TreeOptions(TypedDict, total=False):
    """The keyword options of `build_tree`, which describes them."""

    store: Path | None
    metric: str
    method: str
    nan_policy: str
    block_size: int | None
    client: "Client | None"
    random_state: int
    columns: Sequence[str] | None
    allow_missing_chunks: bool
    memory_limit: str | int | None
    scratch: Path | None
    overwrite: bool


def build_tree(
    X: Any,
    min_points: int = 5,
    *,
    store: Path | None = None,
    metric: str = "euclidean",
    method: str = "auto",
    nan_policy: str = "raise",
    block_size: int | None = None,
    client: "Client | None" = None,
    random_state: int = 0,
    columns: Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    allow_missing_chunks: bool = False,
    memory_limit: str | int | None = None,
    scratch: Path | None = None,
    overwrite: bool = False,
    on_plan: Callable[[Plan], None] | None = None,
) -> Tree:
    """Build the tree that scores any labelling of `X`. This is the costly part.

    Parameters
    ----------
    X : array, data frame, Dask or Zarr array, or path
        The points, one per row.
    min_points : int, default 5
        The size of a core neighbourhood, counting the point itself, like scikit-learn's `min_samples`.
    store : path or URL, optional
        Keeps the tree and its checkpoints. A finished tree there is reused, and an unfinished one continued.
    metric : {"euclidean", "cosine", "manhattan", "haversine", "geographic"}
        The last two take latitude and longitude, in radians and in degrees.
    method : {"auto", "exact", "approximate"}
        "auto" is exact wherever that is affordable, judged from the shape and the metric.
    nan_policy : {"raise", "omit"}
        Omitted rows score NaN and stay out of the mean.
    block_size : int, optional
        The most points that one block owns. By default it follows from the memory.
    client : distributed.Client, optional
        By default the active one; with none, threads in this process.
    random_state : int, default 0
        The seed of the approximate method.
    columns, label_column : optional
        For tables: the columns to use, and those to leave out because they hold labels.
    allow_missing_chunks : bool, default False
        Read rows that are absent from a Zarr store as its fill value.
    memory_limit : str or int, optional
        The budget per process, such as "2GB". By default the workers' limit, or half of this machine.
    scratch : path or URL, optional
        The folder for temporary data when there is no `store`. Workers must see it.
    overwrite : bool, default False
        Rebuild a `store` that holds a tree of other points or settings.
    on_plan : callable, optional
        Called with the plan before any costly work. It may raise to call the build off.

    Raises
    ------
    ValueError
        For input or options that cannot be used, and for a plan that does not fit in memory.
    """
    settings = Settings(min_points, metric, method, nan_policy, random_state)
    client = active_client(client)
    resources = measure(client, memory_limit)
    if client is not None:
        preflight.check_versions(client)
    location, temporary = None if store is None else Location.of(store), Scratch.inside(scratch)
    with ExitStack() as on_failure, ExitStack() as during:
        on_failure.callback(temporary.remove)
        room = None if location is None else pipeline.claimed(location, overwrite)
        staging = Scratch.inside(scratch) if room is None else during.enter_context(room)
        during.callback(staging.remove)
        source = open_points(
            X,
            scratch=staging.fresh,
            for_workers=client is not None,
            columns=columns,
            label_column=label_column,
            allow_missing_chunks=allow_missing_chunks,
            **Geometry(metric).reading,
        )
        plan = make_plan(source, settings, resources, block_size)
        if on_plan is not None:
            on_plan(plan)
        _announce(plan, source)
        records = workspace.open_records(plan, source, client, temporary.fresh, location)
        with workspace.runner_for(plan, client) as runner:
            if location is None:
                built = pipeline.build_temporary(source, settings, plan, records, runner)
            else:
                built = pipeline.build_stored(source, settings, plan, location, overwrite, runner)
        records.remove(WORK)
        on_failure.pop_all()
    return Tree(built, client, temporary.remove, source.index)


def _announce(plan: Plan, source: PointSource) -> None:
    blocks = plan.layout.regions
    logger.info(
        "%s points, %d columns: %s method, %d block%s",
        f"{source.shape[0]:,}",
        source.shape[1],
        plan.method,
        blocks,
        "s" * (blocks > 1),
    )


class _Planned(Exception):
    pass


def plan_tree(X: Any, min_points: int = 5, *, label_column: str | None = None, **options: Unpack[TreeOptions]) -> Plan:
    """The plan that `build_tree` would follow, with nothing built and no store touched."""

    def call_off(plan: Plan) -> None:
        raise _Planned(plan)

    options["store"] = None
    try:
        build_tree(X, min_points, label_column=label_column, on_plan=call_off, **options)
    except _Planned as planned:
        plan: Plan = planned.args[0]
    return plan


def open_tree(store: Path, *, client: "Client | None" = None) -> Tree:
    """Open a tree that `build_tree(store=...)` or `--tree` stored. An unfinished or damaged one is refused."""
    return Tree(pipeline.open_stored(Location.of(store)), active_client(client))


def score(
    X: Any,
    labels: Any = None,
    min_points: int = 5,
    *,
    out: Path | None = None,
    noise_label: object = -1,
    label_column: str | None = None,
    **options: Unpack[TreeOptions],
) -> Result:
    """Build a tree and score one labelling, with the labels and `out` checked before the costly work.

    Without `labels`, they are the column `label_column` of `X`. Options are those of `build_tree` and `Tree.score`.
    """
    if out is not None:
        check_out(out, X, labels, options.get("store"))
    encoded, own_column = labels_for(X, labels, label_column, noise_label)
    with build_tree(X, min_points, label_column=own_column, on_plan=same_length(encoded), **options) as tree:
        return tree.score(encoded, out=out)


def labels_for(X: Any, labels: Any, label_column: str | None, noise_label: object) -> tuple[Labels, str | None]:
    """The labels, and the column of `X` that holds them and so is no feature, if any."""
    if labels is None and label_column is None:
        raise InputError("there are no labels; pass them, or name their column with label_column (--label-column).")
    inside = holds_labels(X, labels)
    encoded = read_labels(X if inside else labels, column=label_column, noise_label=noise_label)
    return encoded, label_column if inside else None


def holds_labels(X: Any, labels: Any) -> bool:
    paths = all(isinstance(given, str | os.PathLike) for given in (X, labels))
    return labels is None or labels is X or (paths and Location.of(X) == Location.of(labels))


def same_length(*labellings: Labels) -> Callable[[Plan], None]:
    """An `on_plan` hook that refuses labels of the wrong length."""

    def check(plan: Plan) -> None:
        for labels in labellings:
            if len(labels.codes) != plan.shape[0]:
                raise InputError(
                    f"labels has {len(labels.codes):,} rows but points has {plan.shape[0]:,}; pass one label per point."
                )

    return check


def disco_score(
    X: Any,
    labels: Any = None,
    min_points: int = 5,
    *,
    noise_label: object = -1,
    label_column: str | None = None,
    **options: Unpack[TreeOptions],
) -> float:
    """The DISCO score of a clustering with noise: from -1 to 1, higher being better.

    `labels` has one label per row of `X`, with `noise_label` for noise. Options are those of `build_tree`.

    Examples
    --------
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> points = square + [[x + 9, y + 9] for x, y in square]
    >>> round(disco_score(points, [0, 0, 0, 0, 1, 1, 1, 1], min_points=2), 4)
    0.9116
    """
    return score(X, labels, min_points, noise_label=noise_label, label_column=label_column, **options).score


def disco_samples(
    X: Any,
    labels: Any = None,
    min_points: int = 5,
    *,
    noise_label: object = -1,
    label_column: str | None = None,
    **options: Unpack[TreeOptions],
) -> Floats:
    """The DISCO score of each point, as float64 in input order. Arguments are those of `disco_score`."""
    result = score(X, labels, min_points, noise_label=noise_label, label_column=label_column, **options)
    return np.asarray(result.samples)
