"""The options that decide what a tree is."""

import operator
from dataclasses import dataclass
from typing import Any

from disco_dist.errors import InputError

METRICS = ("euclidean", "cosine", "manhattan", "haversine", "geographic")
METHODS = ("auto", "exact", "approximate")
NAN_POLICIES = ("raise", "omit")
MAX_MIN_POINTS = 1000


@dataclass(frozen=True)
class Settings:
    min_points: int = 5
    metric: str = "euclidean"
    method: str = "auto"
    nan_policy: str = "raise"
    random_state: int = 0

    def __post_init__(self) -> None:
        for name, allowed in (("metric", METRICS), ("method", METHODS), ("nan_policy", NAN_POLICIES)):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} is {getattr(self, name)!r}; it must be one of {', '.join(allowed)}.")
        object.__setattr__(self, "min_points", whole_number("min_points", self.min_points, 1, MAX_MIN_POINTS))
        object.__setattr__(self, "random_state", whole_number("random_state", self.random_state, 0, 2**32 - 1))


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least:,} to {most:,}.")
    return operator.index(value)
