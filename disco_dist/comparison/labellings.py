"""The labellings to compare: named, checked before the costly work, and never too many in memory."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from disco_dist.errors import InputError
from disco_dist.inputs import Labels, read_labellings
from disco_dist.storage.location import Location

KEPT_BYTES = 256 << 20


class Labellings:
    """Iterates over the labellings once `check` has run. Those that are too many to keep are read again."""

    def __init__(self, given: Any, columns: Sequence[str] | None, noise_label: object) -> None:
        self._is_list = isinstance(given, list | tuple) and all(map(_is_source, given))
        self.sources = list(given) if self._is_list else [given]
        self._columns, self._noise_label = columns, noise_label
        self.names: list[str] = []
        self._kept: list[Labels] | None = None
        self._n_rows = 0

    def check(self, n_rows: int, inspect: Callable[[str, Labels], None]) -> None:
        self._n_rows, self._kept = n_rows, []
        origins = []
        for origin, name, labels in self._read():
            inspect(name, labels)
            origins.append((origin, name))
            if self._kept is not None and len(origins) * labels.codes.nbytes <= KEPT_BYTES:
                self._kept.append(labels)
            else:
                self._kept = None
        if not origins:
            raise InputError("there are no labellings to compare.")
        self.names = _distinct_names(origins)

    def __iter__(self) -> Iterator[Labels]:
        return (labels for _, _, labels in self._read()) if self._kept is None else iter(self._kept)

    def _read(self) -> Iterator[tuple[str, str, Labels]]:
        for number, source in enumerate(self.sources):
            origin = _shown(source) if is_path(source) else str(number)
            found = read_labellings(source, columns=self._columns, noise_label=self._noise_label, n_rows=self._n_rows)
            try:
                for name, labels in found:
                    nameless = self._is_list and not is_path(source) and name == "labels"
                    yield origin, origin if nameless else name, labels
            except InputError as error:
                if len(self.sources) == 1:
                    raise
                raise InputError(f"{origin if is_path(source) else f'labelling {origin}'}: {error}") from error


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike | Location)


def _is_source(item: object) -> bool:
    """Anything else makes the list itself one labelling, or the rows of a 2-D array."""
    return is_path(item) or bool(getattr(item, "shape", ()))


def _shown(path: Any) -> str:
    """As the user wrote it, unless it is a URL, which may hold credentials."""
    location = Location.of(path)
    return str(path) if location.is_local else repr(location)


def _distinct_names(origins: list[tuple[str, str]]) -> list[str]:
    """Where two names are the same, add the file that each came from, and failing that a number."""
    per_name, per_origin = Counter(name for _, name in origins), Counter(origin for origin, _ in origins)
    names = [
        name if per_name[name] == 1 else origin if per_origin[origin] == 1 else f"{origin}:{name}"
        for origin, name in origins
    ]
    repeats = Counter(names)
    return [name if repeats[name] == 1 else f"{name} #{number}" for number, name in enumerate(names, 1)]
