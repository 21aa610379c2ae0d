"""A tree as far as it is built, and opening and checking a stored one."""

from dataclasses import dataclass, replace
from itertools import accumulate

from disco_dist.blocks import Blocks
from disco_dist.building.plan import Plan, stored_search
from disco_dist.dendrogram.pieces import Piece, Pieces
from disco_dist.errors import DamagedError, logger
from disco_dist.execution.runner import Runner
from disco_dist.lazy import zarr
from disco_dist.metrics import Euclidean
from disco_dist.options import Settings
from disco_dist.search.interface import Search
from disco_dist.space.smoothing import Smoothing
from disco_dist.space.space import stored_metric
from disco_dist.storage import tree_store
from disco_dist.storage.groups import read_attributes
from disco_dist.storage.location import Location
from disco_dist.storage.records import WORK, Records
from disco_dist.storage.stored_records import StoredRecords


@dataclass(frozen=True)
class Built:
    search: Search
    manifest: tree_store.Manifest
    whole: Piece | None = None  # None if the dendrogram is in pieces, or not yet built

    @property
    def blocks(self) -> Blocks:
        return self.search.blocks

    @property
    def pieces(self) -> Pieces | None:
        return None if self.manifest.pieces is None else Pieces(**self.manifest.pieces)

    @property
    def smoothing(self) -> Smoothing | None:
        if (described := self.manifest.smoothing) is None:
            return None
        before = _blocks(
            self.blocks.records, replace(self.manifest, smoothing=None, block_sizes=described["block_sizes"])
        )
        values = replace(before, metric=Euclidean(), dimensions=described["width"], folder=tree_store.SMOOTHING_VALUES)
        return Smoothing(replace(before, folder=tree_store.SMOOTHING_POINTS), values, self.blocks.metric)

    @classmethod
    def begun(cls, records: Records, manifest: tree_store.Manifest, plan: Plan) -> Built:
        return cls(plan.search.with_blocks(**vars(_blocks(records, manifest))), manifest)


def open_stored(location: Location) -> Built:
    manifest = tree_store.verified_manifest(location)
    if manifest.lacks_tolerance:
        logger.warning("%s is an approximate tree of release 0.1, whose edges may be wrong; build it anew.", location)
    blocks = _blocks(StoredRecords(location, manifest.build["id"]), manifest)
    return Built(
        stored_search(blocks), manifest, None if manifest.pieces else Piece.read(blocks.records, tree_store.DENDROGRAM)
    )


def _blocks(records: Records, manifest: tree_store.Manifest) -> Blocks:
    settings = Settings(**manifest.settings)
    metric, width = stored_metric(settings, manifest.exponent, manifest.sparse), settings.pca or manifest.shape[1]
    if manifest.smoothing:
        metric, width = Euclidean(manifest.smoothing["exponent"]), manifest.smoothing["width"]
    return Blocks(
        records, settings, metric, metric.dimensions(width), (0, *accumulate(manifest.block_sizes)), manifest.effort
    )


def check_stored(built: Built, location: Location, runner: Runner) -> None:
    """Read all that a stored tree keeps, to find damage now that would otherwise show only when a part is needed."""
    blocks, pieces = built.blocks, built.pieces
    per_block = tree_store.BLOCKS, blocks.lists_folder, built.search.exact.index_folder
    counts = {folder: len(blocks.numbers) for folder in per_block if not folder.startswith(WORK)}
    stored = blocks.records, location
    if pieces is None:
        _check_record(stored, tree_store.DENDROGRAM)  # here, since no worker has room for it
    else:
        counts |= {tree_store.PIECES: len(pieces.parent), tree_store.ROUTES: len(pieces.spans)}
    if built.manifest.map:
        counts[tree_store.MAP] = counts.get(tree_store.ROUTES, 1)
    if blocks.settings.is_reduced:
        counts[tree_store.REDUCTION] = 1
    if built.smoothing:
        counts |= dict.fromkeys(
            (tree_store.SMOOTHING_POINTS, tree_store.SMOOTHING_VALUES), len(built.smoothing.points.numbers)
        )
    for folder in counts:
        read_attributes(location / folder)
    names = [f"{folder}/{number}" for folder, count in counts.items() for number in range(count)]
    runner.map("Checking the tree", _check_record, stored, names)


def _check_record(stored: tuple[Records, Location], name: str) -> None:
    records, location = stored
    try:
        for field in (read_attributes(location / name) or {})["arrays"]:
            (array,) = records.read(name, field)
            # The checksum covers the bytes, and not what they are read as.
            described = zarr.open_array((location / name / field).zarr_store(read_only=True), mode="r", zarr_format=3)
            if (described.dtype, described.shape) != (array.dtype, array.shape):
                raise ValueError("another type or shape")
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"{location} is damaged: {name} is missing or corrupt.") from error
