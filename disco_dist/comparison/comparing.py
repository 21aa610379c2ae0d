"""Many labellings of the same points, in one ranked table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Unpack

import numpy as np
import pandas as pd

from disco_dist.api import build
from disco_dist.blocks import Blocks
from disco_dist.comparison import ranked_table
from disco_dist.comparison.classic import CLASSIC_INDICES, Classic
from disco_dist.comparison.given_labellings import GivenLabellings
from disco_dist.errors import InputError, logger
from disco_dist.execution.resources import active_client, holding_a_worker
from disco_dist.execution.runner import Runner, remote_session
from disco_dist.inputs import FileOptions, Labellings, Labels, read_labels, without_rows
from disco_dist.inputs.forms import is_same_input, open_input
from disco_dist.inputs.matrices.matrix import Bundle
from disco_dist.inputs.tables.table import as_names
from disco_dist.kernels.codes import OMITTED, adjusted_rand_index
from disco_dist.neighbours import blocks_of
from disco_dist.options import TreeOptions, takes_options, whole_number, with_defaults
from disco_dist.reading import Input, file_options
from disco_dist.report.text import next_step
from disco_dist.scoring.merit import merit
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Tree

INDICES = ("disco", *CLASSIC_INDICES)
LABELLINGS_PER_THREAD = 2


@takes_options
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
    indices : sequence of {"disco", "silhouette", "calinski_harabasz", "dunn", "davies_bouldin", "dbcv"}
        By default DISCO alone. Higher is better for all but Davies-Bouldin. Only DISCO judges the noise.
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
        and asking for Dunn or DBCV is an error.
    sample_size : int, default 5000
        The points from which Silhouette is estimated. Each is measured against all clustered points.

    Returns
    -------
    DataFrame
        A row per labelling, the best first: by merit, with those that beat chance before the others, or without
        DISCO by the first index. The columns are `rank`, which is missing if none beats chance, one per index,
        `n_clusters`, `n_noise`, `noise_share` and `largest_cluster_share`; and, where they apply, `merit`,
        `separated`, `silhouette_se`, `ari`, and `notes`, which says what was left out and why a value is NaN.

    Examples
    --------
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> points = square + [[x + 9, y + 9] for x, y in square]
    >>> found = compare(points, {"rows": [0, 1] * 4, "squares": [0] * 4 + [1] * 4}, min_points=2)
    >>> found["disco"].round(2).to_dict()
    {'squares': 0.91, 'rows': -0.22}
    """
    indices = _checked_indices(indices)
    sample_size = whole_number("sample_size", sample_size, 2)
    classic = Classic([index for index in indices if index != "disco"], allow_quadratic, sample_size)
    label_columns = as_names(label_column)
    if labellings is None and (not label_columns or isinstance(X, Tree)):
        raise InputError("there are no labellings; pass them, or name their columns with label_column.")
    if truth is None and truth_column is not None:
        if isinstance(X, Tree):
            raise InputError("a tree has no columns; pass the table that holds truth_column as truth.")
        truth = X
    asked: dict[str, Any] = {**options} if min_points is None else {**options, "min_points": min_points}
    settled = with_defaults(asked)
    files = file_options(settled)
    candidates = GivenLabellings(X if labellings is None else labellings, label_columns, noise_label, files)
    uses = [*((source, label_columns) for source in candidates.sources), (truth, as_names(truth_column))]
    own_columns = _label_columns_in(X, uses, settled["columns"] is not None, files)
    true_labels = [] if truth is None else [_read_truth(truth, truth_column, noise_label, files)]
    every = Labellings(lambda: chain(candidates.read(), (("truth", labels) for labels in true_labels)))
    for name, labels in islice(every.items(), len(candidates.names)):
        classic.check_cost(name, labels)

    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch.inside(settled["scratch"]))
        stack.enter_context(holding_a_worker(None if isinstance(X, Tree) else active_client(settled["client"])))
        tree = None
        if isinstance(X, Tree):
            tree = X
            tree.check_options(
                asked, "client", "scratch", "memory_limit", "encoding", "file_order", "allow_missing_chunks"
            )
            for index in classic.indices:
                tree.metric.check_coordinates(index)
            for name, labels in every.items():
                tree.check_labels(labels, name, files.file_order)
        else:
            given = Input(X, own_columns, every, needs_coordinates=", ".join(classic.indices[:1]))
            if "disco" in indices:
                tree = stack.enter_context(build(given, settled))
        if tree is None:
            blocks, runner = stack.enter_context(blocks_of(given, settled))
        else:
            blocks, client = tree.blocks, settled["client"]
            keeps_runner = client is None or blocks.in_memory  # workers cannot see this process's memory
            runner = stack.enter_context(tree.runner() if keeps_runner else Runner(active_client(client)))
        stack.enter_context(remote_session(blocks.records.is_remote))
        scoring_tree = tree if "disco" in indices else None
        local, at_once = stack.enter_context(Runner(at_once=1)), 1
        if scoring_tree is not None:
            local, at_once = stack.enter_context(scoring_tree.side_by_side(settled["memory_limit"]))
        remaining: Iterator[Labels] = islice(every, len(candidates.names))
        if classic.indices or true_labels:
            remaining = _gathered(remaining, blocks)
        rows = []
        while batch := list(islice(remaining, LABELLINGS_PER_THREAD * at_once)):
            scored = local.map("Scoring labellings", _score, (scoring_tree, true_labels), batch)
            for labels, row in zip(batch, scored, strict=True):
                rows.append(
                    row | ranked_table.classic_columns(classic.measure(blocks, labels, runner, scratch), row["n_noise"])
                )
    frame = ranked_table.ranked(candidates.names, rows, indices)
    frame.attrs |= {"n_points": blocks.n_points, "metric": blocks.settings.metric}
    if scoring_tree is not None:
        frame.attrs |= {"method": scoring_tree.method, "min_points": scoring_tree.settings.min_points}
        if not frame["separated"].any():
            advice = next_step(vars(scoring_tree.settings), scoring_tree.shape[1])
            logger.warning("No labelling is separated by gaps in density better than chance, so none wins. %s", advice)
    return frame


