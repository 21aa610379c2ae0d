"""Distributed Borůvka: join the blocks' fragments, with tasks searching for the edges that no forest vouches for."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.forests import numbered_throughout, read_edges
from disco_dist.errors import RunError
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.kernels.edges import OPEN, SURE, Edges, contract, joined, least_per_group, no_edges, spanning, take
from disco_dist.kernels.lists import IDLE
from disco_dist.search.interface import Search
from disco_dist.search.rounds import FORESTS, TITLE, Round
from disco_dist.storage.records import WORK, MemoryRecords

ANSWERS = f"{WORK}/answers"
JOINING = f"{WORK}/joining"
# Up to these, all the searches take less time than a cluster needs to schedule the rounds, so one task runs them.
FEW_FRAGMENTS, FEW_BLOCKS, FEW_POINTS = 3000, 16, 2_000_000
FEW_EDGES = 1_000_000  # that need no thinning
MOST_SENT = 1_000_000  # fragments times blocks, for a question that travels with each task and saves it a read


class _Links(NamedTuple):
    """Edges, and the fragments at their ends."""

    source: Indices
    target: Indices
    weight: Floats
    one: Indices
    other: Indices

    def take(self, chosen: Array) -> _Links:
        return _Links._make(field[chosen] for field in self)

    def merged(self, others: _Links) -> _Links:
        """These links and the others, by ascending weight."""
        both = _Links._make(np.concatenate([self[field], others[field]]) for field in range(len(self)))
        return both.take(np.argsort(both.weight))


def join_fragments(search: Search, runner: Runner) -> Edges:
    """Edges that contain the rest of the spanning tree."""
    with progress.stage(TITLE):
        if runner.client is None or not (search.exact.has_short_borders and _has_few_fragments(search.blocks)):
            return _run_rounds(search, runner)
        runner.map(TITLE, _run_rounds_alone, search, [JOINING])
    return Edges(*search.blocks.records.read(JOINING, *Edges._fields))


def _has_few_fragments(blocks: Blocks) -> bool:
    if blocks.records.is_remote or not 1 < len(blocks.numbers) <= FEW_BLOCKS or blocks.n_points > FEW_POINTS:
        return False
    return sum(len(blocks.records.read(f"{FORESTS}/{block}", "floor")[0]) for block in blocks.numbers) <= FEW_FRAGMENTS


def _run_rounds_alone(search: Search, name: str) -> None:
    with Runner(at_once=1) as runner:
        search.blocks.records.write(name, _run_rounds(search, runner)._asdict())


def _run_rounds(search: Search, runner: Runner) -> Edges:
    blocks = search.blocks
    first_fragment, fragment_floor, fragment_size = _number_fragments(blocks)
    if len(fragment_floor) == 1:
        return no_edges()
    fragment_block = np.repeat(blocks.numbers, np.diff(first_fragment))
    link = _linker(blocks, first_fragment, runner)
    candidates = _open_edges(blocks, link, len(fragment_floor))
    component, floor = np.arange(len(fragment_floor), dtype=np.int32), fragment_floor
    answered = blocks.records.finished(ANSWERS)
    accepted: list[Edges] = []

    def ends(links: _Links) -> tuple[Indices, Indices]:
        return component[links.one], component[links.other]

    def lightest(links: _Links) -> Floats:
        return least_per_group(np.tile(links.weight, 2), np.concatenate(ends(links)), len(floor))

    for number in count():
        fate, merged, floor = contract(*ends(candidates), candidates.weight, floor)
        if number and len(floor) == len(merged):
            raise RunError("a Borůvka round merged nothing; please report this, with the data if you can.")
        component = merged[component]
        accepted.append(take(Edges(*candidates[:3]), fate >= SURE))
        if len(floor) == 1:
            break
        candidates = candidates.take(fate == OPEN)
        candidates = candidates.take(np.not_equal(*ends(candidates)))
        limits = lightest(candidates)
        # Every other component merges, so the costliest can sit out.
        sizes = np.bincount(component, fragment_size)
        limits[sizes.argmax()] = IDLE
        # A round's findings are its checkpoint: the rest is replayed from them.
        if str(number) in answered:
            found = Edges(*blocks.records.read(f"{ANSWERS}/{number}", *Edges._fields))
        else:
            is_sent = len(component) * len(blocks.numbers) <= MOST_SENT
            round_ = Round(blocks.records, MemoryRecords() if is_sent else blocks.records, number)
            round_.announce(first_fragment, component, limits, sizes)
            asking = np.unique(fragment_block[fragment_floor < limits[component]]).tolist()
            found = search.lightest_edges(round_, asking, runner)
            blocks.records.write(f"{ANSWERS}/{number}", found._asdict())
        candidates = candidates.merged(link(found))
        floor = np.where(limits == IDLE, floor, lightest(candidates))
        if not search.proves_bounds:  # a find may be lighter than an edge accepted earlier
            accepted.append(found)
    return joined(accepted)


def _number_fragments(blocks: Blocks) -> tuple[Array, Floats, Array]:
    """Each block's first fragment, and each fragment's least bound and size."""
    floors, sizes = zip(*blocks.records.read_each(FORESTS, blocks.numbers, "floor", "fragment_size"), strict=True)
    return np.cumsum([0, *map(len, floors)]), np.concatenate(floors), np.concatenate(sizes)


def _linker(blocks: Blocks, first_fragment: Array, runner: Runner) -> Callable[[Edges], _Links]:
    """A function that adds their fragments to edges. Tasks look them up, unless this process can hold them all."""
    held = None if blocks.in_pieces else numbered_throughout(blocks, "fragment", first_fragment)

    def link(edges: Edges) -> _Links:
        ends = np.concatenate([edges.source, edges.target])
        if held is not None:
            ends = held[ends]
        elif len(ends):
            (own,) = blocks.gather(runner, TITLE, ends, _fragments, is_light=True)
            ends = (own + first_fragment[blocks.block_of(ends)]).astype(np.int32)
        return _Links(*edges, ends[: len(edges.weight)], ends[len(edges.weight) :])

    return link


def _fragments(blocks: Blocks, block: int) -> Indices:
    return blocks.records.view(f"{FORESTS}/{block}", "fragment")[0]


def _open_edges(blocks: Blocks, link: Callable[[Edges], _Links], n_fragments: int) -> _Links:
    """The blocks' open edges, ascending. They are thinned to a forest as they arrive, to bound the memory."""
    forest, waiting, n_waiting = link(no_edges()), [], 0
    for block, edges in enumerate(blocks.records.each(partial(read_edges, blocks, kind="open"), blocks.numbers)):
        waiting.append(edges)
        n_waiting += len(edges.weight)
        if n_waiting > max(n_fragments, FEW_EDGES) or block == blocks.numbers[-1]:
            forest, waiting, n_waiting = forest.merged(link(joined(waiting))), [], 0
            forest = forest.take(spanning(forest.one, forest.other, n_fragments))
    return forest
