"""What scoring returns: the number, its parts per point, and the table per cluster."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import cached_property
from html import escape
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError
from disco_dist.inputs.messages import counted
from disco_dist.kernels import threads
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.lazy import pd
from disco_dist.options import plain_signatures, whole_number
from disco_dist.report import terminal
from disco_dist.report.shown import Projection
from disco_dist.scoring.changes import COLUMNS, Census, cluster_changes
from disco_dist.scoring.scores import PARTS
from disco_dist.storage import result_store
from disco_dist.storage.location import Location
from disco_dist.storage.result_store import PROJECTION, StoredResult

CLUSTERS_IN_NOTEBOOK = 10


@plain_signatures
class Result:
    """The DISCO score of one labelling.

    Attributes
    ----------
    summary : dict
        The score, its two halves, the counts, the estimated `error` and any audit, ready for JSON.
    settings : dict
        The options of the tree, with the method that really ran.
    tuning : dict or None
        For a result of `tune`, its summary.
    location : Location or None
        Where the result is stored.
    """

    def __init__(
        self,
        attributes: Mapping[str, Any],
        part: Callable[[str], Any],
        table: Callable[[str], Mapping[str, Array]],
        projector: Callable[[], tuple[Any, Mapping[str, Any]]],
        index: Any = None,
        stored: StoredResult | None = None,
    ) -> None:
        # A copy, since a result without an id knows its store by its summary.
        self.summary: dict[str, Any] = deepcopy(attributes["summary"])
        # Format 1 need not have these.
        absent = {"error": 0.0 if self.method == "exact" else None, "standardize": False, "smooth": False}
        for name in ("error", "n_columns", "standardize", "pca", "pca_variance", "smooth", "separated", "separation"):
            self.summary.setdefault(name, absent.get(name))
        self.settings: dict[str, Any] = attributes["settings"]
        self.tuning: dict[str, Any] | None = attributes.get("tuning")
        self._stored, self.location = stored, None if stored is None else stored.location
        self._part, self.table, self._projector, self._given_index = part, table, projector, index

    @property
    def score(self) -> float:
        return float(self.summary["score"])

    @property
    def method(self) -> str:
        """What really ran: "exact" or "approximate"."""
        return str(self.summary["method"])

    @property
    def audit(self) -> dict[str, Any] | None:
        """The approximate method's neighbour recall and core-distance errors, on a sample of rows."""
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

    def chunks(self) -> Iterator[slice]:
        """Ranges of rows that cover the input, each small enough to read at once."""
        yield from threads.slices(self.summary["n_points"] + self.summary["n_omitted"], result_store.CHUNK_ROWS)

    def to_frame(self, rows: slice | Array = slice(None)) -> "pd.DataFrame":
        """The parts of these rows' scores, under the user's own labels. `rows` are row numbers, from 0.

        The index is that of the labels, or else of the points, if they came from pandas; otherwise the row number.
        """
        frame = self.to_numbered_frame(rows)
        return frame if self._index is None else frame.set_axis(self._index[frame.index])

    @cached_property
    def _index(self) -> Any:
        if self._given_index is not None:
            return self._given_index
        return result_store.index_from_table(self.table(result_store.INDEX))

    def to_numbered_frame(self, rows: slice | Array = slice(None)) -> "pd.DataFrame":
        """Like `to_frame`, but always indexed by row number."""
        numbers = pd.RangeIndex(self.samples.shape[0], name="row")[rows]
        rows = rows if isinstance(rows, slice) else numbers.to_numpy()
        cluster = self._part("cluster")[rows]
        position = np.select([cluster == NOISE, cluster == OMITTED], [len(self._names) - 1, -1], cluster)
        columns = {
            "label": self._names.take(position, allow_fill=True),
            "is_noise": cluster == NOISE,
            "score": self.samples[rows],
            **{name: self._part(name)[rows] for name in ("core_distance", "a", "b")},
            "rival": self._names.take(self._part("rival")[rows], allow_fill=True),
            **{name: self._part(name)[rows] for name in ("sparse", "far")},
        }
        return pd.DataFrame(columns, index=numbers)

    def worst_points(self, count: int = 20) -> "pd.DataFrame":
        """The rows of `to_frame` with the lowest scores, lowest first. Of equal ones, the earlier row comes first."""
        return self.to_frame(self.worst_rows(count))

    def worst_rows(self, count: int = 20, *, noise: bool | None = None) -> Array:
        """The row numbers of `worst_points`; with `noise`, of only the noise or only the clustered points."""
        count = whole_number("count", count, 0)
        rows, scores = np.empty(0, np.int64), np.empty(0)
        for chunk in self.chunks():
            chunk_scores = self.samples[chunk]
            if noise is not None:
                chunk_scores = np.where((self._part("cluster")[chunk] == NOISE) == noise, chunk_scores, np.nan)
            entering = np.flatnonzero(chunk_scores < (scores[-1] if 0 < count == len(scores) else np.inf))
            rows, scores = np.append(rows, entering + chunk.start), np.append(scores, chunk_scores[entering])
            kept = np.argsort(scores, kind="stable")[:count]
            rows, scores = rows[kept], scores[kept]
        return rows

    def doubtful(self, count: int = 20) -> "pd.DataFrame":
        """Clustered points that may be mislabelled, the most doubtful first, indexed as by `to_frame`.

        The columns are `label`, the label `suggested` by most of a point's neighbours, the share of them in
        `agreement` with its own, and its `score`. Only points that score no more than 0 are listed.
        """
        frame = self.numbered_doubtful(count)
        return frame if self._index is None else frame.set_axis(self._index[frame.index])

    def numbered_doubtful(self, count: int = 20) -> "pd.DataFrame":
        """Like `doubtful`, but always indexed by row number."""
        count = whole_number("count", count, 0)
        if table := self.table(result_store.DOUBTFUL):
            frame = self.to_numbered_frame(table["row"][:count])
            suggested = self._names.take(table["suggested"][:count] % len(self._names))
            frame = frame.assign(suggested=suggested, agreement=table["agreement"][:count])
        else:  # no neighbours are at hand
            frame = self.to_numbered_frame(self.worst_rows(count, noise=False)).query("score < 0")
            frame = frame.assign(suggested=frame["rival"], agreement=np.nan)
        return frame[["label", "suggested", "agreement", "score"]]

    @property
    def joined(self) -> "pd.DataFrame":
        """The clusters that join two groups, the largest first, indexed by label.

        The columns are `size`, the `gap` between the groups, and the smaller one's `group_size` and first `rows`.
        """
        columns = ["label", "size", "gap", "group_size", "rows"]
        return pd.DataFrame(self.joined_records, columns=columns).set_index("label")

    @cached_property
    def joined_records(self) -> list[dict[str, Any]]:
        """The rows of `joined` as dictionaries, which need no pandas."""
        if not (table := self.table(result_store.JOINED)):
            return []
        own = {name: self.cluster_arrays[name][table["cluster"]].tolist() for name in ("label", "size")}
        own |= {name: table[name].tolist() for name in ("gap", "group_size")}
        own["rows"] = [rows[rows >= 0].tolist() for rows in table["rows"]]
        return [dict(zip(own, values, strict=True)) for values in zip(*own.values(), strict=True)]

    def changes(self, earlier: "Result | str | os.PathLike[str]") -> "pd.DataFrame":
        """A row per cluster of this result or an earlier one, indexed by label, with the greatest changes first.

        `change` is kept, grown, shrunk, vanished or new. Clusters are matched by label, so both labellings must come
        from one `predict` model, from `tune(previous=...)`, or from a source of your own that keeps its labels.
        A dense group among the noise is listed as new, with its densest `rows`.
        """
        earlier = earlier if isinstance(earlier, Result) else open_result(earlier)
        return pd.DataFrame(cluster_changes(census(self), census(earlier)), columns=COLUMNS).set_index("label")

    def exemplars(self, count: int = 3) -> "pd.DataFrame":
        """The rows of `to_frame` for each cluster's most central points: those with the least `a`."""
        return self.to_frame(self.exemplar_rows(count))

    def exemplar_rows(self, count: int = 3) -> Array:
        """The row numbers of `exemplars`, cluster by cluster, the most central first."""
        count = whole_number("count", count, 1)
        rows, clusters, means = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
        bar = np.full(self.summary["n_clusters"] + 2, np.inf)
        bar[[NOISE, OMITTED]] = -np.inf
        for chunk in self.chunks():
            own, a = self._part("cluster")[chunk], np.nan_to_num(self._part("a")[chunk])
            entering = np.flatnonzero(a < bar[own])
            rows, clusters = np.append(rows, entering + chunk.start), np.append(clusters, own[entering])
            order = np.lexsort((means := np.append(means, a[entering]), clusters))
            place = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
            last = order[place == count - 1]
            bar[clusters[last]] = means[last]
            kept = order[place < count]
            rows, clusters, means = rows[kept], clusters[kept], means[kept]
        return rows

    def check_rows(self, count: int, name: str) -> None:
        if count != (scored := self.summary["n_points"] + self.summary["n_omitted"]):
            raise InputError(f"{name} has {counted(count, 'row')}, but {scored:,} were scored.")

    @cached_property
    def cluster_arrays(self) -> Mapping[str, Array]:
        """The columns of `clusters` as they are stored, with `main_rival` as a row position."""
        return self.table("clusters")

    @cached_property
    def _names(self) -> Any:
        labels = self.cluster_arrays["label"]
        return pd.array(labels, "Int64") if labels.dtype.kind == "i" else pd.array(labels.tolist(), "string")

    @cached_property
    def clusters(self) -> "pd.DataFrame":
        """A row per cluster, indexed by its own label, and a last one for noise."""
        table = dict(self.cluster_arrays)
        labels = pd.Index(table.pop("label").tolist(), name="label")
        frame = pd.DataFrame(table, index=labels)
        frame["main_rival"] = self._names.take(table["main_rival"], allow_fill=True)
        frame["is_noise"] = np.arange(len(frame)) == len(frame) - 1
        return frame

    def weakest(self, count: int) -> Array:
        """Row positions in `clusters` of those with the lowest mean score; of equal ones, the larger first."""
        table = self.cluster_arrays
        return np.lexsort((-table["size"][:-1], table["mean_score"][:-1]))[:count]

    @cached_property
    def projection(self) -> Projection:
        """Two coordinates per point. A result that is not stored computes them from its tree on first use."""
        stored, description = self._projector()
        return Projection(stored, *(description[key] for key in ("kind", "axes", "origin", "scale")))

    @contextmanager
    def at_hand(self) -> Iterator["Result"]:
        """This result, for a block that reads all of it. One on object storage is fetched, each object once."""
        if self._stored is None or self._stored.location.is_local or self._stored.copy:
            yield self
            return
        with self._stored.fetched() as fetched:
            yield _reading(fetched, self._given_index)

    def with_map(self, positions: Floats, axes: list[str]) -> "Result":
        other = copy(self)
        other.projection = Projection(positions, "plane", axes, [0.0, 0.0], [1.0, 1.0])
        return other

    def plot(self) -> Any:
        """Draw the points by label and by score, in a new Matplotlib figure. Returns its two axes."""
        from disco_dist.report import plots

        axes = plots.side_by_side()
        plots.plot_labels(self, axes[0])
        plots.plot_scores(self, axes[1])
        return axes

    def __str__(self) -> str:
        return terminal.of_result(self)

    def _repr_html_(self) -> str:
        summary = self.summary
        shown = [*self.weakest(CLUSTERS_IN_NOTEBOOK), *[-1] * bool(summary["n_noise"])]
        table = self.clusters.iloc[shown].astype({"main_rival": "string"}).fillna({"main_rival": ""})
        which = "weakest first" if summary["n_clusters"] <= CLUSTERS_IN_NOTEBOOK else "the weakest shown"
        # The classes keep a notebook from typesetting labels that have dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>DISCO {self.score:.4f}</strong> ({escape(self.method)}): {summary['n_points']:,} points, "
            f"{summary['noise_share']:.1%} noise, {summary['n_clusters']:,} clusters, {which}</p>"
            f"{table.to_html(float_format='{:.4g}'.format, na_rep='', border=0)}</div>"
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={self.summary[name]}" for name in ("n_points", "n_clusters", "n_noise"))
        return f"Result(score={self.score:.6f}, method={self.method!r}, {counts})"


