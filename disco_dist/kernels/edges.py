"""Weighted edges, union-find, and the steps of Borůvka's algorithm that need no geometry."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.kernels.jit import inlined, kernel


class Edges(NamedTuple):
    source: Indices
    target: Indices
    weight: Floats


def no_edges(count: int = 0) -> Edges:
    return Edges(np.full(count, -1, np.int32), np.full(count, -1, np.int32), np.full(count, np.inf))


def take(edges: Edges, chosen: Array) -> Edges:
    places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp, copy=False)
    return Edges(edges.source.take(places), edges.target.take(places), edges.weight.take(places))


def joined(parts: Iterable[Edges]) -> Edges:
    return Edges(*(np.concatenate(field) for field in zip(no_edges(), *parts, strict=True)))


def by_weight(edges: Edges) -> Edges:
    return take(edges, np.argsort(edges.weight))


@inlined
def find(parent: Indices, node: int) -> int:
    while parent[np.uint32(node)] != node:
        above = parent[np.uint32(parent[np.uint32(node)])]
        parent[np.uint32(node)] = above
        node = above
    return node


@inlined
def unite(parent: Indices, one: int, other: int) -> bool:
    """Join two sets under the lower root, which `renumber` relies on. False if they were one already."""
    one, other = find(parent, one), find(parent, other)
    parent[np.uint32(max(one, other))] = min(one, other)
    return one != other


@kernel
def renumber(parent: Indices) -> int:
    """Turn parents into set numbers from 0, in place, and return the number of sets."""
    count = 0
    for node in range(len(parent)):
        above = parent[node]
        parent[node] = count if above == node else parent[np.uint32(above)]
        count += above == node
    return count


@kernel
def spanning(one: Indices, other: Indices, count: int) -> Mask:
    """Which edges, taken in order, close no cycle among `count` nodes."""
    parent = np.arange(count, dtype=np.int32)
    kept = np.empty(len(one), np.bool_)
    for edge in range(len(one)):
        kept[edge] = unite(parent, one[edge], other[edge])
    return kept


INTERNAL, OPEN, SURE, SEALED = range(4)


@kernel
def contract(one: Indices, other: Indices, weight: Floats, floor: Floats) -> tuple[Array, Indices, Floats]:
    """Merge components along every edge that is provably the lightest to leave one of them.

    Edges ascend by weight. No edge that is missing here leaves component c below `floor[c]`. An end of -1 lies
    in another block and is never merged. Returns each edge's fate, each component's new number, and the new floors.

    An edge that merges is SURE, or SEALED if it is the lightest to leave both ends: then it is a merge of the
    dendrogram as well.
    """
    floor = floor.copy()
    parent = np.arange(len(floor), dtype=np.int32)
    fate = np.full(len(weight), OPEN, np.uint8)
    for edge in range(len(weight)):
        if min(one[edge], other[edge]) < 0:
            inner = find(parent, max(one[edge], other[edge]))
            floor[inner] = min(floor[inner], weight[edge])
            continue
        this, that = find(parent, one[edge]), find(parent, other[edge])
        if this == that:
            fate[edge] = INTERNAL
        elif weight[edge] <= max(floor[this], floor[that]):
            # A lighter edge that was left open would have a floor below it at both ends, so there is none.
            fate[edge] = SEALED if weight[edge] <= min(floor[this], floor[that]) else SURE
            parent[max(this, that)] = min(this, that)
            floor[min(this, that)] = min(floor[this], floor[that])
    return fate, parent, least_per_group(floor, parent, renumber(parent))


@kernel
def least_per_group(values: Floats, group: Indices, count: int) -> Floats:
    least = np.full(count, np.inf)
    for member in range(len(values)):
        least[group[member]] = min(least[group[member]], values[member])
    return least


@kernel
def lightest_per_group(edges: Edges, group: Indices, count: int) -> Edges:
    """The first lightest edge of each group. Edges with target -1 are absent, in the result too."""
    best = Edges(np.full(count, -1, np.int32), np.full(count, -1, np.int32), np.full(count, np.inf))
    for edge in range(len(group)):
        own = np.uint32(group[edge])
        if edges.target[edge] >= 0 and edges.weight[edge] < best.weight[own]:
            best.source[own], best.target[own] = edges.source[edge], edges.target[edge]
            best.weight[own] = edges.weight[edge]
    return best


@kernel
def merge_along(best: Edges, component: Indices) -> tuple[Mask, int]:
    """Merge each component along its lightest edge, updating `component`. Returns the edges used and the new count.

    A cycle among lightest edges has equal weights all round, so dropping any one of its edges is safe.
    """
    parent = np.arange(len(best.weight), dtype=np.int32)
    used = np.zeros(len(parent), np.bool_)
    for own in range(len(parent)):
        if best.target[own] >= 0:
            used[own] = unite(parent, own, component[best.target[own]])
    count = renumber(parent)
    for node in range(len(component)):
        component[node] = parent[np.uint32(component[node])]
    return used, count
