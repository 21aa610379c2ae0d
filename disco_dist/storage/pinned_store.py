"""A Zarr store that gives one result's bytes, or raises once another has taken its place."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store

from disco_dist.errors import DamagedError, StoreError
from disco_dist.storage.groups import METADATA
from disco_dist.storage.location import Location


class PinnedStore(zarr.storage.WrapperStore[Store]):
    """Arrays carry it along, into other processes too."""

    _supports_sync_io = False  # Zarr's other way to read would go around `get`

    def __init__(self, location: Location, attributes: Mapping[str, Any]) -> None:
        self._location, self._identity = location, _identity_of(attributes)
        super().__init__(location.zarr_store(read_only=True))

    def _with_store(self, store: Store) -> "PinnedStore":
        return self

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer:
        value = await self._store.get(key, prototype, byte_range)
        # Afterwards, since a writer changes the attributes before it touches any member.
        if _identity(await self._store.get(METADATA, prototype)) != self._identity:
            raise StoreError(
                f"{self._location} no longer holds this result: it was replaced or removed. "
                "Open the store again, or give each result an out= of its own."
            )
        if value is None:  # Zarr would make up the fill value
            raise DamagedError(f"{self._location} is damaged: {key} is missing; score again.")
        return value


def _identity(metadata: Buffer | None) -> object:
    if metadata is not None:
        with suppress(KeyError, TypeError, ValueError):
            return _identity_of(json.loads(metadata.to_bytes())["attributes"])
    return None


def _identity_of(attributes: Mapping[str, Any]) -> object:
    return attributes["id" if "id" in attributes else "summary"]  # release 0.1 wrote no id
