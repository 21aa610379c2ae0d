"""Output files, which replace nothing unasked, and which a reader sees either as they were or complete."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

from disco_dist.errors import InputError
from disco_dist.execution.process import retried
from disco_dist.kernels import threads
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held

DRAFT_PREFIX = ".disco-dist-draft-"

FilePath = str | os.PathLike[str]


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{uuid.uuid4().hex}"


def replace_bytes(target: Location, *parts: bytes | memoryview, durable: bool = True) -> None:
    """Replace a file by these parts. Unless `durable`, a power cut may damage it, so its reader must check it."""
    if target.is_local:
        with replacing(target, durable) as file:
            file.writelines(parts)
    else:
        check_held(target)
        target.upload(b"".join(parts))  # an object appears whole or not at all


def write_files(folder: Location, files: Mapping[str, bytes | memoryview]) -> None:
    """Write files below a folder, all at once. A power cut may damage them."""

    def write(path: str) -> None:
        threads.stop_if_asked()
        replace_bytes(folder / path, files[path], durable=False)

    list(folder.each(write, files))


@contextmanager
def replacing(target: Location, durable: bool = True) -> Iterator[IO[bytes]]:
    """Yield an open file, which takes the place of `target` if the block ends without an error."""
    check_held(target)
    if not target.is_local:
        # Uploaded only once it is whole, since some clients commit an open file even after an error.
        with tempfile.TemporaryDirectory(prefix="disco-dist-") as folder:
            with open(draft := os.path.join(folder, draft_name()), "wb") as file:
                yield file
            retried(lambda: target.fs.put_file(draft, target.path))
        return
    target.parent.make_folder()
    try:
        with open(draft := (target.parent / draft_name()).path, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target.path)
    except BaseException:
        with suppress(OSError):  # it must not hide the first error
            os.unlink(draft)
        raise


def checked_target(path: FilePath, store: Location | None, overwrite: bool, own_start: bytes | None = None) -> Location:
    """Refuse an output that would replace a user's file unasked. One that begins with `own_start` is ours."""
    target = Location.of(path)
    if store is not None and store.holds(target):
        raise InputError(f"{target} is inside the result store; write it somewhere else.")
    if not target.exists():
        return target
    found = target.fs.info(target.path)
    if found["type"] != "file":
        raise InputError(f"{target} is not a regular file; it was left as it is.")
    if overwrite or not found["size"]:
        return target
    if own_start is None or target.fs.head(target.path, len(own_start)) != own_start:
        raise InputError(f"{target} exists; choose another name, or replace it with overwrite=True (--overwrite).")
    return target
