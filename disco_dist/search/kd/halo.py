"""The parts of other blocks that a block's searches can reach, for object storage, where a whole block costs too much.

A block is cut into pages of consecutive points. Those within reach are fetched at once, and get one k-d tree.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.blocks import Blocks
from disco_dist.kernels.threads import slices
from disco_dist.search.interface import OUTLINE
from disco_dist.search.kd.kernels import kdtree
from disco_dist.storage.raw_arrays import page_starts


class Halo(NamedTuple):
    tree: kdtree.KDTree
    position: Indices  # of each of its points
    fields: list[Array]  # likewise
    reaching: Mask  # per leaf of the block


def page_boxes(points: Floats) -> Floats:
    starts = page_starts(len(points))[:-1]
    return np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=1)


def gaps_between(lows: Floats, highs: Floats, box: Floats, blocks: Blocks) -> Floats:
    """The reduced gaps from boxes with these corners to one more, rounded down."""
    steps = (
        np.maximum(low - top, bottom - high).clip(0)
        for low, high, bottom, top in zip(lows.T, highs.T, *box, strict=True)
    )
    return np.asarray(sum(map(blocks.metric.norm.terms, steps)) * (1 - 1e-12))


def halos(
    blocks: Blocks, block: int, own: kdtree.KDTree, radii: Callable[[], Floats], *fields: tuple[str, str]
) -> Iterator[Halo]:
    """Yield the pages within the reduced `radii` of the block's leaves, nearest first and a block's worth at a time.

    `radii` is asked anew each time. `fields` are pairs of a folder of records per block and an array in those.
    """
    boxes, owner = blocks.records.view(OUTLINE, "shapes", "owner")
    gaps = gaps_between(boxes[:, 0], boxes[:, 1], own.boxes[0], blocks)
    first_page = np.searchsorted(owner, blocks.numbers)
    waiting = [page for page in np.argsort(gaps, kind="stable")[::-1].tolist() if owner[page] != block]
    while waiting:
        reach, chosen = radii(), list[int]()
        reaching, asking = np.zeros(len(reach), bool), np.flatnonzero(reach > 0)
        farthest, rim = reach.max(), own._replace(leaves=own.leaves[asking])
        while waiting and len(chosen) < max(1, len(boxes) // len(blocks.numbers)):
            if gaps[page := waiting.pop()] >= farthest:
                waiting.clear()
            elif (is_near := kdtree.leaf_gaps(rim, boxes[page], blocks.metric.norm, farthest) < reach[asking]).any():
                reaching[asking[is_near]] = True
                chosen.append(page)
        if not chosen:
            return
        pages = np.sort(chosen)
        wanted = {other: pages[owner[pages] == other] - first_page[other] for other in np.unique(owner[pages]).tolist()}
        position, points, *others = _fetch(blocks, wanted, ((blocks.folder, "points"), *fields))
        if len(near := np.flatnonzero(gaps_between(points, points, own.boxes[0], blocks) < farthest)):
            tree, order = kdtree.build(points[near])
            yield Halo(tree, position[near[order]], [field[near[order]] for field in others], reaching)


def _fetch(blocks: Blocks, wanted: dict[int, Array], fields: tuple[tuple[str, str], ...]) -> list[Array]:
    """The positions in these pages of each block, and then the fields."""

    def load(asked: tuple[int, str, str]) -> Array:
        other, folder, field = asked
        return blocks.records.read_pages(f"{folder}/{other}", field, wanted[other])

    found, position = list(blocks.records.each(load, [(other, *field) for field in fields for other in wanted])), []
    for other, pages in wanted.items():
        starts = blocks.starts[other] + page_starts(blocks.starts[other + 1] - blocks.starts[other])
        position += [np.arange(*starts[page : page + 2], dtype=np.int32) for page in pages]
    return list(map(np.concatenate, [position, *(found[some] for some in slices(len(found), len(wanted)))]))
