"""A Zarr store on an fsspec file system, in which a path is never a pattern."""

import asyncio
from contextlib import suppress
from typing import Any

import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import Store


class _LiteralStore(zarr.storage.FsspecStore):
    """Zarr deletes through `rm`, for which `run[1]` means `run1`."""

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
