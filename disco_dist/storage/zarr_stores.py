"""Zarr stores with guarantees that Zarr's own lack. This module imports Zarr, so import it on first use."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store

from disco_dist.errors import DamagedError, StoreError


class _LiteralStore(zarr.storage.FsspecStore):
    """A store in which a path is never a pattern. Zarr's deletes through `rm`, for which `run[1]` means `run1`."""

    async def delete(self, key: str) -> None:
        self._check_writable()
        with suppress(*self.allowed_exceptions):
            await self.fs._rm_file(f"{self.path}/{key}")

    # These list the keys, and delete each.
    delete_dir = Store.delete_dir
    clear = Store.clear


def remote_store(fs: Any, path: str, read_only: bool) -> Store:
    if not fs.async_impl:
        # Zarr calls from many threads at once, and a connection such as SFTP's serves one.
        own = type(fs)(*fs.storage_args, **fs.storage_options, skip_instance_cache=True)
        fs = AsyncFileSystemWrapper(own, asynchronous=True, semaphore=asyncio.Semaphore(1))
    else:
        fs = type(fs)(*fs.storage_args, **fs.storage_options | {"asynchronous": True})
    return _LiteralStore(fs, read_only, path)


class PinnedStore(zarr.storage.WrapperStore[Store]):
    """A store that gives the bytes of the result with these attributes, and raises once another has replaced it."""

    _supports_sync_io = False  # Zarr's other way to read would go around `get`

    def __init__(self, store: Store, name: str, attributes: Mapping[str, Any]) -> None:
        super().__init__(store)
        self._name = name
        self._identity = attributes.get("id") or attributes["summary"]  # release 0.1 wrote no id

    def _with_store(self, store: Store) -> PinnedStore:
        return self

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer:
        value = await self._store.get(key, prototype, byte_range)
        # Afterwards, since a writer changes the attributes before it touches any member.
        metadata, identity = await self._store.get("zarr.json", prototype), None
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            attributes = json.loads(metadata.to_bytes() if metadata else b"")["attributes"]
            identity = attributes.get("id") or attributes["summary"]
        if identity != self._identity:
            raise StoreError(
                f"{self._name} no longer holds this result: it was replaced or removed. "
                "Open the store again, or give each result an out= of its own."
            )
        if value is None:  # Zarr would make up the fill value
            raise DamagedError(f"{self._name} is damaged: {key} is missing; score again.")
        return value
