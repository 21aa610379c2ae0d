"""Checks of the clusterers' arguments."""

import math
from numbers import Real
from typing import Any

from disco_dist.errors import InputError
from disco_dist.tree import Tree


def check_tree(tree: object) -> None:
    if not isinstance(tree, Tree):
        raise InputError(f"expected a Tree but got {type(tree).__name__}; pass build_tree(X) or open_tree(store).")


def real_number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most or value == math.inf:
        allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} is {value!r}; it must be a finite number {allowed}.")
    return float(value)
