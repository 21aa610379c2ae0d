"""The options that decide what a tree is."""

import math
import operator
from dataclasses import dataclass
from numbers import Real
from typing import Any

from disco_dist.errors import InputError

METRICS = ("euclidean", "cosine", "correlation", "manhattan", "hamming", "haversine", "geographic", "precomputed")
METRIC_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
METHODS = ("auto", "exact", "approximate")
NAN_POLICIES = ("raise", "omit")
MAX_MIN_POINTS = 1000
MOST_PCA_COLUMNS = 2048  # a task holds a few matrices of their square


@dataclass(frozen=True)
class Settings:
    min_points: int
    metric: str
    method: str
    nan_policy: str
    random_state: int
    tolerance: float = 0.001  # trees of release 0.1 state none
    standardize: bool = False
    pca: int | None = None

    @property
    def is_reduced(self) -> bool:
        return self.standardize or self.pca is not None


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least:,} to {most:,}.")
    return operator.index(value)


def real_number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most or value == math.inf:
        allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} is {value!r}; it must be a finite number {allowed}.")
    return float(value)
