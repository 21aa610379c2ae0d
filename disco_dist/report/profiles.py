"""What each cluster is: the medians and ranges of the user's columns."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads
from disco_dist.kernels.codes import OMITTED
from disco_dist.options import TableOptions, with_defaults
from disco_dist.reading import Input, open_source, with_columns
from disco_dist.result import Result
from disco_dist.storage.scratch import Scratch

MOST_COLUMNS = 1000
SAMPLE_VALUES, FEWEST_SAMPLED = 1 << 23, 15
VALUES_AT_ONCE = 1 << 22


def describe_clusters(result: Result, X: Any, **options: Unpack[TableOptions]) -> pd.DataFrame:
    """The median, least and greatest value of each column in each cluster, in the column's own units.

    `X` has the rows that were scored. By default the columns are those that were scored; `columns` names any others,
    and `encoding` and `file_order` are those of `build_tree`. Missing values are skipped. Past eight million values,
    the medians of large clusters come from a sample.

    Returns
    -------
    DataFrame
        The rows of `result.clusters`, and the columns `(name, "median")`, `(name, "min")` and `(name, "max")`.
    """
    with Scratch.inside(None) as scratch:
        source = _open_beside(result, X, "points", result.summary["columns"], scratch, options)
        if source.shape[1] > MOST_COLUMNS:
            raise InputError(f"points has {source.shape[1]:,} columns; choose up to {MOST_COLUMNS:,} to describe.")
        figures = _measure(result, source)
    names = _names(source) or range(source.shape[1])
    columns = pd.MultiIndex.from_product([names, list(figures)], names=["column", "figure"])
    return pd.DataFrame(np.dstack(list(figures.values())).reshape(-1, len(columns)), result.clusters.index, columns)


def _names(source: PointSource) -> tuple[str, ...] | None:
    """The name of each column, or None where one name stands for a vector."""
    return source.columns if len(source.columns or ()) == source.shape[1] else None


def _open_beside(
    result: Result, X: Any, name: str, columns: list[str] | None, scratch: Scratch, options: TableOptions
) -> PointSource:
    source = open_source(Input(X, origins=[]), with_columns(X, columns, with_defaults(options, client=False)), scratch)
    result.check_rows(source.shape[0], name)
    if source.values_per_row:
        raise InputError(f"{name} is sparse; pass a dense array of the columns that matter.")
    return source


def _measure(result: Result, source: PointSource) -> dict[str, Array]:
    sizes, width, rng = result.cluster_arrays["size"], source.shape[1], np.random.default_rng(0)
    most = sizes.sum() if sizes.sum() * width <= SAMPLE_VALUES else SAMPLE_VALUES // width // len(sizes)
    kept_share = max(most, FEWEST_SAMPLED) / sizes.clip(1)
    lowest, highest, sampled = np.full((len(sizes), width), np.nan), np.full((len(sizes), width), np.nan), []
    for rows in threads.slices(source.shape[0], max(1, VALUES_AT_ONCE // width)):
        cluster = result.part("cluster")[rows]
        is_scored = cluster != OMITTED
        frame = pd.DataFrame(
            source.read(rows.start, rows.stop)[is_scored], cluster[is_scored] % len(sizes), dtype=float
        )
        groups = frame.groupby(level=0)
        for held, found, pick in ((lowest, groups.min(), np.fmin), (highest, groups.max(), np.fmax)):
            held[found.index] = pick(held[found.index], found.to_numpy())
        sampled.append(frame[rng.random(len(frame)) < kept_share[frame.index]])
    medians = pd.concat(sampled).groupby(level=0).median().reindex(range(len(sizes)))
    return {"median": medians.to_numpy(), "min": lowest, "max": highest}


def on_coordinates(result: Result, coordinates: Any, **options: Unpack[TableOptions]) -> Result:
    """The same result, drawn on the user's own pair of coordinates per row."""
    with Scratch.inside(None) as scratch:
        source = _open_beside(result, coordinates, "coordinates", None, scratch, options)
        if source.shape[1] != 2:
            raise InputError(f"coordinates has {source.shape[1]:,} columns, and a map takes 2.")
        positions = source.read(0, source.shape[0]).astype(np.float64)
    for rows in result.chunks():
        if (lacking := ~np.isfinite(positions[rows]).all(axis=1) & (result.part("cluster")[rows] != OMITTED)).any():
            raise InputError(
                f"coordinates has NaN or inf in row {rows.start + int(lacking.argmax()):,}, which was scored."
            )
    return result.with_map(positions, list(_names(source) or ("coordinate 1", "coordinate 2")))
