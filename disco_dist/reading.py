"""Opening the user's points and labels as the options and the metric ask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from disco_dist.errors import InputError, logger
from disco_dist.execution.resources import active_client
from disco_dist.inputs import FileOptions, Labellings, Labels, PointSource, check_pairing, open_points, read_labels
from disco_dist.inputs.forms import is_same_input, open_input
from disco_dist.inputs.messages import counted
from disco_dist.inputs.tables.table import as_names
from disco_dist.metrics import METRICS
from disco_dist.options import Options, with_defaults
from disco_dist.space.space import Space
from disco_dist.storage.scratch import Scratch


@dataclass(frozen=True)
class Input:
    """The user's points, what is known about their labels, and what the caller will ask of their tree."""

    points: Any
    label_column: str | Sequence[str] | None = None  # of the points' own table
    labellings: Labellings | None = None
    origins: Sequence[int] | None = None  # those of earlier points, to shift these alike
    held_per_row: int | None = None  # if the caller will gather the dendrogram, the bytes that it holds besides
    needs_coordinates: str = ""  # what the caller will run that takes dense ones


def file_options(options: Options) -> FileOptions:
    client = active_client(options["client"])
    return FileOptions(options["encoding"], options["file_order"], options["allow_missing_chunks"], client=client)


def on_own_device(points: Any, options: Options) -> Options:
    """The options, with the GPU of a tensor as the device unless they name one. Workers may lack that GPU."""
    if getattr(points, "is_cuda", None) is not True or options["device"] or active_client(options["client"]):
        return options
    return with_defaults(options, device=str(points.device))


def labelled_input(
    X: Any, labels: Any, label_column: str | None, noise_label: object, options: Options
) -> tuple[Input, Labels]:
    """Read the labels, by default from the column `label_column` of `X`. The points are not opened yet."""
    if labels is None and label_column is None:
        raise InputError("there are no labels; pass them, or name their column with label_column (--label-column).")
    inside = labels is None or is_same_input(X, labels)
    encoded = read_labels(
        X if inside else labels, column=label_column, noise_label=noise_label, files=file_options(options)
    )
    return Input(X, label_column if inside else None, Labellings.of(labels=encoded)), encoded


def open_source(given: Input, options: Options, staging: Scratch, *, for_workers: bool = False) -> PointSource:
    """Open the points, and check the labellings against them. What cannot be read in place is copied to `staging`."""
    labellings = given.labellings or Labellings.of()
    source = open_points(
        given.points,
        scratch=staging.fresh,
        for_workers=for_workers,
        columns=options["columns"],
        exclude_columns=options["exclude_columns"],
        label_column=given.label_column,
        labellings=labellings,
        files=file_options(options),
        metric=METRICS[options["metric"]],
        origins=given.origins,
    )
    for name, labels in labellings.items():
        check_pairing(labels, source.shape[0], source.row_order, source.index, name)
    if order := source.row_order:
        logger.warning(
            "Rows are numbered as Dask reads %s; for the order of pandas and Arrow, pass --file-order alphabetical.",
            order.folder,
        )
    return source


def with_columns(X: Any, columns: list[str] | None, options: Options) -> Options:
    """Return the options that read the columns that a tree's points had, unless they choose others."""
    if sorted(as_names(options["columns"]) or ()) == sorted(columns or [""]):
        return with_defaults(options, columns=columns)
    if options["columns"] is not None or options["exclude_columns"] is not None:
        return options
    shape = getattr(open_input(X, "points", replace(file_options(options), wanted_names=columns or [])), "shape", ())
    # An array has no names, and may hold just the columns that were chosen by position.
    is_whole = shape and not (columns and all(name.isdecimal() and int(name) < shape[-1] for name in columns))
    return with_defaults(options, **{"exclude_columns": []} if is_whole else {"columns": columns})


def open_new_points(X: Any, space: Space, options: Options, staging: Scratch, *, for_workers: bool) -> PointSource:
    """Open rows that a tree has not seen, so that its space can map them."""
    options = with_columns(X, space.columns, with_defaults(options, metric=space.metric.name))
    source = open_source(Input(X, origins=space.origins), options, staging, for_workers=for_workers)
    if len({space.variables, source.variables} - {None}) > 1:
        raise InputError("points has other var_names than the clustered cells, or another order; select the same ones.")
    if space.origins is None and source.origins:
        raise InputError(
            "points has whole numbers beyond 2**53, and release 0.2 did not store how it shifted those; tune again."
        )
    if source.shape[1] != space.n_columns:
        raise InputError(
            f"points has {counted(source.shape[1], 'column')}, but the clustered points had {space.n_columns:,}; "
            "give a row per point, or choose the same columns with --columns."
        )
    return source
