"""Names for the array types in signatures."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Mask = NDArray[np.bool_]


def end_to_end(parts: Iterable[Iterable[Any]]) -> list[Any]:
    """Join tuples of arrays, field by field."""
    return [np.concatenate(field) for field in zip(*parts, strict=True)]
