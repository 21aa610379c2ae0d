"""The one type for a place where data is, on a local or shared disk or behind a URL."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec

from disco_dist.errors import InputError
from disco_dist.lazy import zarr

# The attributes that macOS keeps beside each file on some volumes, its Finder's settings, and the empty object by which
# an object store's console shows a folder.
_NO_DATA = re.compile(r"/(\._[^/]*|\.DS_Store|)$")


@dataclass(frozen=True, repr=False)
class Location:
    """A local path or an fsspec URL, in a form that means the same in every process."""

    url: str

    @classmethod
    def of(cls, path: "str | os.PathLike[str] | Location") -> "Location":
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
    def fs(self) -> Any:
        return fsspec.filesystem("file", auto_mkdir=True) if self.is_local else self._remote()[0]

    @property
    def path(self) -> str:
        """The path as `fs` takes it."""
        return self.url if self.is_local else self._remote()[1]

    def _remote(self) -> tuple[Any, str]:
        try:
            try:
                # Other processes write to the same prefix, so a cached listing would be stale.
                fs, path = fsspec.url_to_fs(self.url, use_listings_cache=False)
            except TypeError:  # SFTP has no such cache, and hands the option on to its client
                fs, path = fsspec.url_to_fs(self.url)
        except (ImportError, ValueError) as error:  # an unknown protocol, or its package is not installed
            raise InputError(f"{self} cannot be opened: {str(error).replace(self.url, repr(self))}.") from error
        return fs, path

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def parent(self) -> "Location":
        return Location(os.path.dirname(self.url))

    def holds(self, other: "Location") -> bool:
        """Whether `other` is this place, or lies inside it."""
        flavour = Path if self.is_local else PurePosixPath  # Windows ignores case
        return self.is_local == other.is_local and flavour(other.url).is_relative_to(self.url)

    def entries(self) -> set[str]:
        """The names directly inside this folder; none if it is absent."""
        try:
            paths = set(self.fs.ls(self.path, detail=False)) - {f"{self.path}/"}
        except (FileNotFoundError, NotADirectoryError):
            return set()
        return {path.rstrip("/").rsplit("/", 1)[-1] for path in paths if not _NO_DATA.search(path.rstrip("/"))}

    def files(self) -> dict[str, int]:
        """The size of each file below this folder, by its path from here."""
        folder = f"{self.path.rstrip('/')}/"
        found = self.fs.find(self.path, detail=True).items()
        return {
            path[len(folder) :]: file["size"]
            for path, file in found
            if path.startswith(folder) and not _NO_DATA.search(path)
        }

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def read_bytes(self, limit: int | None = None) -> bytes:
        if not self.is_local:
            return bytes(self.fs.cat_file(self.path, start=None if limit is None else 0, end=limit))
        with open(self.url, "rb") as file:  # tasks read thousands of headers, and fsspec would triple their cost
            return file.read(limit)

    def unlink(self) -> None:
        """Delete this file, if it exists."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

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
        except (FileExistsError, FileNotFoundError):  # another machine has made a part that seems absent here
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
