"""The labellings of a run: read and checked before the costly work, and never too many in memory."""

from collections.abc import Callable, Iterable, Iterator

from disco_dist.inputs.types import Labels

KEPT_BYTES = 256 << 20


class Labellings:
    """Can be gone through any number of times. Those that are too many to keep are read again."""

    def __init__(self, read: Callable[[], Iterable[tuple[str, Labels]]]) -> None:
        """`read` gives each labelling with what messages call it."""
        self._read = read
        self._kept: list[tuple[str, Labels]] | None = []
        for name, labels in read():
            if self._kept is not None and len(self._kept) * labels.codes.nbytes <= KEPT_BYTES:
                self._kept.append((name, labels))
            else:
                self._kept = None

    @classmethod
    def of(cls, **named: Labels) -> "Labellings":
        return cls(named.items)

    def items(self) -> Iterator[tuple[str, Labels]]:
        return iter(self._read() if self._kept is None else self._kept)

    def __iter__(self) -> Iterator[Labels]:
        return (labels for _, labels in self.items())

    def __bool__(self) -> bool:
        return self._kept != []
