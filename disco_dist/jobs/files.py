"""Small files that a reader sees either as they were or complete."""

import os
from pathlib import Path

from disco_dist.storage.location import Location


def replace_file(location: Location, text: str) -> None:
    if not location.is_local:
        location.fs.pipe_file(location.path, text.encode())
        return
    target = Path(location.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
