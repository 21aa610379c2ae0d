"""Files that a reader sees either as they were or complete."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from disco_dist.storage import nfs
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held

DRAFT_PREFIX = ".disco-dist-draft-"


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{uuid.uuid4().hex}"


def replace_bytes(target: Location, *parts: bytes | memoryview, durable: bool = True) -> None:
    """Unless `durable`, a power cut may leave the file damaged, so its reader must be able to tell."""
    check_held(target)
    if not target.is_local:  # an object appears whole or not at all
        target.fs.pipe_file(target.path, b"".join(parts))
        return
    with _drafting(target.path, durable) as file:
        file.writelines(parts)


@contextmanager
def replacing(target: Location) -> Iterator[IO[bytes]]:
    """For contents too large to hold."""
    check_held(target)
    if target.is_local:
        with _drafting(target.path, durable=True) as file:
            yield file
    else:
        # Uploaded only once it is whole, since some clients commit an open file even after an error.
        with tempfile.TemporaryDirectory(prefix="disco-dist-") as folder:
            with open(draft := os.path.join(folder, draft_name()), "wb") as file:
                yield file
            target.fs.put_file(draft, target.path)


@contextmanager
def _drafting(path: str, durable: bool) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(path)
    nfs.make_folder(folder)
    draft = os.path.join(folder, draft_name())
    try:
        with open(draft, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):  # it must not hide the first error
            os.unlink(draft)
        raise
