"""Many labellings of the same points, in one ranked table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from dask.system import CPU_COUNT

from disco_dist.api import TreeOptions, build_tree
from disco_dist.comparison import table
from disco_dist.comparison.blocks import open_blocks
from disco_dist.comparison.classic import CLASSIC_INDICES, Classic
from disco_dist.comparison.labellings import Labellings, is_path
from disco_dist.errors import InputError
from disco_dist.execution.resources import measure
from disco_dist.execution.runner import Runner
from disco_dist.inputs import Labels, read_labels, without_rows
from disco_dist.inputs.bundle import Bundle
from disco_dist.inputs.forms import open_input
from disco_dist.inputs.table import as_names
from disco_dist.plan import COORDINATOR_BYTES_PER_ROW, IDLE_PROCESS
from disco_dist.settings import whole_number
from disco_dist.stages.job import Job
from disco_dist.storage.location import Location
from disco_dist.storage.records import MemoryRecords
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Tree

if TYPE_CHECKING:
    from distributed import Client

INDICES = ("disco", *CLASSIC_INDICES)
LABELLINGS_PER_THREAD = 2


def compare(
    X: Any,
    labellings: Any = None,
    indices: str | Sequence[str] = ("disco",),
    *,
    truth: Any = None,
    truth_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    noise_label: object = -1,
    min_points: int | None = None,
    allow_quadratic: bool = False,
    sample_size: int = 5_000,
    **options: Unpack[TreeOptions],
) -> pd.DataFrame:
    """Score many labellings on one tree, and rank them.

    Parameters
    ----------
    X : Tree, array, data frame, Dask or Zarr array, or path
        The points, or the tree that was built from them.
    labellings : mapping, data frame, 2-D array, path, or list of arrays and paths
        A mapping gives the names. Tables and 2-D arrays hold a labelling per column.
        Without it, the labellings are the columns `label_column` of `X`.
    indices : sequence of {"disco", "silhouette", "calinski_harabasz", "dunn"}, default ("disco",)
        Higher is better for all of them. All but DISCO leave noise out.
    truth : array or path, optional
        The true labels, which add the adjusted Rand index.
    truth_column : str, optional
        The column with the true labels, in `truth` or else in `X`.
    label_column : str or sequence of str, optional
        The columns of `labellings` to compare. By default, all.
    noise_label : default -1
        The label that means noise, in every labelling and in `truth`.
    min_points : int, optional
        By default 5, or that of the tree.
    allow_quadratic : bool, default False
        Measure all pairs even past 50,000 clustered points. Without it, Silhouette is then estimated,
        and asking for Dunn is an error.
    sample_size : int, default 5000
        The points from which Silhouette is estimated. Each is measured against all clustered points.
    **options
        Those of `build_tree`.

    Returns
    -------
    DataFrame
        A row per labelling, the best first: by DISCO, or without it by the first index. The columns are `rank`,
        one per index, `n_clusters`, `n_noise`, `noise_share` and `largest_cluster_share`; and, where they apply,
        `silhouette_se`, `ari`, and `notes`, which says what was left out and why a value is NaN.

    Examples
    --------
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> points = square + [[x + 9, y + 9] for x, y in square]
    >>> found = compare(points, {"rows": [0, 1] * 4, "squares": [0] * 4 + [1] * 4}, min_points=2)
    >>> found["disco"].round(2).to_dict()
    {'squares': 0.91, 'rows': -0.22}
    """
    indices = _checked_indices(indices)
    if unknown := sorted(set(options) - set(TreeOptions.__annotations__)):
        raise TypeError(f"compare() got an unexpected keyword argument {unknown[0]!r}")
    sample_size = whole_number("sample_size", sample_size, 2, 2**31 - 1)
    classic = Classic([index for index in indices if index != "disco"], allow_quadratic, sample_size)
    label_columns = as_names(label_column)
    if labellings is None and (not label_columns or isinstance(X, Tree)):
        raise InputError("there are no labellings; pass them, or name their columns with label_column.")
    if truth is None and truth_column is not None:
        if isinstance(X, Tree):
            raise InputError("a tree has no columns; pass the table that holds truth_column as truth.")
        truth = X
    candidates = Labellings(X if labellings is None else labellings, label_columns, noise_label)
    true_labels: list[Labels] = []

    def check_labels(n_rows: int) -> None:
        candidates.check(n_rows, classic.check_cost)
        if truth is not None:
            true_labels.append(_read_truth(truth, truth_column, noise_label, n_rows))

    settings: dict[str, Any] = {**options} if min_points is None else {**options, "min_points": min_points}
    if not isinstance(X, Tree):
        uses = [*((source, label_columns) for source in candidates.sources), (truth, as_names(truth_column))]
        settings["label_column"] = _label_columns_in(X, uses, options.get("columns") is not None)

    with ExitStack() as stack:
        scratch = Scratch.inside(options.get("scratch"))
        stack.callback(scratch.remove)
        tree = _tree_for(X, settings, check_labels, stack) if isinstance(X, Tree) or "disco" in indices else None
        if tree is None:
            job, runner = stack.enter_context(open_blocks(X, settings, scratch, lambda p: check_labels(p.shape[0])))
        else:
            job, runner = tree.job, stack.enter_context(_runner_for(tree, options.get("client")))
        scoring_tree = tree if "disco" in indices else None
        at_once = _labellings_at_once(job, options.get("memory_limit"))
        remaining, rows = _without_omitted(candidates, job), []
        while batch := list(islice(remaining, LABELLINGS_PER_THREAD * at_once)):
            # On this process's threads, because the dendrogram is here.
            with Runner(at_once=at_once) as local:
                scored = local.map("Scoring labellings", _score, (scoring_tree, true_labels), batch)
            for labels, row in zip(batch, scored, strict=True):
                rows.append(row | table.classic_columns(classic.measure(job, labels, runner, scratch), row["n_noise"]))
    frame = table.ranked(candidates.names, rows, indices)
    frame.attrs |= {"n_points": job.n_points, "metric": job.settings.metric}
    if scoring_tree is not None:
        frame.attrs |= {"method": scoring_tree.method, "min_points": scoring_tree.settings.min_points}
    return frame


def _checked_indices(indices: str | Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([indices] if isinstance(indices, str) else indices))
    if not names or not set(names) <= set(INDICES):
        raise InputError(f"indices is {names!r}; choose from {', '.join(INDICES)}.")
    return names


def _read_truth(truth: Any, column: str | None, noise_label: object, n_rows: int) -> Labels:
    try:
        return read_labels(truth, column=column, noise_label=noise_label, n_rows=n_rows)
    except InputError as error:
        raise InputError(f"truth: {error}".replace("--label-column", "--truth-column")) from error


def _label_columns_in(X: Any, uses: list[tuple[Any, list[str] | None]], features_named: bool) -> list[str]:
    """The columns of `X` that are read as labels, and so must not become features."""
    names: list[str] = []
    for source, columns in uses:
        if source is X or (is_path(source) and is_path(X) and Location.of(source) == Location.of(X)):
            if not (columns or features_named or isinstance(open_input(X, "points", []), Bundle)):
                raise InputError("labels and points are in one table; name the labels' columns (--label-column).")
            names += columns or []
    return list(dict.fromkeys(names))


def _tree_for(X: Any, settings: dict[str, Any], check_labels: Callable[[int], None], stack: ExitStack) -> Tree:
    if not isinstance(X, Tree):
        return stack.enter_context(build_tree(X, on_plan=lambda plan: check_labels(plan.shape[0]), **settings))
    built = asdict(X.settings)
    for name, value in settings.items():
        if name not in ("client", "scratch", "memory_limit") and value not in (None, "auto", built.get(name)):
            raise InputError(f"{name}={value!r} cannot change a tree that is built; pass it when making the tree.")
    check_labels(X.shape[0])
    return X


def _runner_for(tree: Tree, client: "Client | None") -> Runner:
    """Workers cannot see a tree that is held in this process's memory."""
    return tree.runner() if client is None or isinstance(tree.job.records, MemoryRecords) else Runner(client)


def _labellings_at_once(job: Job, memory_limit: str | int | None) -> int:
    if job.approximate:  # it searches the blocks for each labelling, and that already takes every core
        return 1
    fitting = (measure(None, memory_limit).memory - IDLE_PROCESS) // (COORDINATOR_BYTES_PER_ROW * job.n_points)
    return int(max(1, min(CPU_COUNT, fitting)))


def _without_omitted(candidates: Labellings, job: Job) -> Iterator[Labels]:
    omitted = None
    for labels in candidates:
        if omitted is None and len(labels.codes) > job.n_points:
            omitted = np.ones(len(labels.codes), bool)
            for block in job.blocks:
                omitted[job.rows(block)] = False
        yield labels if omitted is None else without_rows(labels, omitted)


def _score(shared: tuple[Tree | None, list[Labels]], labels: Labels) -> dict[str, Any]:
    tree, true_labels = shared
    row = table.counts(labels)
    if tree is not None:
        row["disco"] = tree.evaluate(labels).summary()["score"]
    for truth in true_labels:
        row["ari"] = table.adjusted_rand_index(truth, labels)
    return row