def census(result: Result) -> Census:
    labels, sizes, scores = (result.cluster_arrays[name][:-1] for name in ("label", "size", "mean_score"))
    groups = {name: column.tolist() for name, column in result.table(result_store.DENSE_NOISE).items()}
    listed = [dict(zip(groups, group, strict=True)) for group in zip(*groups.values(), strict=True)]
    return Census(result.summary["n_points"], labels.tolist(), sizes.tolist(), scores.round(4).tolist(), listed)


def store_result(
    location: Location,
    fill: Callable[[result_store.ArrayWriter], Mapping[str, Any]],
    attributes: Mapping[str, Any],
    tables: Mapping[str, result_store.Columns],
    index: Any,
    by_tasks: bool,
) -> Result:
    indexes = {} if index is None else {result_store.INDEX: result_store.index_to_table(index)}
    stored = result_store.write(location, fill, {**tables, **indexes}, attributes, by_tasks)
    return _reading(stored, index, tables)  # not opened anew: the lock is gone, and another run may have replaced it


def open_result(store: "str | os.PathLike[str] | Location") -> Result:
    """Open the result that `out=` or `--out` stored.

    Per-point arrays are read lazily, and raise StoreError once another result has replaced this one.
    """
    return _reading(result_store.open_verified(Location.of(store)))


def _reading(stored: StoredResult, index: Any = None, held: Mapping[str, result_store.Columns] | None = None) -> Result:
    def projector() -> tuple[Any, Mapping[str, Any]]:
        return stored.column(PROJECTION), stored.attributes[PROJECTION]

    def table(name: str) -> result_store.Columns:
        return stored.table(name) if held is None or stored.location.is_local else held.get(name, {})

    return Result(stored.attributes, stored.column, table, projector, index, stored)
