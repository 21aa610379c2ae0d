"""Distributed Borůvka: join the blocks' fragments, with tasks searching for the edges that no forest vouches for."""

from itertools import count

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.block_forests import numbered_throughout, read_edges
from disco_dist.building.blocks import Blocks
from disco_dist.building.rounds import FORESTS, TITLE, Round
from disco_dist.building.search.interface import Search
from disco_dist.errors import RunError
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.kernels.lists import IDLE
from disco_dist.kernels.tree.edges import (
    OPEN,
    SURE,
    Edges,
    by_weight,
    contract,
    joined,
    least_per_group,
    no_edges,
    spanning,
    take,
)
from disco_dist.storage.records import WORK, Overlay

ANSWERS = f"{WORK}/answers"
JOINING = f"{WORK}/joining"
# Up to these, all the searches take less time than a cluster needs to schedule the rounds, so one task runs them.
FEW_FRAGMENTS, FEW_BLOCKS, FEW_POINTS = 3000, 16, 2_000_000


def join_fragments(search: Search, runner: Runner) -> Edges:
    """Edges that contain the rest of the spanning tree."""
    with progress.phase(TITLE):
        if runner.client is None or not (search.is_local and _has_short_borders(search.blocks)):
            return _run_rounds(search, runner)
        runner.map(TITLE, _run_rounds_alone, search, [JOINING])
    return Edges(*search.blocks.records.read(JOINING, *Edges._fields))


def _has_short_borders(blocks: Blocks) -> bool:
    if not 1 < len(blocks.numbers) <= FEW_BLOCKS or blocks.n_points > FEW_POINTS:
        return False
    return sum(len(blocks.records.read(f"{FORESTS}/{block}", "floor")[0]) for block in blocks.numbers) <= FEW_FRAGMENTS


def _run_rounds_alone(search: Search, name: str) -> None:
    records = search.blocks.records
    with Runner(at_once=1) as runner:
        edges = _run_rounds(search.with_blocks(records=Overlay(under=records)), runner)
    records.write(name, edges._asdict())


def _run_rounds(search: Search, runner: Runner) -> Edges:
    blocks = search.blocks
    fragment, first_fragment, fragment_floor, fragment_size = _number_fragments(blocks)
    if len(fragment_floor) == 1:
        return no_edges()
    fragment_block = np.repeat(blocks.numbers, np.diff(first_fragment))
    candidates = _open_edges(blocks, fragment, len(fragment_floor))
    component, floor = np.arange(len(fragment_floor), dtype=np.int32), fragment_floor
    answered = blocks.records.finished(ANSWERS)
    accepted: list[Edges] = []

    def ends(edges: Edges) -> tuple[Indices, Indices]:
        return component[fragment[edges.source]], component[fragment[edges.target]]

    def lightest(edges: Edges) -> Floats:
        return least_per_group(np.tile(edges.weight, 2), np.concatenate(ends(edges)), len(floor))

    for number in count():
        fate, merged, floor = contract(*ends(candidates), candidates.weight, floor)
        if number and len(floor) == len(merged):
            raise RunError("a Borůvka round merged nothing; please report this, with the data if you can.")
        component = merged[component]
        accepted.append(take(candidates, fate >= SURE))
        if len(floor) == 1:
            break
        candidates = take(candidates, fate == OPEN)
        candidates = take(candidates, np.not_equal(*ends(candidates)))
        limits = lightest(candidates)
        # Every other component merges, so the costliest can sit out.
        sizes = np.bincount(component, fragment_size)
        limits[sizes.argmax()] = IDLE
        # A round's findings are its checkpoint: the rest is replayed from them.
        if str(number) in answered:
            found = Edges(*blocks.records.read(f"{ANSWERS}/{number}", *Edges._fields))
        else:
            round_ = Round(blocks.records, number)
            round_.announce(first_fragment, component, limits, sizes)
            asking = np.unique(fragment_block[fragment_floor < limits[component]]).tolist()
            found = search.lightest_edges(round_, asking, runner)
            blocks.records.write(f"{ANSWERS}/{number}", found._asdict())
        candidates = by_weight(joined([candidates, found]))
        floor = np.where(limits == IDLE, floor, lightest(candidates))
        if blocks.approximate:  # a find may be lighter than an edge accepted earlier
            accepted.append(found)
    return joined(accepted)


def _number_fragments(blocks: Blocks) -> tuple[Indices, Array, Floats, Array]:
    """Each point's fragment, each block's first fragment, and each fragment's least bound and size."""
    floors, sizes = zip(
        *(blocks.records.read(f"{FORESTS}/{block}", "floor", "fragment_size") for block in blocks.numbers), strict=True
    )
    first_fragment = np.cumsum([0, *map(len, floors)])
    return (
        numbered_throughout(blocks, "fragment", first_fragment),
        first_fragment,
        np.concatenate(floors),
        np.concatenate(sizes),
    )


def _open_edges(blocks: Blocks, fragment: Indices, n_fragments: int) -> Edges:
    """Ascending. Thinned to a forest as they arrive, so that this process never holds the whole graph."""
    held: list[Edges] = []
    for block in blocks.numbers:
        held.append(read_edges(blocks, block, "open"))
        if block == blocks.numbers[-1] or sum(len(edges.weight) for edges in held) > 2 * n_fragments:
            edges = by_weight(joined(held))
            held = [take(edges, spanning(fragment[edges.source], fragment[edges.target], n_fragments))]
    return held[0]
