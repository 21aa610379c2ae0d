"""Several named arrays in one input: a .npz file or a Zarr group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import Matrix
from disco_dist.inputs.messages import listing, quoted

_USUAL_POINTS_NAMES = ("points", "X")
_USUAL_LABELS_NAMES = ("labels", "y")


@dataclass(frozen=True)
class Bundle:
    name: str
    shapes: dict[str, tuple[int, ...]]
    open_member: Callable[[str], Matrix]

    def member(self, name: str) -> Matrix:
        if name not in self.shapes:
            raise InputError(f"{self.name} has no array {quoted(name)}; {self._contents()}.")
        return self.open_member(name)

    def points(self, label_names: Sequence[str]) -> Matrix:
        """The array that is evidently the points."""
        others = [name for name in self.shapes if name not in label_names]
        candidates = (
            [name for name in _USUAL_POINTS_NAMES if name in others]
            or [name for name in others if len(self.shapes[name]) == 2]
            or others
        )
        if len(candidates) != 1:
            raise InputError(
                f"{self.name} does not say which array is the points; {self._contents()}. "
                f"Name one, as in {self.name}/NAME."
            )
        return self.open_member(candidates[0])

    def labellings(self) -> list[str]:
        """The names of the arrays that may be labels."""
        vectors = [name for name, shape in self.shapes.items() if shape and shape[1:] in ((), (1,))]
        candidates = [name for name in vectors if name.startswith("label")] or vectors or list(self.shapes)
        if not candidates:
            raise InputError(f"{self.name} holds no arrays.")
        return candidates

    def labels(self) -> Matrix:
        """The array that is evidently the labels."""
        candidates = [name for name in _USUAL_LABELS_NAMES if name in self.shapes][:1] or self.labellings()
        if len(candidates) != 1:
            raise InputError(
                f"{self.name} does not say which array is the labels; {self._contents()}. Name one with --label-column."
            )
        return self.open_member(candidates[0])

    def _contents(self) -> str:
        return f"it holds {listing(sorted(self.shapes)) or 'no arrays'}"
