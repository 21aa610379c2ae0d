"""Try ever longer walks on an audited sample, to find the least effort that makes its lists good enough."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Mask
from disco_dist.building.approximate.audit import audited_depth, relative_errors
from disco_dist.building.approximate.walks import LEVELS, Orders, visits, walk
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.cells import CellSearch
from disco_dist.building.search.interface import AuditSample
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.kernels.lists import Lists
from disco_dist.storage.records import WORK

TITLE = "Pilot"
SAMPLE = f"{WORK}/pilot"
PAIRS_PER_STEP = 17  # that a matrix product gets through in the time of one step of a walk
LEAST_GAIN = 0.15  # of the error, over two levels; less means that the graphs do not lead there
FEWEST_CROSSINGS = 30  # to judge by how far neighbours lie beyond a border
MOST_PASSES = 4
SPARSEST, MOST_SPARSEST_SHARE = 2500, 0.1
EXACT = Orders(0, np.inf, 0.0, 0.0)


class _Finds(NamedTuple):
    """Neighbours that the walks added."""

    row: Array  # of the sample
    distance: Floats
    at_home: Mask
    share: Floats  # of the row's radius, at which the block lay


class _Trial(NamedTuple):
    level: int
    finds: _Finds
    errors: Floats


def sparsest_from(radius: Floats, n_points: int) -> float:
    """Where the points begin that always search exactly, by the reduced radii of a sample.

    Paths between clusters lead through the sparsest points, so one error there can move every b of a cluster. They
    are too few for an audit to see.
    """
    return float(np.quantile(radius, 1 - min(SPARSEST / n_points, MOST_SPARSEST_SHARE))) or np.finfo(float).tiny.item()


def choose_orders(search: CellSearch, sample: AuditSample, target: float, runner: Runner) -> Orders:
    orders = _least_effort(search, sample, target, runner)
    return orders._replace(
        exact_from=min(orders.exact_from, sparsest_from(sample.exact[:, -1], search.blocks.n_points))
    )


def _least_effort(search: CellSearch, sample: AuditSample, target: float, runner: Runner) -> Orders:
    blocks, depth = search.blocks, sample.exact.shape[1]
    if not target or blocks.audit_pass >= MOST_PASSES:
        return EXACT
    points, distances, neighbours = blocks.gather(
        runner, TITLE, sample.positions, Blocks.points, Blocks.distances, _listed
    )
    arrays = {
        "points": points,
        "distances": distances,
        "neighbours": neighbours,
        "home": blocks.block_of(sample.positions),
    }
    blocks.records.write(name := f"{SAMPLE}/{blocks.audit_pass}", arrays)
    listed = distances[:, :depth]

    def errors_with(finds: _Finds, kept: Mask | slice = slice(None)) -> Floats:
        return relative_errors(blocks, _merged(listed, finds.row[kept], finds.distance[kept]), sample.exact[:, -1])

    exact_pairs = blocks.n_points * (1 - 0.5 / len(blocks.numbers))  # per point; those in a block serve both ends
    trials: list[_Trial] = []
    with progress.phase(TITLE):
        for level in range(len(LEVELS)):
            steps, parts = zip(
                *runner.map(TITLE, _try_walks, (search, name, level), runner.share_out(blocks.numbers)), strict=True
            )
            if sum(steps) / len(points) * PAIRS_PER_STEP > exact_pairs:
                break
            finds = _Finds(*map(np.concatenate, zip(*parts, strict=True)))
            trials.append(_Trial(level, finds, errors_with(finds)))
            error = trials[-1].errors.mean()
            if error <= target or (level > 2 and error > (1 - LEAST_GAIN) * trials[-3].errors.mean()):
                break
    if not trials:
        return EXACT

    best = trials[-1].errors.mean()
    level, finds, errors = next(
        trial for trial in trials if trial.errors.mean() <= max(target, best * (best > target) / (1 - LEAST_GAIN))
    )
    final = _merged(listed, finds.row, finds.distance)
    crossings = finds.share[~finds.at_home & (finds.distance <= final[finds.row])]
    reach = 1.0 if len(crossings) < FEWEST_CROSSINGS else min(1.0, 1.2 * float(crossings.max()))
    spared = errors_with(finds, ~finds.at_home) - errors
    if best > target:
        home_from = 0.0 if spared.mean() > LEAST_GAIN * best else np.inf
        errors = errors + spared if home_from else errors
        exact_from = _first_doubtful(final, errors, target)
        return (
            Orders(level, home_from, reach, exact_from)
            if np.mean(final >= exact_from) * blocks.n_points < 0.8 * exact_pairs
            else EXACT
        )
    # What is left of the target may go to the denser points, whose own block served them well enough.
    return Orders(level, _first_doubtful(listed[:, -1], spared, target - errors.mean()), reach, np.inf)


def _listed(blocks: Blocks, block: int) -> Array:
    return blocks.lists(block).neighbours


def _merged(listed: Floats, rows: Array, distances: Floats) -> Floats:
    """The last entry of each list, once these distances are in it."""
    count, depth = listed.shape
    rows, distances = np.append(np.repeat(np.arange(count), depth), rows), np.append(listed, distances)
    order = np.lexsort((distances, rows))
    return np.asarray(distances[order][np.searchsorted(rows[order], np.arange(count)) + depth - 1])


def _first_doubtful(radius: Floats, errors: Floats, allowed: float) -> float:
    """Errors often lie in the sparse points. Those denser than the result make up half of what is allowed, at most."""
    order = np.argsort(radius)
    trusted = int((np.cumsum(errors[order]) <= allowed / 2 * len(errors)).sum())
    if trusted == len(errors):
        return np.inf
    trusted -= len(errors) // 200  # a margin, as the sample only hints at where errors begin
    return float(radius[order[trusted]]) if trusted > 0 else 0.0


def _try_walks(shared: tuple[CellSearch, str, int], numbers: list[int]) -> tuple[int, _Finds]:
    search, name, level = shared
    blocks = search.blocks
    points, distances, neighbours, home = blocks.records.read(name, "points", "distances", "neighbours", "home")
    radius = distances[:, audited_depth(blocks) - 1]
    visiting, steps = visits(search, points, radius, 1.0), 0
    parts = [_Finds(np.empty(0, np.intp), np.empty(0), np.empty(0, bool), np.empty(0))]
    for block in filter(visiting.__contains__, numbers):
        asking, share = visiting[block]
        lists = Lists(distances.copy(), neighbours.copy())
        steps += walk(search, block, points, asking, lists, level)
        place, rank = np.nonzero(lists.distances[asking] < radius[asking, None])
        is_new = (neighbours[asking[place]] != lists.neighbours[asking[place], rank][:, None]).all(axis=1)
        place, row = place[is_new], asking[place[is_new]]
        parts.append(_Finds(row, lists.distances[row, rank[is_new]], home[row] == block, share[place]))
    return steps, _Finds(*map(np.concatenate, zip(*parts, strict=True)))
