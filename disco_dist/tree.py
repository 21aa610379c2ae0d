"""A built tree: everything about the points that does not depend on labels."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import Any, Self, cast
from weakref import WeakValueDictionary

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.building.built import Built
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.dendrogram.pieces import Piece, Pieces, gather, gather_cores
from disco_dist.errors import InputError, RunError, logger
from disco_dist.execution import budget
from disco_dist.execution.resources import holding_a_worker, measure, own_threads
from disco_dist.execution.runner import Runner, remote_session
from disco_dist.inputs import FileOptions, Labels, RowOrder, check_pairing, read_labels
from disco_dist.inputs.labels.labellings import is_informative
from disco_dist.kernels import threads
from disco_dist.lazy import Lazy, computed_once, distributed
from disco_dist.metrics import Metric
from disco_dist.options import MemoryOptions, Options, Settings, plain_signatures, with_defaults
from disco_dist.projection import Map, lost_map, project, stored_map
from disco_dist.result import Result, store_result
from disco_dist.scoring.piecewise import ScoredPieces, find_scratch
from disco_dist.scoring.review import doubtful_points
from disco_dist.scoring.scores import Scored, ScoredWhole, score_whole
from disco_dist.scoring.stored_scores import write_held, write_streamed
from disco_dist.space.smoothing import Smoothing
from disco_dist.space.space import Space
from disco_dist.storage.location import Location, is_remote
from disco_dist.storage.records import MemoryRecords
from disco_dist.storage.result_store import DENSE_NOISE, DOUBTFUL, JOINED, check_out
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.storage.tree_store import REDUCTION
from disco_dist.version import __version__

Path = str | os.PathLike[str] | Location

# The map that a tree's results share, for as long as one of them lives.
_maps: "WeakValueDictionary[Tree, Lazy[Map]]" = WeakValueDictionary()
_gathering = threading.Lock()


@plain_signatures
class Tree:
    """The mutual-reachability dendrogram of a data set, from `build_tree` or `open_tree`.

    A tree without a store holds scratch data until it is closed, leaves a `with` block, or is garbage-collected.
    """

    def __init__(
        self,
        built: Built,
        client: "distributed.Client | None" = None,
        release: Callable[[], Any] | None = None,
        index: Any = None,
        options: Options | None = None,
    ) -> None:
        self._correct_cores = built.search.core_corrector(built.manifest.errors)
        self._built, self._client, self._release, self._index = built, client, release, index
        self._options, self._whole = options or with_defaults({}), built.whole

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
        """The shape of the input, omitted rows included."""
        rows, columns = self._built.manifest.shape
        return rows, columns

    @property
    def metric(self) -> Metric:
        return self.blocks.metric

    @property
    def space(self) -> Space:
        """The map from the user's rows to the working coordinates of `blocks`, or to those that `smoothing` takes."""
        read, manifest = partial(self.blocks.records.read, f"{REDUCTION}/0"), vars(self._built.manifest)
        return Space.load(self.settings, self.shape[1], manifest, lambda field: read(field)[0])

    @property
    def smoothing(self) -> Smoothing | None:
        return self._built.smoothing

    @property
    def n_blocks(self) -> int:
        return len(self.blocks.numbers)

    @property
    def audit(self) -> dict[str, Any] | None:
        return self._built.manifest.audit

    @property
    def core_distances(self) -> Floats:
        """The core distance of each point, in input order; NaN for an omitted row."""
        view: Floats = self._cores.view()
        view.flags.writeable = False
        return view

    @computed_once
    def _cores(self) -> Floats:
        return self._whole.core if self._whole else gather_cores(self.blocks.records, self._pieces)

    @property
    def _pieces(self) -> Pieces:
        return cast(Pieces, self._built.pieces)

    @property
    def dendrogram(self) -> Dendrogram:
        return self.gather().dendrogram

    def gather(self, memory_limit: str | int | None = None) -> Piece:
        """Bring a dendrogram in pieces into this process, if it fits. Labellings are then scored here too."""
        with _gathering:
            if self._whole is None:
                budget.check_whole(self.shape[0], measure(None, memory_limit or self._options["memory_limit"]))
                self._whole = gather(self.blocks.records, self._pieces)
            return self._whole

    @property
    def bytes_held(self) -> int:
        records = self.blocks.records
        in_memory = records.held.values() if isinstance(records, MemoryRecords) else ()
        arrays: list[Any] = [*self._whole.dendrogram, self._whole.core] if self._whole else []
        return sum(array.nbytes for array in chain(arrays, *(record.values() for record in in_memory)))

    @computed_once
    def rows_by_position(self) -> Indices:
        """The input row of each point, in the order in which the blocks hold them."""
        return self.blocks.all_rows()

    def runner(self) -> Runner:
        """A runner for tasks over the blocks: on the cluster if one is up and can see them, else on threads."""
        client = self._client if self._client is not None and self._client.status == "running" else None
        if not self.blocks.records.is_remote:
            return Runner(None if self.blocks.in_memory else client)
        return Runner(client, cache_bytes=budget.spare_cache(measure(client, self._options["memory_limit"])))

    def search_options(self, given: MemoryOptions) -> MemoryOptions:
        """The options of a further search among these points, by default on the device that built the tree."""
        return given | {"device": given.get("device") or self._options["device"]}

    def session(self) -> AbstractContextManager[None]:
        """A context in which work on this tree reads each object of a remote store once, as far as memory allows."""
        return remote_session(self.blocks.records.is_remote or is_remote(self._options["scratch"]))

    @contextmanager
    def side_by_side(
        self, memory_limit: str | int | None, shared_per_row: int = 0, each_per_row: int = 0
    ) -> Iterator[tuple[Runner, int]]:
        """A runner for labellings on this process's threads, where the dendrogram is, and how many fit at once.

        The caller may hold further bytes per row for them all, and for each.
        """
        resources = measure(None, memory_limit or self._options["memory_limit"])
        with budget.side_by_side(self.shape[0], resources, shared_per_row, each_per_row) as (at_once, cache_bytes):
            if self._whole is None or self._correct_cores:  # each labelling has tasks of its own, on every core
                at_once = 1
            with Runner(at_once=at_once, cache_bytes=cache_bytes) as runner:
                yield runner, at_once

    def score(
        self,
        labels: Any,
        *,
        out: Path | None = None,
        noise_label: object = -1,
        label_column: str | None = None,
        encoding: str | None = None,
        file_order: str | None = None,
        allow_missing_chunks: bool = False,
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
        encoding, file_order, allow_missing_chunks : optional
            For reading `labels`. By default, those that the points were read with.
        """
        if out is not None:
            check_out(out, labels)
        options = self._options
        asked = with_defaults(
            {}, encoding=encoding or options["encoding"], file_order=file_order or options["file_order"]
        )
        allow_missing_chunks |= options["allow_missing_chunks"]
        files = FileOptions(asked["encoding"], asked["file_order"], allow_missing_chunks, client=self.runner().client)
        if not isinstance(labels, Labels):
            labels = read_labels(labels, column=label_column, noise_label=noise_label, files=files)
        self.check_labels(labels, file_order=files.file_order)
        return self.score_checked(labels, out)

    def score_checked(self, labels: Labels, out: Path | None, keeps_parts: bool = True) -> Result:
        with self.session():
            with threads.allow(own_threads()):
                scored = self.evaluate(labels, keeps_parts)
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

    def evaluate(self, labels: Labels, keeps_parts: bool = True) -> Scored:
        """Score checked labels. Without `keeps_parts`, a tree in pieces gives only the summary and the table."""
        if self._whole is not None:
            return score_whole(self._whole, labels, self._correct_cores, self.runner)
        watched = np.array((self._built.manifest.errors or {}).get("rows", []), np.int64)
        records, client = self.blocks.records, self.runner().client
        with self.session(), holding_a_worker(client), ExitStack() as stack:
            stack.callback((scratch := find_scratch(records, self._pieces, client, self._options)).clear)
            scored = ScoredPieces(records, self._pieces, labels, scratch, self._correct_cores, watched, keeps_parts)
            if keeps_parts:
                stack.pop_all()
        return scored

    def result(
        self,
        scored: Scored,
        out: Path | None = None,
        arrays: Mapping[str, Any] | None = None,
        tables: Mapping[str, Mapping[str, Array]] | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Result:
        """Wrap an evaluation; with `out`, store it along with any further arrays, tables and attributes."""
        manifest = self._built.manifest
        summary = scored.summary() | {"method": self.method, "columns": manifest.columns, "audit": self.audit}
        error = self._built.search.score_error(manifest.errors, scored.spread)
        if error and error > self.settings.tolerance:
            logger.warning("The score may be off by %.2g, which is past the tolerance; method='exact' is not.", error)
        summary |= {name: getattr(self.settings, name) for name in ("standardize", "pca", "smooth")}
        summary |= {"n_columns": self.shape[1], "pca_variance": manifest.explained, "error": error}
        projector = partial(project, self.blocks, self.shape[0], manifest.columns, self.runner)
        if manifest.map:
            projector = partial(stored_map, self.blocks.records, self._built.pieces, manifest.map)
        described = {
            "summary": summary,
            "settings": manifest.settings | {"blocks": self.n_blocks},
            "fingerprint": manifest.fingerprint,
            "version": __version__,
        } | dict(attributes or {})
        index = next(filter(is_informative, (scored.labels.index, self._index)), None)
        makers: dict[str, Callable[[], Mapping[str, Array]]] = {"clusters": scored.table}
        if isinstance(scored, ScoredWhole):
            runner = self.runner if self.blocks.records.is_remote else Runner
            vote = partial(doubtful_points, self.blocks, scored.part("cluster"), scored.part("scores"), runner)
            makers |= {DOUBTFUL: Lazy[Any](vote, dict), JOINED: scored.piece.joined}
            makers[DENSE_NOISE] = scored.piece.dense_noise
        if out is not None:
            with ExitStack() as stack:
                if by_tasks := isinstance(scored, ScoredPieces):
                    stack.callback(scored.scratch.clear)
                    fill, made = partial(write_streamed, scored, self.blocks, manifest), [scored.table()]
                else:
                    mapped, made = self.blocks.records.together(projector, lambda: [make() for make in makers.values()])
                    fill = partial(write_held, scored, mapped, arrays or {})
                kept = {name: columns for name, columns in zip(makers, made, strict=True) if columns}
                return store_result(Location.of(out), fill, described, kept | dict(tables or {}), index, by_tasks)

        def table(name: str) -> Mapping[str, Array]:
            return makers[name]() if name in makers else (tables or {}).get(name, {})

        return Result(
            described, partial(_unshared, scored), table, _maps.setdefault(self, Lazy(projector, lost_map)), index
        )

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
    """A part that is safe to edit. The core distances are copied, since they belong to the tree."""
    return scored.part(name).copy() if name == "core_distance" else scored.part(name)
