"""DISCO, the score for density-based clusterings with noise, for millions of points."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from disco_dist.errors import InputError, RunError, StoreError
from disco_dist.version import __version__

if TYPE_CHECKING:
    from disco_dist.api import build_tree, disco_samples, disco_score, open_tree
    from disco_dist.result import Result, open_result
    from disco_dist.tree import Tree

# Imported on first use, so that `disco-dist --help` loads no numeric library.
_HOMES = {
    "Result": "result",
    "Tree": "tree",
    "build_tree": "api",
    "disco_samples": "api",
    "disco_score": "api",
    "open_result": "result",
    "open_tree": "api",
}

__all__ = [
    "InputError",
    "Result",
    "RunError",
    "StoreError",
    "Tree",
    "__version__",
    "build_tree",
    "disco_samples",
    "disco_score",
    "open_result",
    "open_tree",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
