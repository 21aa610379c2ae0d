"""A cached property for objects that threads share."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class computed_once(cached_property[Value]):
    """Since Python 3.12, `cached_property` lets every thread that asks compute a value of its own."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        super().__init__(compute)
        self._turn = threading.RLock()  # not on the instance, which could then not be pickled

    def __get__(self, instance: Any, owner: type[Any] | None = None) -> Any:
        with self._turn:
            return super().__get__(instance, owner)
