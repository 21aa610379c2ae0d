"""Read all that a stored tree keeps, to find damage now that would otherwise show only when that part is needed."""

import zarr

from disco_dist.building.search.interface import Search
from disco_dist.errors import DamagedError
from disco_dist.execution.runner import Runner
from disco_dist.storage.groups import read_attributes
from disco_dist.storage.location import Location
from disco_dist.storage.records import Records
from disco_dist.storage.tree_store import BLOCKS, DENDROGRAM, MAP


def check_tree(search: Search, location: Location, runner: Runner, has_map: bool = False) -> None:
    blocks = search.blocks
    folders = [BLOCKS, blocks.lists_folder, *[search.index_folder] * blocks.approximate]
    for folder in folders:
        read_attributes(location / folder)
    stored = blocks.records, location
    _check_record(stored, DENDROGRAM)  # here, since no worker has room for it
    if has_map:
        read_attributes(location / MAP)
        _check_record(stored, f"{MAP}/0")
    names = [f"{folder}/{block}" for folder in folders for block in blocks.numbers]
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
