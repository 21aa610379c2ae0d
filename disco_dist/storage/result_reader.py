"""Reading one result lazily, from a store in which another may take its place at any time."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.storage import WrapperStore

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError, StoreError
from disco_dist.storage.groups import METADATA
from disco_dist.storage.location import Location


@dataclass(frozen=True)
class StoredResult:
    location: Location
    attributes: Mapping[str, Any]

    def column(self, name: str) -> Any:
        with self._opened() as store:
            return zarr.open_array(store, path=name, mode="r", zarr_format=3)

    def table(self, name: str) -> dict[str, Array]:
        """Empty if the result has no such table."""
        if name not in self.attributes["members"]:
            return {}
        with self._opened() as store:
            fields: Any = zarr.open_group(store, path=name, mode="r", zarr_format=3).attrs["columns"]
            return {field: np.asarray(self.column(f"{name}/{field}")[...]) for field in fields}

    @contextmanager
    def _opened(self) -> Iterator[Store]:
        try:
            yield _Pinned(self)
        except StoreError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"{self.location} is damaged: part of it cannot be read; score again.") from error


class _Pinned(WrapperStore[Store]):
    """Gives this result's bytes, or raises. Arrays carry it along, into other processes too."""

    _supports_sync_io = False  # Zarr's other way to read would go around `get`

    def __init__(self, result: StoredResult) -> None:
        self._result = result
        super().__init__(result.location.zarr_store(read_only=True))

    def _with_store(self, store: Store) -> "_Pinned":
        return self

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer:
        value = await self._store.get(key, prototype, byte_range)
        # Afterwards, since a writer changes the attributes before it touches any member.
        if _identity(await self._store.get(METADATA, prototype)) != _identity_of(self._result.attributes):
            raise StoreError(
                f"{self._result.location} no longer holds this result: it was replaced or removed. "
                "Open the store again, or give each result an out= of its own."
            )
        if value is None:  # Zarr would make up the fill value
            raise DamagedError(f"{self._result.location} is damaged: {key} is missing; score again.")
        return value


def _identity(metadata: Buffer | None) -> object:
    if metadata is not None:
        with suppress(KeyError, TypeError, ValueError):
            return _identity_of(json.loads(metadata.to_bytes())["attributes"])
    return None


def _identity_of(attributes: Mapping[str, Any]) -> object:
    return attributes["id" if "id" in attributes else "summary"]  # release 0.1 wrote no id
