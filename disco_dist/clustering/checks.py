"""Checks of the clusterers' arguments."""

from disco_dist.errors import InputError
from disco_dist.tree import Tree


def check_tree(tree: object) -> None:
    if not isinstance(tree, Tree):
        raise InputError(f"expected a Tree but got {type(tree).__name__}; pass build_tree(X) or open_tree(store).")
