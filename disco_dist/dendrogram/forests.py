"""Reduce each block's share of the mutual-reachability graph to a forest, and settle what the block can alone.

Each point gets a bound: no edge of its own that the forest does not account for is lighter. Forest edges that the
bounds vouch for are sure, and join the points into fragments. The rest stay open for the global rounds.
Most sure edges are sealed too: nothing outside can come between their ends, so for a whole dendrogram they are built
into subtrees here.
"""

from functools import partial

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.kernels import merges
from disco_dist.dendrogram.kernels.merges import Subtrees
from disco_dist.kernels.edges import OPEN, SEALED, SURE, Edges, by_weight, contract, no_edges, take
from disco_dist.search.interface import Search
from disco_dist.search.rounds import FORESTS
from disco_dist.search.stages import BlockStage


def read_edges(blocks: Blocks, block: int, kind: str) -> Edges:
    """A block's "sure" or "open" edges."""
    return Edges(*blocks.records.read(f"{FORESTS}/{block}", *(f"{kind}_{field}" for field in Edges._fields)))


def read_subtrees(blocks: Blocks, block: int) -> Subtrees:
    return Subtrees(*blocks.records.view(f"{FORESTS}/{block}", *Subtrees._fields))


def numbered_throughout(blocks: Blocks, field: str, firsts: Array) -> Indices:
    """Every point's "fragment" or "subtree", with each block's numbers counting from its entry in `firsts`."""
    numbers = np.empty(blocks.n_points, np.int32)
    for block, (own,) in enumerate(
        blocks.records.each(lambda block: blocks.records.view(f"{FORESTS}/{block}", field), blocks.numbers)
    ):
        np.add(own, int(firsts[block]), out=numbers[blocks.span(block)])
    return numbers


def _build_forest(search: Search, block: int) -> None:
    blocks, (forest, bound, is_whole, kept) = search.blocks, search.forest(block)
    forest, span = by_weight(forest), blocks.span(block)
    record: dict[str, Array] = {"bound": bound, **kept}
    if is_whole:
        sealed, sure, still_open = forest, no_edges(), no_edges()
        fragment, floor = np.zeros(len(bound), np.int32), bound[:1]
    else:
        one, other = (np.where((span.start <= end) & (end < span.stop), end - span.start, -1) for end in forest[:2])
        fate, fragment, floor = contract(one, other, forest.weight, bound)
        # Unproven bounds may be wrong, so that a lighter edge still turns up. Pieces are built from edges alone.
        if not search.proves_bounds or blocks.in_pieces:
            fate[fate == SEALED] = SURE
        sealed = take(Edges(one, other, forest.weight), fate == SEALED)
        sure, still_open = take(forest, fate == SURE), take(forest, fate == OPEN)
    if not blocks.in_pieces:
        weights = blocks.metric.to_distance(sealed.weight)
        subtrees, subtree = merges.subtrees(sealed._replace(weight=weights), blocks.rows(block))
        record |= subtrees._asdict() | {"subtree": subtree}
    record |= {"fragment": fragment, "floor": floor, "fragment_size": np.bincount(fragment)}
    for kind, edges in (("sure", sure), ("open", still_open)):
        record |= {f"{kind}_{field}": values for field, values in edges._asdict().items()}
    reported = "floor", "fragment_size", *(f"open_{field}" for field in Edges._fields)
    blocks.records.write(f"{FORESTS}/{block}", record, reported=reported, paged=["fragment"])


def stage(search: Search) -> BlockStage:
    return BlockStage("block forests", partial(_build_forest, search), FORESTS)
