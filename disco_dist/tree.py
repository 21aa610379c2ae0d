"""A built tree: everything about the points that does not depend on labels."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.building.built import Built
from disco_dist.building.projection import LazyMap, project, stored_map
from disco_dist.errors import InputError, RunError
from disco_dist.execution.resources import own_threads
from disco_dist.execution.runner import Runner
from disco_dist.inputs import FileOptions, Labels, RowOrder, check_pairing, read_labels, without_rows
from disco_dist.inputs.labels.label_readers import is_informative
from disco_dist.kernels import threads
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.tree.dendrogram import Dendrogram
from disco_dist.once import computed_once
from disco_dist.options import with_defaults
from disco_dist.result import Result, store_result
from disco_dist.scoring.error_estimate import estimate_error
from disco_dist.scoring.noise_bar import NoiseBar
from disco_dist.scoring.scores import Scored
from disco_dist.settings import Settings
from disco_dist.storage import result_store
from disco_dist.storage.groups import check_permission
from disco_dist.storage.location import Location
from disco_dist.storage.records import MemoryRecords, StoredRecords
from disco_dist.version import __version__

if TYPE_CHECKING:
    from distributed import Client

Path = str | os.PathLike[str] | Location

FILE_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".npz", ".json", ".html")

# The map that a tree's results share, for as long as one of them lives.
_maps: "WeakValueDictionary[Tree, LazyMap]" = WeakValueDictionary()


class Tree:
    """The mutual-reachability dendrogram of a data set, from `build_tree` or `open_tree`.

    A tree without a store holds scratch data until it is closed, leaves a `with` block, or is garbage-collected.
    """

    def __init__(
        self,
        built: Built,
        client: "Client | None" = None,
        release: Callable[[], Any] | None = None,
        index: Any = None,
        files: FileOptions = FileOptions(),
    ) -> None:
        exact_from = (built.manifest.errors or {}).get("exact_from")
        self._files, self._noise_bar = files, NoiseBar(built.search, built.core, exact_from)
        self._built, self._client, self._release, self._index = built, client, release, index

    @property
    def blocks(self) -> Blocks:
        """The points and their neighbour lists, for the features that are built on a tree."""
        return self._built.blocks

    @property
    def settings(self) -> Settings:
        return self.blocks.settings

    @property
    def method(self) -> str:
        """What really ran: "exact" or "approximate"."""
        return self.settings.method

    @property
    def shape(self) -> tuple[int, int]:
        """Of the input, omitted rows included."""
        rows, columns = self._built.manifest.shape
        return rows, columns

    @property
    def n_blocks(self) -> int:
        return len(self.blocks.numbers)

    @property
    def audit(self) -> dict[str, Any] | None:
        return self._built.manifest.audit

    @property
    def core_distances(self) -> Floats:
        """In input order; NaN for an omitted row."""
        view = self._built.core.view()
        view.flags.writeable = False
        return view

    @property
    def dendrogram(self) -> Dendrogram:
        return self._built.dendrogram

    @property
    def bytes_held(self) -> int:
        records = self.blocks.records
        in_memory = records.held.values() if isinstance(records, MemoryRecords) else ()
        arrays: list[Any] = [
            *self.dendrogram,
            self._built.core,
            *(array for record in in_memory for array in record.values()),
        ]
        return sum(array.nbytes for array in arrays)

    @computed_once
    def rows_by_position(self) -> Indices:
        """The input row of each point, in the order in which the blocks hold them."""
        return np.concatenate([self.blocks.rows(block) for block in self.blocks.numbers])

    @computed_once
    def _position_by_row(self) -> Indices:
        position = np.full(self.shape[0], -1, np.int32)
        position[self.rows_by_position] = np.arange(self.blocks.n_points, dtype=np.int32)
        return position

    def runner(self) -> Runner:
        """For tasks over the tree's blocks: on the cluster if one is up and can see them, else on threads."""
        client = self._client if self._client is not None and self._client.status == "running" else None
        return Runner(None if self.blocks.in_memory else client)

    def score(
        self,
        labels: Any,
        *,
        out: Path | None = None,
        noise_label: object = -1,
        label_column: str | None = None,
        encoding: str | None = None,
        file_order: str | None = None,
    ) -> Result:
        """Score a labelling. This is cheap, and can be done any number of times.

        Parameters
        ----------
        labels : array, series or path
            One label per input row.
        out : path or URL, optional
            A Zarr group for the per-point results. It replaces an earlier result, and nothing else.
        noise_label : default -1
            The label that means noise.
        label_column : str, optional
            The column that holds the labels, if `labels` is a table.
        encoding, file_order : str, optional
            For reading `labels`. By default, those that the points were read with.
        """
        if out is not None:
            check_out(out, labels)
        asked = with_defaults(
            {}, encoding=encoding or self._files.encoding, file_order=file_order or self._files.file_order
        )
        files = FileOptions(asked["encoding"], asked["file_order"])
        if not isinstance(labels, Labels):
            labels = read_labels(labels, column=label_column, noise_label=noise_label, files=files)
        self.check_labels(labels, file_order=files.file_order)
        with threads.allow(own_threads()):
            scored = self.evaluate(self.without_omitted(labels))
        return self.result(scored, out)

    def check_labels(self, labels: Labels, name: str = "labels", file_order: str | None = None) -> None:
        stored = self._built.manifest.row_order
        order = None if stored is None else RowOrder(*stored)
        if order and file_order == "alphabetical":
            raise InputError(
                f"the tree was built in the natural order of {order.folder}; build it with this file_order."
            )
        check_pairing(labels, self.shape[0], None if file_order else order, self._index, name)

    def check_options(self, options: Mapping[str, Any], *usable: str) -> None:
        """Refuse options of `build_tree` that would have made another tree, unless the caller has a use for them."""
        built_with = asdict(self.settings)
        for name, value in options.items():
            if name not in usable and value not in (None, "auto", built_with.get(name)):
                raise InputError(f"{name}={value!r} cannot change a tree that is built; pass it to build_tree.")

    def without_omitted(self, labels: Labels) -> Labels:
        return without_rows(labels, np.isnan(self._built.core)) if self.blocks.n_points < self.shape[0] else labels

    def evaluate(self, labels: Labels) -> Scored:
        core, known = self._built.core, self._built.manifest.errors or {}
        if (
            self.blocks.approximate
            and not known.get("exact_lists")
            and len(labels.names)
            and (labels.codes == NOISE).any()
        ):
            with self.runner() as runner:
                core = self._noise_bar.corrected_cores(labels.codes, lambda: self._position_by_row, runner)
        return Scored(self.dendrogram, core, labels)

    def result(
        self,
        scored: Scored,
        out: Path | None = None,
        *,
        columns: Mapping[str, result_store.Column] | None = None,
        tables: Mapping[str, Mapping[str, Array]] | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Result:
        """Wrap an evaluation; with `out`, store it along with any further columns, tables and attributes."""
        manifest = self._built.manifest
        summary = scored.summary() | {"method": self.method, "columns": manifest.columns, "audit": self.audit}
        summary["error"] = None if self.blocks.approximate else 0.0
        if manifest.errors:
            summary["error"] = estimate_error(manifest.errors, scored.scores, self.blocks.n_points)
        projector = partial(project, self.blocks, self.shape[0], manifest.columns, self.runner)
        if manifest.map:
            projector = partial(stored_map, self.blocks, manifest.map)
        described = {
            "summary": summary,
            "settings": manifest.settings | {"blocks": self.n_blocks},
            "fingerprint": manifest.fingerprint,
            "version": __version__,
        } | dict(attributes or {})
        index = next(filter(is_informative, (scored.labels.index, self._index)), None)
        if out is not None:
            return store_result(Location.of(out), scored, projector, described, columns or {}, tables or {}, index)

        def table(name: str) -> Mapping[str, Array]:
            return scored.table() if name == "clusters" else (tables or {}).get(name, {})

        return Result(described, partial(_unshared, scored), table, _maps.setdefault(self, LazyMap(projector)), index)

    def close(self) -> None:
        """Remove scratch data, once results that are still in use have their map. A stored tree is left as it is."""
        records = self.blocks.records
        try:
            if isinstance(records, StoredRecords) and not records.build and (lazy_map := _maps.pop(self, None)):
                with suppress(InputError, RunError, OSError):  # the scores must not be lost for want of a map
                    lazy_map()
        finally:
            self.discard()

    def discard(self) -> None:
        """Like `close`, for a caller whose results will never be drawn. It spares a pass over the points."""
        _maps.pop(self, None)
        if self._release is not None:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_details: object) -> None:
        self.close() if failure is None else self.discard()

    def __repr__(self) -> str:
        settings = self.settings
        options = f"min_points={settings.min_points}, metric={settings.metric!r}, method={self.method!r}"
        return f"Tree(shape={self.shape}, {options})"


def _unshared(scored: Scored, name: str) -> Array:
    """The core distances belong to the tree, and a caller's edits must not reach it."""
    return scored.part(name).copy() if name == "core_distance" else scored.part(name)


def check_out(out: Path, *inputs: Any) -> None:
    """Refuse an output that would replace anything but an earlier result, or that holds one of the inputs."""
    location = Location.of(out)
    if location.url.lower().endswith(FILE_SUFFIXES) and not location.exists():
        raise InputError(
            f"{location} is named like a file, but a result is a Zarr folder; name it like scores.zarr. "
            "The commands 'export' and 'report' make files from it."
        )
    for given in inputs:
        if isinstance(given, str | os.PathLike | Location) and location.holds(Location.of(given)):
            raise InputError(f"{location} holds an input of this run; write the result somewhere else.")
    result_store.check_writable(location)
    check_permission(location)
