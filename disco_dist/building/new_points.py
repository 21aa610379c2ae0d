"""Taking rows that a tree has not seen into its working coordinates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Mask
from disco_dist.building.prepare import Input, file_options, open_source
from disco_dist.building.reduction import ReducedPoints, Reduction
from disco_dist.building.scan import read_usable
from disco_dist.errors import InputError
from disco_dist.geometry import Geometry
from disco_dist.inputs import PointSource
from disco_dist.inputs.formats.annotated import variables_of
from disco_dist.inputs.forms import open_input
from disco_dist.inputs.messages import counted
from disco_dist.inputs.tables.table import as_names
from disco_dist.options import Options, with_defaults
from disco_dist.settings import Settings
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage.scratch import Scratch


@dataclass(frozen=True)
class Space:
    """All that was done to a tree's rows."""

    settings: Settings
    exponent: int
    n_columns: int
    columns: list[str] | None
    reduction: Reduction | None
    is_sparse: bool  # once reduced
    variables: str | None
    origins: list[int] | None  # None if its store does not tell

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.settings.metric, self.exponent)

    def read(self, source: PointSource, span: slice) -> tuple[Array, Mask]:
        """The rows that can be measured, and which they are."""
        rows: Any
        rows, magnitude, _ = read_usable(source, span, self.settings)
        if self.is_sparse != isinstance(rows, SparseRows):
            rows = SparseRows.of(rows) if self.is_sparse else rows.on_columns().toarray()
        self.geometry.check(rows, magnitude, span.start)
        if not (is_usable := magnitude < np.inf).all():
            if self.settings.nan_policy == "raise":
                raise InputError(
                    f"points has NaN or inf in row {span.start + int(is_usable.argmin()):,}; "
                    "fix it, or tune with nan_policy='omit'."
                )
            rows = rows[is_usable]
        with np.errstate(over="ignore"):
            return self.geometry.to_working(rows.astype(np.float64), self.settings.method), is_usable


def open_like(
    X: Any, columns: list[str] | None, origins: list[int] | None, options: Options, staging: Scratch, for_workers: bool
) -> PointSource:
    """With the columns that a tree's points had, unless the options choose others."""
    if sorted(as_names(options["columns"]) or ()) == sorted(columns or [""]):
        options = with_defaults(options, columns=columns)
    elif options["columns"] is None and options["exclude_columns"] is None:
        shape = getattr(
            open_input(X, "points", replace(file_options(options), wanted_names=columns or [])), "shape", ()
        )
        # An array has no names, and may hold just the columns that were chosen by position.
        is_whole = shape and not (columns and all(name.isdecimal() and int(name) < shape[-1] for name in columns))
        options = with_defaults(options, **{"exclude_columns": []} if is_whole else {"columns": columns})
    return open_source(Input(X, origins=origins), options, staging, for_workers=for_workers)


def open_new_points(X: Any, space: Space, options: Options, staging: Scratch, *, for_workers: bool) -> PointSource:
    source = open_like(
        X, space.columns, space.origins, with_defaults(options, metric=space.settings.metric), staging, for_workers
    )
    if len({space.variables, variables_of(source)} - {None}) > 1:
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
    return source if space.reduction is None else ReducedPoints(source, space.reduction)
