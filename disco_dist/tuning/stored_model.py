"""The store of `tune(model=...)`: the winner's result, with all that it takes to label new points."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.new_points import Space
from disco_dist.building.reduction import Reduction
from disco_dist.clustering.prediction import NO_PREDICTION, Model, Reach, core_limits
from disco_dist.errors import StoreError
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.settings import Settings
from disco_dist.sparse_rows import FIELDS, SparseRows
from disco_dist.storage import result_store
from disco_dist.storage.location import Location
from disco_dist.storage.result_store import CHUNK_ROWS, MODEL, MODEL_POINTS, ArrayWriter

CHUNK_VALUES = 1 << 21


def attributes(model: Model) -> dict[str, Any]:
    space = model.space
    return {
        MODEL: {
            "exponent": space.exponent,
            "sparse": space.is_sparse,
            "variables": space.variables,
            "origins": space.origins,
        }
    }


def tables(model: Model) -> dict[str, dict[str, Array]]:
    reduction = {} if model.space.reduction is None else model.space.reduction._asdict()
    fields = {"labels": model.labels, **model.reach._asdict(), **reduction}
    fields |= model.points.fields() if model.space.is_sparse else {}
    return {MODEL: {name: values.ravel() for name, values in fields.items()}}


def arrays(model: Model) -> dict[str, Any]:
    return {} if model.space.is_sparse else {MODEL_POINTS: model.points}


def write_arrays(named: Mapping[str, Any], writer: ArrayWriter) -> None:
    for name, values in named.items():
        first = values[:1]
        rows = min(CHUNK_ROWS, max(1, CHUNK_VALUES // first.size))
        writer.create(values.shape[0], rows, {name: first})
        with Runner() as runner:
            runner.map("Writing the winner", _write, (writer, name, values), threads.slices(values.shape[0], rows))


def _write(shared: tuple[ArrayWriter, str, Any], rows: slice) -> None:
    writer, name, values = shared
    writer.write([(rows, {name: values[rows]})])


def read_model(location: Location) -> Model:
    stored = result_store.open_verified(location)
    if MODEL not in stored.attributes:
        cause = "holds the results of tune, without the points" if "tuning" in stored.attributes else "is not from tune"
        raise StoreError(f"{location} {cause}; to label new points, run tune with --model (model=).")
    summary, table = stored.attributes["summary"], stored.table(MODEL)
    settings = Settings(**{name: stored.attributes["settings"][name] for name in Settings.__annotations__})
    reduction = None
    if settings.is_reduced:
        axes = np.reshape(table["axes"], (summary["n_columns"], settings.pca or 0))
        reduction = Reduction(table["mean"], table["scale"], axes, table["explained"])
    exponent, is_sparse, variables = (stored.attributes[MODEL][name] for name in ("exponent", "sparse", "variables"))
    origins = stored.attributes[MODEL].get("origins")
    space = Space(
        settings, exponent, summary["n_columns"], summary["columns"], reduction, is_sparse, variables, origins
    )
    if space.geometry.is_given:
        raise StoreError(NO_PREDICTION)
    if is_sparse:
        values, columns, lengths = (table[name] for name in FIELDS)
        points = SparseRows.from_fields(values, columns, lengths, space.n_columns)
    else:
        points = stored.column(MODEL_POINTS)
    if "limit" not in table:  # release 0.2 kept each cluster's largest height. Core distances are near the heights.
        from_cores = core_limits(stored.column("labels")[:], stored.column("core_distance")[:])
        table["limit"] = from_cores if settings.min_points > 1 else table["largest"]
    return Model(space, points, table["labels"], Reach(table["typical"], table["limit"]))
