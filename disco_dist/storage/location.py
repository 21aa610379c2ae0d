"""The one type for a place where data is, on a local or shared disk or behind a URL."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, partialmethod
from pathlib import Path, PurePosixPath
from threading import RLock
from typing import Any

import fsspec
from fsspec.asyn import sync
from fsspec.implementations.memory import MemoryFileSystem

from disco_dist.errors import InputError
from disco_dist.execution.process import retried
from disco_dist.kernels.threads import pooled
from disco_dist.lazy import zarr

IN_FLIGHT = 64  # requests; a client cannot make more in the time that one takes
SMALL_UPLOAD = 1 << 20  # aiohttp warns of a larger bytearray

# The attributes that macOS keeps beside each file on some volumes, its Finder's settings, and the empty object by which
# an object store's console shows a folder.
_NO_DATA = re.compile(r"/(\._[^/]*|\.DS_Store|)$")


class _LockedMemoryFileSystem(MemoryFileSystem):  # type: ignore[misc]
    """`memory://` for several threads. fsspec's own goes through its files while another thread adds one."""

    _lock = RLock()

    def _in_turn(self, method: str, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return getattr(super(), method)(*arguments, **options)

    _open, cat_file = partialmethod(_in_turn, "_open"), partialmethod(_in_turn, "cat_file")
    _rm, cp_file = partialmethod(_in_turn, "_rm"), partialmethod(_in_turn, "cp_file")


@dataclass(frozen=True, repr=False)
class Location:
    """A local path or an fsspec URL, in a form that means the same in every process."""

    url: str

    @classmethod
    def of(cls, path: str | os.PathLike[str] | Location) -> Location:
        if isinstance(path, Location):
            return path
        text = os.fspath(path).removeprefix("file://")
        if re.match(r"s3a?://[^/:]+:[^:@]*@", text):  # S3's client would quote them as an invalid bucket name
            raise InputError(f"{cls(text)} was given with credentials in it; put those in the environment instead.")
        # Absolute, because a worker's working directory is not ours. With slashes on Windows too, as fsspec lists it.
        return cls(text.rstrip("/") if "://" in text else Path(text).expanduser().resolve().as_posix())

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def _is_on_s3(self) -> bool:
        return self.url.startswith(("s3://", "s3a://"))

    @property
    def fs(self) -> Any:
        return fsspec.filesystem("file", auto_mkdir=True) if self.is_local else self._remote()[0]

    @property
    def path(self) -> str:
        """The path as `fs` takes it."""
        return self.url if self.is_local else self._remote()[1]

    def _remote(self) -> tuple[Any, str]:
        # Other processes write to the same prefix, so a cached listing would be stale.
        options: dict[str, Any] = {"use_listings_cache": False}
        if self._is_on_s3:  # its client would keep to ten connections, and ask for an object's size before each read
            own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options |= {"config_kwargs": {"max_pool_connections": IN_FLIGHT, **own}, "max_concurrency": 1}
        try:
            try:
                fs, path = fsspec.url_to_fs(self.url, **options)
            except TypeError:  # SFTP has no such cache, and hands the option on to its client
                fs, path = fsspec.url_to_fs(self.url)
        except (ImportError, ValueError) as error:  # an unknown protocol, or its package is not installed
            raise InputError(f"{self} cannot be opened: {str(error).replace(self.url, repr(self))}.") from error
        return _LockedMemoryFileSystem() if self.url.startswith("memory://") else fs, path

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url}/{name}")

    @property
    def parent(self) -> Location:
        return Location(os.path.dirname(self.url))

    def holds(self, other: Location) -> bool:
        """Whether `other` is this place, or lies inside it."""
        flavour = Path if self.is_local else PurePosixPath  # Windows ignores case
        return self.is_local == other.is_local and flavour(other.url).is_relative_to(self.url)

    def request(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the file system on this path, and again while a remote one fails for a moment."""
        call = partial(getattr(self.fs, method), self.path, *arguments, **options)
        return call() if self.is_local else retried(call)

    def each[Item, Outcome](
        self, call: Callable[[Item], Outcome], items: Iterable[Item], ahead: int = IN_FLIGHT
    ) -> Iterator[Outcome]:
        """Like `map`, for calls that wait for this storage. On an object store, up to `ahead` run at once."""
        items = list(items)
        if self.is_local or min(len(items), ahead) <= 1 or not self.fs.async_impl:
            return map(call, items)
        return pooled(call, items, ahead, ahead)

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        return list(self.each(lambda call: call(), calls))

    def _listed(self, is_deep: bool) -> list[dict[str, Any]]:
        if self._is_on_s3:  # `ls` and `find` would make further requests to tell an empty folder from none
            return list(
                retried(partial(sync, self.fs.loop, self.fs._lsdir, self.path, delimiter="" if is_deep else "/"))
            )
        return list(self.request("find", detail=True).values() if is_deep else self.request("ls", detail=True))

    def entries(self) -> set[str]:
        """The names directly inside this folder; none if it is absent."""
        try:
            listed = self.request("ls", detail=False) if self.is_local else (one["name"] for one in self._listed(False))
            paths = set(listed) - {f"{self.path}/"}
        except FileNotFoundError, NotADirectoryError:
            return set()
        return {path.rstrip("/").rsplit("/", 1)[-1] for path in paths if not _NO_DATA.search(path.rstrip("/"))}

    def files(self, only_data: bool = True) -> dict[str, int]:
        """The size of each file below this folder, by its path from here."""
        folder = f"{self.path.rstrip('/')}/"
        found = {file["name"]: file["size"] for file in self._listed(True) if file["name"].startswith(folder)}
        return {path[len(folder) :]: size for path, size in found.items() if not (only_data and _NO_DATA.search(path))}

    def is_object(self) -> bool:
        """Whether S3 has an object of this very name, which no listing of it as a folder shows."""
        bucket, _, key = self.path.partition("/")
        if self._is_on_s3 and key:
            with suppress(FileNotFoundError):
                return bool(retried(partial(self.fs.call_s3, "head_object", Bucket=bucket, Key=key)))
        return False

    def is_empty_prefix(self) -> bool:
        """Whether this is a folder on S3 that holds no data. SeaweedFS lists one for a while after its files go."""
        bucket, _, key = self.path.partition("/")
        if not self._is_on_s3 or self.is_object():
            return False
        page = retried(partial(self.fs.call_s3, "list_objects_v2", Bucket=bucket, Prefix=f"{key}/"))
        return not page.get("IsTruncated") and all(_NO_DATA.search(file["Key"]) for file in page.get("Contents", ()))

    def exists(self) -> bool:
        return bool(self.request("exists"))

    def read_bytes(self, limit: int | None = None, start: int = 0) -> bytes:
        if not self.is_local:
            return bytes(self.request("cat_file", **({} if limit is None else {"start": start, "end": start + limit})))
        with open(self.url, "rb") as file:  # tasks read thousands of headers, and fsspec would triple their cost
            file.seek(start)
            return file.read(limit)

    def upload(self, data: bytes) -> None:
        # S3's client asks leave before it sends bytes, which takes a round trip. A bytearray goes at once.
        self.request("pipe_file", bytearray(data) if self._is_on_s3 and len(data) <= SMALL_UPLOAD else data)

    def copy_to(self, target: Location) -> None:
        """Copy a small file within its store."""
        if self._is_on_s3:  # `cp_file` would first ask for its size
            retried(partial(sync, self.fs.loop, self.fs._copy_basic, self.path, target.path))
        else:
            self.request("cp_file", target.path)

    def unlink(self) -> None:
        """Delete this file, if it exists."""
        with suppress(FileNotFoundError):
            self.request("rm_file")

    def refresh(self) -> None:
        """Have an NFS client ask its server about this folder, which may itself have seemed absent.

        A client remembers a listing, and names that it did not find, for a minute or until it sees the folder change.
        """
        if not self.is_local:
            return
        if not os.path.isdir(self.url) and self.parent != self:
            self.parent.refresh()
        try:
            os.utime(self.url)
        except OSError:  # It may be read-only. Opening it asks the server too, unless it is mounted with `nocto`.
            with suppress(OSError):
                os.scandir(self.url).close()

    def make_folder(self) -> None:
        """Create this folder and its parents. An object store needs none."""
        try:
            if self.is_local:
                os.makedirs(self.url, exist_ok=True)
        except FileExistsError, FileNotFoundError:  # another machine has made a part that seems absent here
            if self.parent == self:
                raise
            self.parent.make_folder()
            try:
                os.mkdir(self.url)
            except FileExistsError:
                self.parent.refresh()
                if not os.path.isdir(self.url):
                    raise

    def zarr_store(self, *, read_only: bool = False) -> Any:
        if self.is_local:
            return zarr.storage.LocalStore(Path(self.url), read_only=read_only)
        from disco_dist.storage.zarr_stores import remote_store

        return remote_store(*self._remote(), read_only)

    def __repr__(self) -> str:
        """The location without user, password or query, which may hold credentials."""
        if self.is_local:
            return self.url
        query = r"\?.*" if re.search("https?://", self.url) else r"\?.*=.*"  # elsewhere a name may have a question mark
        return re.sub(rf"(?<=://).*@|{query}", "", self.url)


def is_remote(*places: str | os.PathLike[str] | Location | None) -> bool:
    return any(place is not None and not Location.of(place).is_local for place in places)
