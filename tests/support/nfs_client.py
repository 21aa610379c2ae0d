"""Makes one process see a folder as an NFS client would, with its caches never timing out.

A name that was not found stays absent, and a listing stays as it was, until this process changes that folder itself.
A file that is deleted while mapped lives on as .nfsXXXX, which cannot be deleted, until it is unmapped.
"""

import builtins
import errno
import io
import os
import threading
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

LOOKS = ("stat", "lstat", "open", "listdir", "scandir")
CHANGES = ("mkdir", "rmdir", "unlink", "remove", "rename", "replace", "utime")

_mounted = ExitStack()


def mount(root):
    client = _Client(str(root))
    for name in (*LOOKS, *CHANGES):
        _mounted.enter_context(patch.object(os, name, client.wrap(name, getattr(os, name))))
    opener = client.wrap("open", open)
    for module in (builtins, io):
        _mounted.enter_context(patch.object(module, "open", opener))
    _mounted.callback(client.drop_unmapped)


def unmount():
    _mounted.close()


class _Listing(list):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    close = __exit__


class _Client:
    def __init__(self, root):
        self.root, self.absent, self.listings, self.kept = root, set(), {}, set()
        self.lock, self.inside = threading.RLock(), False

    def wrap(self, name, real):
        def call(target=".", *arguments, **options):
            path = _resolved(target, options.get("dir_fd"))
            if not f"{path}/".startswith(f"{self.root}/"):
                return real(target, *arguments, **options)
            with self.lock:
                if self.inside:
                    return real(target, *arguments, **options)
                self.inside = True
                try:
                    return self.serve(name, path, lambda: real(target, *arguments, **options), arguments, options)
                finally:
                    self.inside = False

        return call

    def serve(self, name, path, real, arguments, options):
        self.drop_unmapped()
        mode = arguments[0] if arguments else options.get("mode", "r")
        writes = name == "open" and (mode & os.O_CREAT if isinstance(mode, int) else set(mode) & set("wxa"))
        self.look_up(os.path.dirname(path) if writes or name == "mkdir" else path)
        if name in ("unlink", "remove") and _is_mapped(path):
            if path in self.kept:
                raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), path)
            os.rename(path, kept := f"{os.path.dirname(path)}/.nfs{uuid.uuid4().hex}")
            self.kept.add(kept)
            return self.changed(os.path.dirname(path))
        result = real()
        if name in ("listdir", "scandir"):
            entries = {getattr(entry, "name", entry): entry for entry in result}
            return _Listing(entries[each] for each in self.listings.setdefault(path, [*entries]) if each in entries)
        if writes or name in CHANGES:
            self.changed(path if name == "utime" else os.path.dirname(path))
        if name in ("rename", "replace"):
            self.changed(os.path.dirname(arguments[0]))
        if name in ("rmdir", "mkdir"):
            self.changed(path)
        return result

    def look_up(self, path):
        if len(path) > len(self.root):
            self.look_up(os.path.dirname(path))
            if path in self.absent or not os.path.lexists(path):
                self.absent.add(path)
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

    def changed(self, folder):
        self.absent = {path for path in self.absent if os.path.dirname(path) != folder}
        self.listings.pop(folder, None)

    def drop_unmapped(self):
        for path in [path for path in self.kept if not _is_mapped(path)]:
            self.kept.remove(path)
            with suppress(FileNotFoundError):
                os.unlink(path)


def _resolved(target, folder_fd):
    if isinstance(target, int):
        target, folder_fd = ".", target
    with suppress(OSError):
        folder = "" if folder_fd is None else os.readlink(f"/proc/self/fd/{folder_fd}")
        return os.path.normpath(os.path.join(folder, os.fsdecode(target)))
    return ""


def _is_mapped(path):
    return f" {path}\n" in Path("/proc/self/maps").read_text()
