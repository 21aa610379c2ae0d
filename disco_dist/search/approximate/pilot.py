"""Plan a pass from an audited sample: the fewest leaves per point that would make its lists good enough."""

import math

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.blocks import Blocks
from disco_dist.execution.resources import own_threads
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists
from disco_dist.search.approximate import passes
from disco_dist.search.approximate.audit import AuditSample, is_within, relative_errors
from disco_dist.search.approximate.passes import PassPlan, audited_depth, nearest_leaders, write_leaders

TITLE = "Pilot"
MOST_PASSES = 4
MOST_FANOUT = 48
FANOUTS = np.arange(passes.LEAST_FANOUT, MOST_FANOUT + 0.5, 0.5)  # on average
WIDTHS = np.minimum(2 * FANOUTS, MOST_FANOUT).astype(int)  # and at most
AIM = 0.85  # of what an audit allows, and again for each pass that has failed
LEADERS_PER_ROOT = 7  # times √n, so that finding a point's leaders costs about as much as its pairs
MANHATTAN_PAIR, MEMBERSHIP = 30, 1500  # the costs of a pair without a product and of joining a leaf, in pairs
SAMPLED_PER_LEADER, SAMPLE_VALUES = 8, 1 << 25
TRIED_POINTS = 33_000


def plan_pass(blocks: Blocks, sample: AuditSample, runner: Runner) -> PassPlan:
    """The plan of this pass. Work is counted in pairs, which both ways multiply alike on any CPU."""
    n_points = blocks.n_points
    can_vouch = is_within(np.zeros(len(sample.positions)), 0, blocks, AIM) and blocks.settings.tolerance
    if not can_vouch or blocks.audit_pass >= MOST_PASSES or sample.exact.distances.shape[1] == n_points:
        return PassPlan()
    pair = 1 if blocks.metric.norm.is_squared else MANHATTAN_PAIR
    count = _choose_leaders(blocks, LEADERS_PER_ROOT * math.isqrt(pair * n_points), runner)
    plan, fanout, share = _least_fanout(blocks, sample, runner)
    work = count + fanout * MEMBERSHIP + pair * share * n_points / 2
    return PassPlan() if is_exact_cheaper(pair * n_points / 2, work) else plan


def _choose_leaders(blocks: Blocks, count: int, runner: Runner) -> int:
    """Write about this many leaders, and return how many. They must fit in a block's memory, and so must a leaf."""
    largest = int(np.diff(blocks.starts).max())
    count = min(max(count, MOST_FANOUT * len(blocks.numbers)), blocks.n_points // 8 + 1, largest)
    size = min(blocks.n_points, max(count, min(SAMPLED_PER_LEADER * count, SAMPLE_VALUES // blocks.dimensions)))
    chosen = blocks.rng(5, blocks.audit_pass).choice(blocks.n_points, size, replace=False)
    with threads.allow(own_threads()):
        write_leaders(blocks, blocks.gather(runner, TITLE, chosen, Blocks.points)[0], count)
    return count


def is_exact_cheaper(exact_work: float, work: float) -> bool:
    return exact_work <= work


def _least_fanout(blocks: Blocks, sample: AuditSample, runner: Runner) -> tuple[PassPlan, float, float]:
    """The plan that would have let the sample pass an audit, its mean fanout or 0, and the share of pairs it joins."""
    depth, rows = audited_depth(blocks), slice(None, None, -(-sample.exact.distances.size // TRIED_POINTS))
    exact = Lists(sample.exact.distances[rows], sample.exact.neighbours[rows])
    listed = Lists(sample.listed.distances[rows, :depth], sample.listed.neighbours[rows, :depth])
    positions = np.column_stack([sample.positions[rows], exact.neighbours.clip(0)])
    found = blocks.select(runner, TITLE, positions.ravel(), _leaders_of)
    leaders, remoteness = (field.reshape(*positions.shape, -1) for field in found)
    reaches = np.quantile(remoteness[:, 0], FANOUTS / MOST_FANOUT, method="lower")
    steps = np.maximum(reaches.searchsorted(remoteness), WIDTHS.searchsorted(np.arange(MOST_FANOUT), "right"))
    met_at = np.concatenate([_first_shared(leaders[some], steps[some]) for some in threads.slices(len(leaders), 64)])
    met_at[(exact.neighbours[:, :, None] == listed.neighbours[:, None]).any(axis=2)] = len(FANOUTS)  # nothing new
    for step, fanout in enumerate(FANOUTS.tolist()):
        both = np.hstack([listed.distances, np.where(met_at <= step, exact.distances, np.inf)])
        # What lies past the sample's lists is unknown, but hardly much farther than their last entry.
        last = np.minimum(np.partition(both, depth - 1, axis=1)[:, depth - 1], exact.distances[:, -1])
        errors = relative_errors(blocks, last, exact.distances[:, depth - 1])
        if is_within(np.resize(errors, len(sample.positions)), 0, blocks, AIM ** (blocks.audit_pass + 1)):
            sizes = np.bincount(leaders[:, 0][steps[:, 0] <= step] + 1)[1:]
            plan = PassPlan(int(WIDTHS[step]), float(reaches[step]))
            return plan, fanout, float(sizes @ (sizes - 1)) / len(leaders) ** 2
    return PassPlan(), 0, 1.0


def _leaders_of(blocks: Blocks, block: int, places: Array) -> list[Array]:
    return nearest_leaders(blocks, blocks.points(block)[places], MOST_FANOUT)


def _first_shared(leaders: Indices, steps: Array) -> Array:
    """For each row's first point and each other one, the first step of FANOUTS at which they share a leaf."""
    steps, is_shared = steps.astype(np.int8), leaders[:, :1, :, None] == leaders[:, 1:, None, :]
    both = np.maximum(steps[:, :1, :, None], steps[:, 1:, None, :])
    return np.asarray(both.min(axis=(2, 3), where=is_shared, initial=len(FANOUTS)))
