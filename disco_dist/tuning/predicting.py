"""`predict`, and the store that it reads: the winner's result, with all that it takes to label new points."""

from typing import Any, Unpack

from disco_dist.arrays import end_to_end
from disco_dist.clustering.prediction import NO_PREDICTION, Model, Prediction, Reach, core_limits
from disco_dist.errors import StoreError
from disco_dist.metrics import Euclidean
from disco_dist.options import Options, PredictOptions, Settings, takes_options, with_defaults
from disco_dist.space.smoothing import Smoothing
from disco_dist.space.space import Space
from disco_dist.sparse_rows import SparseRows
from disco_dist.storage import result_store
from disco_dist.storage.location import Location
from disco_dist.storage.result_store import MODEL, MODEL_POINTS, MODEL_SMOOTHED, MODEL_VALUES
from disco_dist.tree import Path


@takes_options
def predict(store: Path, X: Any, *, allow_noise: bool = True, **options: Unpack[PredictOptions]) -> Prediction:
    """Label new points from the store that `tune(model=...)` wrote.

    A point gets the label of its nearest clustered or noise point, and is noise too if it lies in a far sparser
    place than is usual in that cluster.

    Parameters
    ----------
    store : path or URL
    X : points, as for `build_tree`
        A table's columns are found by name. The stored `standardize`, `pca` and `smooth` are applied.
    allow_noise : bool, default True
        If False, every point goes to the cluster of its nearest clustered point.

    Returns
    -------
    labels, strengths : ndarray
        A strength is 1 where a point is as dense as is typical of its cluster, and 0 for noise.
    """
    return predict_all(read_model(Location.of(store)), X, allow_noise, options)


def predict_all(model: Model, X: Any, allow_noise: bool, options: PredictOptions) -> Prediction:
    return Prediction(*end_to_end(model.predict(X, allow_noise, with_defaults(options))))


def by_name(model: Model, options: Options) -> Options:
    """The options for points that a run also reads for its own tree, perhaps with other columns than the model's."""
    return with_defaults(options, columns=None, exclude_columns=None) if model.space.columns else options


def stored_parts(model: Model) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The arrays, tables and attributes that a model adds to its result."""
    fields = {"labels": model.labels, **model.reach._asdict(), **model.space.arrays()}
    attributes = model.space.attributes()
    arrays = {MODEL_POINTS: model.points}
    if model.smoothing:
        arrays = {
            MODEL_POINTS: model.smoothing.points,
            MODEL_VALUES: model.smoothing.values,
            MODEL_SMOOTHED: model.points,
        }
        attributes["smoothed_exponent"] = model.metric.exponent
    if isinstance(arrays[MODEL_POINTS][:1], SparseRows):
        fields |= arrays.pop(MODEL_POINTS)[:].fields()
    return arrays, {MODEL: {name: values.ravel() for name, values in fields.items()}}, {MODEL: attributes}


def read_model(location: Location) -> Model:
    stored = result_store.open_verified(location)
    if MODEL not in stored.attributes:
        cause = "holds the results of tune, without the points" if "tuning" in stored.attributes else "is not from tune"
        raise StoreError(f"{location} {cause}; to label new points, run tune with --model (model=).")
    summary, table = stored.attributes["summary"], stored.table(MODEL)
    settings = Settings.of(stored.attributes["settings"])
    space = Space.load(settings, summary["n_columns"], summary | stored.attributes[MODEL], table.__getitem__)
    if not space.metric.keeps_points:
        raise StoreError(NO_PREDICTION)
    if MODEL_POINTS in stored.attributes["members"]:
        points = stored.column(MODEL_POINTS)
    else:
        points = space.metric.points_from([table[name] for name in space.metric.fields], space.dimensions)
    if "limit" not in table:  # release 0.2 kept each cluster's largest height. Core distances are near the heights.
        from_cores = core_limits(stored.column("labels")[:], stored.column("core_distance")[:])
        table["limit"] = from_cores if settings.min_points > 1 else table["largest"]
    smoothing = None
    if settings.smooth:
        metric = Euclidean(stored.attributes[MODEL]["smoothed_exponent"])
        smoothing, points = Smoothing(points, stored.column(MODEL_VALUES), metric), stored.column(MODEL_SMOOTHED)
    return Model(
        space, settings.min_points, points, table["labels"], Reach(table["typical"], table["limit"]), smoothing
    )
