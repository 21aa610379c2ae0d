"""`predict`: the labels of new points under a clustering that `tune` found."""

from collections.abc import Generator, Sequence
from typing import Any, Unpack

import numpy as np

from disco_dist.building.searching_again import MemoryOptions
from disco_dist.clustering.prediction import Model, Prediction
from disco_dist.execution.resources import ClientOption
from disco_dist.options import TableOptions, with_defaults
from disco_dist.storage.location import Location
from disco_dist.tree import Path
from disco_dist.tuning.stored_model import read_model


class PredictOptions(TableOptions, MemoryOptions, total=False):
    """The options of `build_tree` that say how rows are read, and where the work is done."""

    exclude_columns: Sequence[str] | None
    client: ClientOption


def predict(store: Path, X: Any, *, allow_noise: bool = True, **options: Unpack[PredictOptions]) -> Prediction:
    """Label new points from the store that `tune(model=...)` wrote.

    A point gets the label of its nearest clustered or noise point, and is noise too if it lies in a far sparser
    place than is usual in that cluster.

    Parameters
    ----------
    store : path or URL
    X : points, as for `build_tree`
        A table's columns are found by name. The stored `standardize` and `pca` are applied.
    allow_noise : bool, default True
        If False, every point goes to the cluster of its nearest clustered point.
    **options
        `columns`, `exclude_columns`, `encoding`, `file_order`, `allow_missing_chunks`, `block_size`,
        `memory_limit`, `scratch` and `client`, as for `build_tree`.

    Returns
    -------
    labels, strengths : ndarray
        A strength is 1 where a point is as dense as is typical of its cluster, and 0 for noise.
    """
    return predict_all(read_model(Location.of(store)), X, allow_noise, options)


def predict_in_parts(
    model: Model, X: Any, allow_noise: bool, options: PredictOptions
) -> Generator[Prediction, None, None]:
    if unknown := options.keys() - PredictOptions.__optional_keys__:
        raise TypeError(f"predict() got an unexpected keyword argument {min(unknown)!r}")
    return model.predict(X, allow_noise, with_defaults(options))


def predict_all(model: Model, X: Any, allow_noise: bool, options: PredictOptions) -> Prediction:
    return Prediction(*map(np.concatenate, zip(*predict_in_parts(model, X, allow_noise, options), strict=True)))
