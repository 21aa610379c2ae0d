"""What scoring returns: the number, its parts per point, and the table per cluster."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.scoring import PARTS, Scored
from disco_dist.storage import result_store
from disco_dist.storage.location import Location

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """The DISCO score of one labelling.

    Attributes
    ----------
    summary : dict
        The score, its two halves, the counts and any audit, ready for JSON.
    settings : dict
        The options of the tree, with the method that really ran.
    location : Location or None
        Where the result is stored.
    """

    def __init__(
        self,
        summary: dict[str, Any],
        settings: dict[str, Any],
        part: Callable[[str], Any],
        table: Callable[[], Mapping[str, Array]],
        location: Location | None = None,
    ) -> None:
        self.summary, self.settings, self.location = summary, settings, location
        self._part, self._table = part, table

    @property
    def score(self) -> float:
        return float(self.summary["score"])

    @property
    def method(self) -> str:
        """What really ran: "exact" or "approximate"."""
        return str(self.summary["method"])

    @property
    def audit(self) -> dict[str, Any] | None:
        """For the approximate method, neighbour recall and core-distance errors on a sample of rows."""
        audit: dict[str, Any] | None = self.summary["audit"]
        return audit

    @property
    def samples(self) -> Any:
        """The score of each point, in input order: a NumPy array, or a lazy Zarr array when stored."""
        return self.part("scores")

    def part(self, name: str) -> Any:
        """A value per point: scores, cluster, core_distance, a, b, rival, sparse or far.

        `cluster` and `rival` are row positions in `clusters`; `cluster` is -1 for noise and -2 for an omitted row.
        """
        if name not in PARTS:
            raise InputError(f"there is no part {name!r}; choose one of {', '.join(PARTS)}.")
        return self._part(name)

    @cached_property
    def clusters(self) -> "pd.DataFrame":
        """A row per cluster, indexed by its own label, and a last one for noise."""
        import pandas as pd

        table = dict(self._table())
        labels = table.pop("label")
        names = (
            pd.array(labels, dtype="Int64") if labels.dtype.kind == "i" else pd.array(labels.tolist(), dtype="string")
        )
        frame = pd.DataFrame(table, index=pd.Index(labels.tolist(), name="label"))
        frame["main_rival"] = names.take(table["main_rival"], allow_fill=True)
        frame["is_noise"] = np.arange(len(frame)) == len(frame) - 1
        return frame

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={self.summary[name]}" for name in ("n_points", "n_clusters", "n_noise"))
        return f"Result(score={self.score:.6f}, method={self.method!r}, {counts})"


def store_result(
    location: Location,
    scored: Scored,
    attributes: Mapping[str, Any],
    columns: Mapping[str, result_store.Column],
    tables: Mapping[str, result_store.Table],
) -> Result:
    parts = {name: partial(scored.part, name) for name in PARTS}
    result_store.write(
        location, len(scored.scores), {**parts, **columns}, {"clusters": scored.table(), **tables}, attributes
    )
    return open_result(location)


def open_result(store: "str | os.PathLike[str] | Location") -> Result:
    """Open the result that `out=` or `--out` stored. Per-point arrays are read lazily."""
    location = Location.of(store)
    attributes = result_store.verified_attributes(location)
    return Result(
        attributes["summary"],
        attributes["settings"],
        partial(result_store.open_column, location),
        partial(result_store.read_table, location, "clusters"),
        location,
    )
