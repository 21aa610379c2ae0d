"""Building and opening trees, and the one-call scores."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from disco_dist.arrays import Floats
from disco_dist.building import pipeline
from disco_dist.building.built import open_stored
from disco_dist.building.plan import Plan
from disco_dist.building.prepare import prepare
from disco_dist.execution.resources import ClientOption, Resources, active_client
from disco_dist.execution.runner import remote_session
from disco_dist.options import Options, TreeOptions, takes_options, with_defaults
from disco_dist.reading import Input, labelled_input, on_own_device
from disco_dist.result import Result
from disco_dist.storage.location import Location, is_remote
from disco_dist.storage.result_store import check_out
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Path, Tree


@takes_options
def build_tree(
    X: Any, min_points: int = 5, *, label_column: str | Sequence[str] | None = None, **options: Unpack[TreeOptions]
) -> Tree:
    """Build the tree that scores any labelling of `X`. This is the costly part.

    Parameters
    ----------
    X : array, data frame, Dask or Zarr array, or path
        The points, one per row.
    min_points : int, default 5
        The size of a core neighbourhood, counting the point itself, like scikit-learn's `min_samples`.
    label_column : str or sequence of str, optional
        Columns of a table to leave out because they hold labels.

    Raises
    ------
    ValueError
        For input or options that cannot be used, and for a plan that does not fit in memory.
    """
    return build(Input(X, label_column), with_defaults(options, min_points=min_points))


def build(given: Input, options: Options) -> Tree:
    scratch, options = Scratch.inside(options["scratch"]), on_own_device(given.points, options)
    try:
        built, prepared = pipeline.build(given, options, scratch)
    except BaseException:
        scratch.remove()
        raise
    return Tree(built, prepared.client, scratch.remove, prepared.source.index, options)


def plan_tree(given: Input, options: Options, resources: Resources | None = None) -> Plan:
    """The plan that `build` would follow, with nothing built and no store touched."""
    with Scratch.inside(options["scratch"]) as staging:
        return prepare(given, options, staging, resources).plan


def open_tree(
    store: Path, *, client: ClientOption = None, scratch: Path | None = None, memory_limit: str | int | None = None
) -> Tree:
    """Open a tree that `build_tree(store=...)` or `--tree` stored. An unfinished or damaged one is refused.

    The options are those of `build_tree`, and apply to the scoring of a tree in pieces.
    """
    options = with_defaults({}, scratch=scratch, memory_limit=memory_limit)
    return Tree(open_stored(Location.of(store)), active_client(client), options=options)


def score(
    X: Any,
    labels: Any,
    label_column: str | None,
    noise_label: object,
    options: Options,
    out: Path | None = None,
    keeps_parts: bool = False,
) -> Result:
    """Build a tree and score one labelling, with the labels and `out` checked before the costly work."""
    if out is not None:
        check_out(out, X, labels, options["store"])
    given, encoded = labelled_input(X, labels, label_column, noise_label, options)
    with remote_session(is_remote(options["store"], options["scratch"])), build(given, options) as tree:
        result = tree.score_checked(encoded, out, keeps_parts or out is not None)
        tree.discard()  # no caller draws a result that is not stored
    return result


@takes_options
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

    `labels` has one label per row of `X`, with `noise_label` for noise.
    Without `labels`, they are the column `label_column` of `X`.

    Examples
    --------
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> points = square + [[x + 9, y + 9] for x, y in square]
    >>> round(disco_score(points, [0, 0, 0, 0, 1, 1, 1, 1], min_points=2), 4)
    0.9116
    """
    return score(X, labels, label_column, noise_label, with_defaults(options, min_points=min_points)).score


@takes_options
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
    result = score(
        X, labels, label_column, noise_label, with_defaults(options, min_points=min_points), keeps_parts=True
    )
    return np.asarray(result.samples)
