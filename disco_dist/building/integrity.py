"""Read all that a stored tree keeps, to find damage now that would otherwise show only when that part is needed."""

from disco_dist.building.built import Built
from disco_dist.errors import DamagedError
from disco_dist.execution.runner import Runner
from disco_dist.lazy import zarr
from disco_dist.storage.groups import read_attributes
from disco_dist.storage.location import Location
from disco_dist.storage.records import Records
from disco_dist.storage.tree_store import BLOCKS, DENDROGRAM, MAP, PIECES, REDUCTION, ROUTES


def check_tree(built: Built, location: Location, runner: Runner) -> None:
    blocks, pieces = built.blocks, built.pieces
    per_block = [BLOCKS, blocks.lists_folder, *[built.search.index_folder] * blocks.approximate]
    counts = dict.fromkeys(per_block, len(blocks.numbers))
    stored = blocks.records, location
    if pieces is None:
        _check_record(stored, DENDROGRAM)  # here, since no worker has room for it
    else:
        counts |= {PIECES: len(pieces.parent), ROUTES: len(pieces.spans)}
    if built.manifest.map:
        counts[MAP] = counts.get(ROUTES, 1)
    if blocks.settings.is_reduced:
        counts[REDUCTION] = 1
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
