"""Exact neighbours over many blocks, in which each pair of blocks meets once and both gain.

In the first wave a block meets itself, and in the later ones the blocks that follow it round a circle. What it finds
for those is left as offers, which they take up in the next wave. Each wave is as long as all before it, and starts
from their shorter lists, so its offers number a few per point however many blocks there are.
"""

from collections.abc import Callable

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.blocks import Blocks
from disco_dist.kernels.cells import cell_join
from disco_dist.kernels.cells.cell_block import CellBlock
from disco_dist.kernels.cells.cell_index import Cells
from disco_dist.kernels.lists import Lists, merge_offers
from disco_dist.storage.records import WORK

FIRST_PARTNERS = 2
OFFERS = ("offered_to", "offered_at", "offered")


def folder(wave: int) -> str:
    return f"{WORK}/wave-{wave}"


def count_waves(blocks: Blocks) -> int:
    return 1 + (-(-(len(blocks.numbers) // 2) // FIRST_PARTNERS) - 1).bit_length() + (len(blocks.numbers) > 1)


def _steps(blocks: Blocks, wave: int) -> range:
    """How far round the circle a block's partners lie."""
    last = FIRST_PARTNERS * 2**wave // 2 if wave else 0
    return range(1 if wave == 1 else last // 2 + 1, min(last, len(blocks.numbers) // 2) + 1)


def lists_after(blocks: Blocks, wave: int, block: int) -> Lists:
    lists = Lists(*blocks.records.read(f"{folder(wave)}/{block}", "distances", "neighbours")).copy()
    for place, step in enumerate(_steps(blocks, wave)):
        name = f"{folder(wave)}/{(block - step) % len(blocks.numbers)}"
        start, stop = blocks.records.read(name, "starts")[0][place : place + 2]
        if start < stop:
            offers = (field[start:stop].copy() for field in blocks.records.view(name, *OFFERS))
            merge_offers(lists.distances, lists.neighbours, *offers)
    return lists


def run_wave(
    blocks: Blocks,
    wave: int,
    block: int,
    lists: Lists,
    cells: Callable[[int], Cells],
    index: Callable[[int], CellBlock],
) -> None:
    """`lists` are the block's so far."""
    ours, span, manhattan = index(block).as_party(lists), blocks.span(block), blocks.geometry.manhattan
    offers: list[tuple[Array, Array, Array]] = [(np.empty(0, np.int32), np.empty(0), np.empty(0, np.int32))]
    for step in _steps(blocks, wave):
        offers.append(offers[0])
        if 2 * step == len(blocks.numbers) and block >= step:  # the opposite block does this pair
            continue
        other = (block + step) % len(blocks.numbers)
        name, gaps = f"{folder(wave - 1)}/{other}", cell_join.shell_gaps(ours.cells, cells(other), manhattan)
        if (gaps < np.maximum(ours.balls[:, None], *blocks.records.read(name, "balls"))).any():
            theirs = Lists(*blocks.records.view(name, "distances", "neighbours")).copy()
            cell_join.join_between(ours, index(other).as_party(theirs), gaps, manhattan)
            found = (span.start <= theirs.neighbours) & (theirs.neighbours < span.stop)
            offers[-1] = np.nonzero(found)[0].astype(np.int32), theirs.distances[found], theirs.neighbours[found]
    record = dict(zip(OFFERS, map(np.concatenate, zip(*offers, strict=True)), strict=True))
    record |= {"starts": np.cumsum([len(offer[0]) for offer in offers]), "balls": ours.balls}
    blocks.records.write(
        f"{folder(wave)}/{block}", record | {"distances": lists.distances, "neighbours": lists.neighbours}
    )