def _checked_indices(indices: str | Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([indices] if isinstance(indices, str) else indices))
    if not names or not set(names) <= set(INDICES):
        raise InputError(f"indices is {names!r}; choose from {', '.join(INDICES)}.")
    return names


def _read_truth(truth: Any, column: str | None, noise_label: object, files: FileOptions) -> Labels:
    try:
        return read_labels(truth, column=column, noise_label=noise_label, files=files)
    except InputError as error:
        raise InputError(f"truth: {error}".replace("--label-column", "--truth-column")) from error


def _label_columns_in(
    X: Any, uses: list[tuple[Any, list[str] | None]], features_named: bool, files: FileOptions
) -> list[str]:
    """The columns of `X` that are read as labels, and so must not become features."""
    names: list[str] = []
    for source, columns in uses:
        if is_same_input(source, X):
            if not (columns or features_named or isinstance(open_input(X, "points", files), Bundle)):
                raise InputError("labels and points are in one table; name the labels' columns (--label-column).")
            names += columns or []
    return list(dict.fromkeys(names))


def _gathered(candidates: Iterable[Labels], blocks: Blocks) -> Iterator[Labels]:
    """The labellings with all their codes in memory, and the omitted rows marked."""
    omitted = None
    for labels in candidates:
        if omitted is None and len(labels.codes) > blocks.n_points:
            omitted = np.ones(len(labels.codes), bool)
            omitted[blocks.all_rows()] = False
        yield replace(labels, codes=np.asarray(labels.codes)) if omitted is None else without_rows(labels, omitted)


def _score(shared: tuple[Tree | None, list[Labels]], labels: Labels) -> dict[str, Any]:
    tree, true_labels = shared
    if tree is None:
        row = ranked_table.counts(labels)
    else:
        scored, blocks = tree.evaluate(labels, keeps_parts=False), tree.blocks
        summary = scored.summary()
        row = {name: summary[name] for name in (*ranked_table.COUNTS, "separated")} | {"disco": summary["score"]}
        row["merit"] = merit(scored.tally, blocks.metric, blocks.dimensions)
    for truth in true_labels:
        kept = np.asarray(labels.codes) != OMITTED
        row["ari"] = adjusted_rand_index(np.asarray(truth.codes)[kept], labels.codes[kept])
    return row
