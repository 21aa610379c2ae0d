"""One pass of the neighbour search, in about n^1.5 steps however many blocks there are, after PiPNN (arXiv 2602.21247).

Each point joins the leaves of its nearest leaders, more of them near a border, and all pairs in a leaf are multiplied.
A task takes a group of leaves, whose points reach it by a shuffle, and sends back what it finds as offers. The groups
take turns, which bounds the scratch space, and each turn starts from the shorter lists of the last.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from disco_dist.arrays import Array, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.codes import group_by
from disco_dist.kernels.lists import Lists, merge_offers
from disco_dist.search.approximate import passes
from disco_dist.search.approximate.audit import exact_lists, relative_errors
from disco_dist.search.approximate.kernels import leaf_join
from disco_dist.search.approximate.passes import PassPlan
from disco_dist.search.kernels import regions
from disco_dist.search.products.kernels.cell_index import CELL, START
from disco_dist.search.products.kernels.cell_search import hide_copies
from disco_dist.search.products.product_search import ProductSearch
from disco_dist.search.stages import BlockStage, lists_stage, run_per_block
from disco_dist.storage.records import Shuffle

TITLE = "Neighbours"
COPIES_PER_TURN = 2  # of a point, at most, on average
AMPLE_GROUP, LEADERS_PER_REGION = 250_000, 16
SPARSEST, MOST_SPARSEST_SHARE, TOLERANCE = 2500, 0.1, 0.001  # fewer at a wider one
NOISE_RADII, NOISE_TOLERANCES, MOST_NOISE_SHARE = 4, 2, 0.25  # times the median radius; the audit sees a larger share


@dataclass(frozen=True)
class _Turn:
    """Every `n_turns`-th group from `number` on, so that each block sends about as much in each turn."""

    blocks: Blocks
    list_width: int
    number: int
    n_turns: int = 1
    n_groups: int = 0

    @property
    def folder(self) -> str:
        return f"{passes.folder(self.blocks)}/turn-{self.number}"

    @property
    def groups(self) -> range:
        return range(len(range(self.number, self.n_groups, self.n_turns)) if self.number >= 0 else 0)

    @property
    def members(self) -> Shuffle:
        return Shuffle(self.blocks.records, f"{self.folder}/members", len(self.blocks.numbers))

    @property
    def offers(self) -> Shuffle:
        return Shuffle(self.blocks.records, f"{self.folder}/offers", len(self.groups))

    def lists_after(self, block: int) -> Lists:
        """Merging twice changes nothing, so it may go on in the arrays of a record that is held in memory."""
        lists = Lists(*self.blocks.records.read(f"{self.folder}/lists/{block}", "distances", "neighbours"))
        for offers in self.offers.parcels(block):
            # They ascend by row, so threads can share them out.
            cuts = np.searchsorted(offers[0], offers[0][:: len(offers[0]) // threads.allowed() + 1])
            shares = zip(*(np.split(field, cuts[1:]) for field in offers), strict=True)
            threads.each(lambda share: merge_offers(lists.distances, lists.neighbours, *share), shares)
        return lists


def search_leaves(search: ProductSearch, runner: Runner, threads_per_task: int) -> None:
    """Write the lists of this pass. Each of a task's threads holds a group."""
    blocks, records, folder = search.blocks, search.blocks.records, passes.folder(search.blocks)
    if not records.had(f"{folder}/groups"):
        run_per_block(blocks, runner, BlockStage(TITLE, partial(_assign, search), f"{folder}/joined"))
        _form_groups(blocks, threads_per_task)
    n_turns, n_groups = records.read(f"{folder}/groups", "counts")[0].tolist()
    for number in range(len(records.finished(f"{folder}/done")), n_turns):
        turn = _Turn(blocks, search.list_width, number, n_turns, n_groups)
        run_per_block(blocks, runner, BlockStage(TITLE, partial(_send, turn), turn.members.folder))
        offered = records.finished(turn.offers.folder)
        bundles = runner.bundles((own for own in turn.groups if str(own) not in offered), None if runner.client else 1)
        runner.map(TITLE, threads.each, partial(_join_group, turn), bundles)
        records.write(f"{folder}/done/{number}", {})
        records.remove(turn.members.folder, replace(turn, number=number - 1).folder)
    last = _Turn(blocks, search.list_width, n_turns - 1, n_turns, n_groups)
    if not records.had(f"{folder}/mended"):
        _search_sparsest(search, last, runner)
    run_per_block(blocks, runner, lists_stage(blocks, partial(_mended, last)))


