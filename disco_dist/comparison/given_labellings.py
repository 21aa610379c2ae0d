"""The labellings to compare, from any of their forms, each under a name of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import PurePosixPath
from typing import Any

from disco_dist.errors import InputError, naming
from disco_dist.inputs import FileOptions, Labels, read_labellings
from disco_dist.inputs.forms import is_path
from disco_dist.inputs.messages import quoted
from disco_dist.storage.location import Location


class GivenLabellings:
    """The sources of the labellings to compare. `names` is known once `read` has run to its end."""

    def __init__(self, given: Any, columns: Sequence[str] | None, noise_label: object, files: FileOptions) -> None:
        self._is_list = isinstance(given, list | tuple) and all(map(_is_source, given))
        self.sources = list(given) if self._is_list else [given]
        self._columns, self._noise_label, self._files = columns, noise_label, files
        self.names: list[str] = []

    def read(self) -> Iterator[tuple[str, Labels]]:
        """Yield each labelling with what messages call it."""
        origins: list[tuple[str, str]] = []
        for number, source in enumerate(self.sources):
            origin, n_before = _shown(source) if is_path(source) else str(number), len(origins)
            found = read_labellings(source, columns=self._columns, noise_label=self._noise_label, files=self._files)
            with naming(origin if is_path(source) else f"labelling {origin}") if self.sources[1:] else nullcontext():
                for name, labels in found:
                    nameless = self._is_list and not is_path(source) and name == "labels"
                    origins.append((origin, origin if nameless else name))
                    yield f"labelling {quoted(origins[-1][1])}" + f" of {origin}" * is_path(source), labels
            if is_path(source) and self._columns is None and len(origins) == n_before + 1:  # a file to itself
                origins[-1] = origin, PurePosixPath(repr(Location.of(source)).removesuffix(".gz")).stem
        if not origins:
            raise InputError("there are no labellings to compare.")
        self.names = _distinct_names(origins)


def _is_source(item: object) -> bool:
    """Whether an item is a path or an array. Anything else makes the list one labelling, or a 2-D array."""
    return is_path(item) or bool(getattr(item, "shape", ()))


def _shown(path: Any) -> str:
    """Show a path as the user wrote it, unless it is a URL, which may hold credentials."""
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
