"""Records for a second build on the work of a first."""

from collections.abc import Mapping
from dataclasses import dataclass

from disco_dist.arrays import Array
from disco_dist.storage.records import WORK, Records


@dataclass(frozen=True)
class Branch:
    """It has checkpoints of its own, except in the `shared` folders, so it can mistake none of the other's for its."""

    under: Records
    name: str
    shared: tuple[str, ...]

    def _own(self, name: str) -> str:
        is_own = name.startswith(WORK) and not name.startswith(self.shared)
        return f"{WORK}/{self.name}{name.removeprefix(WORK)}" if is_own else name

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        self.under.write(self._own(name), arrays)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return self.under.read(self._own(name), *fields)

    def view(self, name: str, *fields: str) -> tuple[Array, ...]:
        return self.under.view(self._own(name), *fields)

    def write_parts(self, name: str, arrays: Mapping[str, Array], sizes: Array) -> None:
        self.under.write_parts(self._own(name), arrays, sizes)

    def read_part(self, name: str, part: int, *fields: str) -> tuple[Array, ...]:
        return self.under.read_part(self._own(name), part, *fields)

    def has(self, name: str) -> bool:
        return self.under.has(self._own(name))

    def finished(self, folder: str) -> set[str]:
        return self.under.finished(self._own(folder))

    def remove(self, folder: str) -> None:
        self.under.remove(self._own(folder))