def _assign(search: ProductSearch, block: int) -> None:
    """Choose the leaves of a block's points, and start their lists."""
    blocks = search.blocks
    points, plan, cells, width = blocks.points(block), PassPlan.read(blocks), search.cells(block), search.list_width
    cuts = cells.shells[1:, START][np.diff(cells.shells[:, CELL]) > 0]
    leaves, remoteness = passes.nearest_leaders(blocks, points, plan.most_leaves, cuts)
    leaves[remoteness > plan.reach] = -1
    del remoteness
    lists = replace(blocks, audit_pass=blocks.audit_pass - 1).lists(block) if blocks.audit_pass else None
    # Most of a heap of duplicates can stay at home, with the copies before them as neighbours.
    alike = np.zeros(len(points)), np.zeros(len(points), np.int32)
    leaves[copies := np.flatnonzero(hide_copies(points, *alike, cells.radius, width))] = -1
    if lists is None:
        lists = Lists.empty(len(points), width)
        lists.distances[:, 0], lists.neighbours[:, 0] = 0, blocks.starts[block] + np.arange(len(points))
        lists.distances[copies], lists.neighbours[copies] = 0, blocks.starts[block] + copies[:, None] - np.arange(width)
    blocks.records.write(f"{_Turn(blocks, 0, -1).folder}/lists/{block}", vars(lists))
    sizes = np.bincount(leaves.ravel() + 1)[1:]
    joined: dict[str, Array] = {"used": np.flatnonzero(sizes), "sizes": sizes[sizes > 0], "leaves": leaves}
    blocks.records.write(f"{passes.folder(blocks)}/joined/{block}", joined, reported=("used", "sizes"))


def _form_groups(blocks: Blocks, at_once: int) -> None:
    """Group the leaves whose leaders lie close together, since a point is sent only once to each group."""
    records, folder = blocks.records, passes.folder(blocks)
    (leaders,) = records.read(f"{folder}/leaders", "points")
    sizes, capacity = np.zeros(len(leaders), np.int64), int(np.diff(blocks.starts).max()) // at_once + 1
    for used, own in records.read_each(f"{folder}/joined", blocks.numbers, "used", "sizes"):
        sizes[used] += own
    stride = (-(-sizes // capacity)).clip(1)  # a leaf that no task could hold is thinned
    sizes //= stride
    cuts = regions.fit(leaders, -(-len(leaders) // LEADERS_PER_REGION), along_axes=False)
    order, group = regions.sort_by_region(leaders, cuts)[0], np.empty(len(leaders), np.int32)
    n_turns = (total := int(sizes.sum()) or 1) // (COPIES_PER_TURN * blocks.n_points) + 1
    wanted = -(-total // (min(capacity, AMPLE_GROUP) * n_turns * at_once)) * n_turns * at_once  # so no thread idles
    group[order] = np.unique_inverse((np.cumsum(sizes[order]) - sizes[order]).clip(0, total - 1) * wanted // total)[1]
    counts = np.array([min(n_groups := int(group.max()) + 1, n_turns), n_groups])
    records.write(f"{folder}/groups", {"group": group, "stride": stride, "counts": counts})


def _send(turn: _Turn, block: int) -> None:
    blocks, folder = turn.blocks, passes.folder(turn.blocks)
    lists = replace(turn, number=turn.number - 1).lists_after(block)
    blocks.records.write(f"{turn.folder}/lists/{block}", vars(lists))
    group, stride = blocks.records.view(f"{folder}/groups", "group", "stride")
    (leaves,) = blocks.records.view(f"{folder}/joined/{block}", "leaves")
    places = np.flatnonzero(np.append(group % turn.n_turns == turn.number, False)[leaves])
    row, leaf = (places // leaves.shape[1]).astype(np.int32), leaves.ravel()[places]
    receiver = np.where((row + blocks.starts[block]) % stride[leaf], -1, group[leaf] // turn.n_turns)
    order, n_members = group_by(receiver.astype(np.int32), len(turn.groups))
    row, leaf, receiver = row[order], leaf[order], receiver[order]
    is_first = (np.diff(row, prepend=-1) != 0) | (np.diff(receiver, prepend=-1) != 0)
    sent, n_sent = row[is_first], np.bincount(receiver[is_first], minlength=len(turn.groups))
    member = (np.cumsum(is_first) - 1 - (np.cumsum(n_sent) - n_sent)[receiver]).astype(np.int32)
    n_points = n_sent * (not _takes_own_points(blocks))
    points = threads.take_rows(blocks.points(block), sent[: n_points.sum()])
    arrays = points, sent + blocks.starts[block], *(np.take(field, sent, axis=0) for field in vars(lists).values())
    turn.members.send(block, [*arrays, leaf, member], [n_points, n_sent, n_sent, n_sent, n_members, n_members])


def _takes_own_points(blocks: Blocks) -> bool:
    """Whether all the points are at hand, so that a group need not be sent a copy."""
    return blocks.in_memory or (len(blocks.numbers) == 1 and not blocks.records.is_remote)


def _join_group(turn: _Turn, group: int) -> None:
    blocks, parcels = turn.blocks, list(turn.members.parcels(group))
    firsts = np.cumsum([0, *(len(parcel[1]) for parcel in parcels)]).tolist()
    parcels = [(*parcel[:-1], parcel[-1] + first) for parcel, first in zip(parcels, firsts, strict=False)]
    points, position, distances, known, leaf, member = end_to_end(parcels)
    del parcels
    if _takes_own_points(blocks):
        points = np.empty((len(position), points.shape[1]), points.dtype)
        for block, (start, stop) in enumerate(pairwise(firsts)):
            np.take(blocks.points(block), position[start:stop] - blocks.starts[block], 0, points[start:stop], "clip")
    lists = Lists(distances, known.copy())
    order, sizes = group_by(leaf, int(leaf.max(initial=0)) + 1)
    leaf_join.join(points, position, np.split(member[order], np.cumsum(sizes[sizes > 0])), lists, blocks.metric.norm)
    # Insertion keeps the known neighbours in their order, so one walk along the lists tells which are new.
    is_found, next_known = np.empty(known.shape, bool), np.arange(0, known.size, known.shape[1])
    for rank in range(known.shape[1]):
        is_found[:, rank] = lists.neighbours[:, rank] != known.take(next_known)
        next_known += ~is_found[:, rank]
    counts, home = is_found.sum(axis=1), blocks.block_of(position)
    offered_to = np.repeat((position - np.array(blocks.starts)[home]).astype(np.int32), counts)
    sizes = np.bincount(home, counts, len(blocks.numbers)).astype(np.int64)
    turn.offers.send(group, [offered_to, lists.distances[is_found], lists.neighbours[is_found]], sizes)


def _search_sparsest(search: ProductSearch, last: _Turn, runner: Runner) -> None:
    """Search exactly from the points whose lists are short, and from the sparsest, which are too few for an audit.

    Paths between clusters lead through those, so one error there can move every b of a cluster. If they lie in noise
    and were far off, all the noise searches: paths take its densest parts, and the audit's mean drowns its errors.
    """
    blocks, tolerance, noise_from = search.blocks, search.blocks.settings.tolerance, np.zeros(1)
    few = int(min(SPARSEST * min(1, TOLERANCE / tolerance), MOST_SPARSEST_SHARE * blocks.n_points))
    for count in (few, int(MOST_NOISE_SHARE * blocks.n_points)):
        positions, limits, radii, medians = end_to_end(runner.map(TITLE, _sparsest, (last, count + 1), blocks.numbers))
        exact_from = np.maximum(np.sort(np.where(limits < np.inf, radii, 0))[-count - 1 :][:1], noise_from)
        positions, limits, radii = (at[(radii > exact_from) | (limits == np.inf)] for at in (positions, limits, radii))
        found = exact_lists(search, runner, TITLE, positions, limits * (1 + 1e-9), search.list_width)
        errors = relative_errors(blocks, radii, found.distances[:, passes.audited_depth(blocks) - 1])[limits < np.inf]
        noise_from = blocks.metric.norm.terms(np.array([NOISE_RADII])) * np.median(medians)
        if exact_from <= noise_from or errors.sum() <= NOISE_TOLERANCES * tolerance * len(errors):
            break
    blocks.records.write(f"{passes.EXACT_FROM}/{blocks.audit_pass}", {"radius": exact_from})
    blocks.records.write(f"{passes.folder(blocks)}/mended", {"positions": positions, **vars(found)})


def _sparsest(shared: tuple[_Turn, int], block: int) -> tuple[Array, ...]:
    """A block's short lists and sparsest others: positions, limits and reduced radii; and its median radius."""
    turn, count = shared
    distances = turn.lists_after(block).distances
    radii, is_short = distances[:, passes.audited_depth(turn.blocks) - 1], distances[:, -1] == np.inf
    count = min(len(radii), count + int(is_short.sum()))
    places = np.sort(np.argpartition(np.where(is_short, np.inf, radii), -count)[-count:])
    return turn.blocks.starts[block] + places, distances[places, -1], radii[places], np.median(radii, keepdims=True)


def _mended(turn: _Turn, block: int) -> Lists:
    blocks, lists = turn.blocks, turn.lists_after(block)
    positions, *exact = blocks.records.view(f"{passes.folder(blocks)}/mended", "positions", "distances", "neighbours")
    here = blocks.block_of(positions) == block
    places = (positions[here] - blocks.starts[block]).astype(np.int32).repeat(exact[0].shape[1])
    merge_offers(lists.distances, lists.neighbours, places, *(field[here].ravel() for field in exact))
    return lists
