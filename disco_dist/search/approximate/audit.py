"""Check approximate neighbour lists against exact searches from a sample that had no say in how they were made."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.errors import logger
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists
from disco_dist.search.approximate.passes import EXACT_FROM, PassPlan, audited_depth
from disco_dist.search.graph_search import BATCH_BYTES, GraphSearch
from disco_dist.search.rounds import DOUBTS
from disco_dist.storage.records import WORK

LAST_SAMPLE = f"{WORK}/last-sample"
SAMPLE_SIZE, LARGEST_SAMPLE, ROWS_PER_AUDITED = 1500, 4000, 250
PILOT_SAMPLE, SAMPLES_PER_AUDIT = 2700, 6  # at most, since so many cost about half of a further pass
ENDS = 2  # an edge is too heavy if the core distance at either of its ends is too large
PASS_MARK = 0.9  # of the tolerance, which leaves room for unproven edges
UNSEEN_ERROR = 0.03  # of a core distance, in the rows that a sample may overlook: two in its own number


class AuditSample(NamedTuple):
    """Some points' exact lists, and those that they have so far."""

    positions: Array
    exact: Lists
    listed: Lists


def first_sample(search: GraphSearch, runner: Runner) -> AuditSample:
    """The sample from which the pilot plans the first pass."""
    positions = np.sort(_draw(search.blocks, 0)[0][:PILOT_SAMPLE])
    width = min(2 * audited_depth(search.blocks) + 2, search.blocks.n_points)  # to see how far misses push a list
    exact = exact_lists(search, runner, "Audit", positions, np.full(len(positions), np.inf), width)
    return AuditSample(positions, exact, Lists.empty(len(positions), width))


def failing_sample(search: GraphSearch, runner: Runner) -> AuditSample | None:
    """Audit the latest pass. Returns the sample that shows the need for another, or None if the lists stand."""
    blocks, depth = search.blocks, audited_depth(search.blocks)
    mark, parts = PASS_MARK * blocks.settings.tolerance, []
    for drawn in map(np.sort, _draw(blocks, blocks.audit_pass + 1)):
        own = Lists(*blocks.gather(runner, "Audit", drawn, Blocks.distances, Blocks.neighbours))
        exact = exact_lists(search, runner, "Audit", drawn, own.distances[:, -1] * (1 + 1e-9), own.distances.shape[1])
        missed = _missed_edges(blocks, drawn, own, exact, runner)
        parts.append((drawn, missed, exact.distances, exact.neighbours, own.distances, own.neighbours))
        positions, missed, distances, neighbours, listed_at, listed = end_to_end(parts)
        errors = relative_errors(blocks, listed_at[:, depth - 1], distances[:, depth - 1])
        if PassPlan.read(blocks).is_exact or is_within(errors, missed.mean(), blocks):
            found = {"approximate": listed_at[:, :depth], "exact": distances[:, :depth], "missed": missed}
            blocks.records.write(LAST_SAMPLE, {"positions": positions, **found})
            return None
        if ENDS * errors.mean() + missed.mean() >= mark:  # else only the margin is too wide, and rows cost little
            break
    logger.info("The audit found core distances %.3f%% too large on average; searching on.", 100 * errors.mean())
    return AuditSample(positions, Lists(distances, neighbours), Lists(listed_at, listed))


def _draw(blocks: Blocks, number: int) -> list[Array]:
    """A sample, and those that can add to it."""
    size = min(max(SAMPLE_SIZE, blocks.n_points // ROWS_PER_AUDITED), LARGEST_SAMPLE)
    drawn = blocks.rng(4, number).choice(blocks.n_points, min(SAMPLES_PER_AUDIT * size, blocks.n_points), replace=False)
    return [drawn[part] for part in threads.slices(len(drawn), size)]


def _missed_edges(blocks: Blocks, positions: Array, own: Lists, exact: Lists, runner: Runner) -> Floats:
    """Per point, the relative error of its lightest edge for want of a neighbour, however far down its list."""
    ends = np.hstack([own.neighbours, exact.neighbours])
    (cores,) = blocks.gather(runner, "Audit", ends.clip(0).ravel(), Blocks.core, is_light=True)
    weights = np.maximum(np.hstack([own.distances, exact.distances]), cores.reshape(ends.shape))
    weights = np.maximum(weights, own.distances[:, blocks.settings.min_points - 1, None])
    weights[(ends < 0) | (ends == positions[:, None])] = np.inf
    return relative_errors(blocks, weights[:, : own.distances.shape[1]].min(axis=1), weights.min(axis=1))


def is_within(errors: Floats, missed: float, blocks: Blocks, share: float = 1) -> bool:
    """Whether the errors of a sample's core distances and edges keep to a share of what the tolerance allows."""
    return ENDS * upper_mean(errors, blocks.n_points) + missed <= share * PASS_MARK * blocks.settings.tolerance


def relative_errors(blocks: Blocks, approximate: Floats, exact: Floats) -> Floats:
    approximate, exact = blocks.metric.to_distance(approximate), blocks.metric.to_distance(exact)
    return np.asarray(1 - np.divide(exact, approximate, out=np.ones(len(approximate)), where=approximate > exact))


def upper_mean(errors: Floats, n_points: int) -> float:
    """A bound on the mean error of all points, with a confidence of about 97%."""
    unsampled = 1 - len(errors) / n_points
    unseen = 2 * UNSEEN_ERROR / len(errors) * unsampled
    return float(errors.mean() + 2 * errors.std() * math.sqrt(unsampled / len(errors)) + unseen)


def known_errors(blocks: Blocks, runner: Runner) -> dict[str, Any]:
    """The audited rows that were wrong, by how much, and the likely effect of unproven edges, as JSON."""
    fields = "positions", "approximate", "exact", "missed"
    positions, approximate, exact, missed = blocks.records.read(LAST_SAMPLE, *fields)
    is_exact = PassPlan.read(blocks).is_exact
    wrong = (errors := relative_errors(blocks, approximate[:, -1], exact[:, -1])) > 0
    (rows,) = blocks.gather(runner, "Audit", positions[wrong], Blocks.rows) if wrong.any() else (np.empty(0),)
    names = itertools.takewhile(blocks.records.has, (f"{DOUBTS}/{number}" for number in itertools.count()))
    doubts = [blocks.records.read(name, "effect")[0] for name in names]
    radius = None if is_exact else blocks.records.read(f"{EXACT_FROM}/{blocks.audit_pass}", "radius")[0]
    return {
        "audited": len(wrong),
        "rows": rows.tolist(),
        "core": errors[wrong].tolist(),
        "edges": float(np.sum(doubts) + missed.mean()),
        "exact_from": None if radius is None else blocks.metric.to_distance(radius * (1 + 1e-9)).item(),
        "exact_lists": is_exact,
    }


def summary(blocks: Blocks) -> dict[str, Any]:
    """The audit as users see it."""
    (approximate, exact) = blocks.records.read(LAST_SAMPLE, "approximate", "exact")
    rank = blocks.settings.min_points - 1
    errors = relative_errors(blocks, approximate[:, rank], exact[:, rank])
    # By distance, so that a tie counts as found. The first entry is the point itself.
    found = approximate[:, 1:] <= exact[:, -1:] * (1 + 1e-12)
    return {
        "rows": len(approximate),
        "recall": float(found.mean()) if found.size else 1.0,
        "core_error_mean": float(errors.mean()),
        "core_error_p99": float(np.quantile(errors, 0.99)),
        "core_error_max": float(errors.max()),
        "extra_passes": blocks.audit_pass,
    }


def exact_lists(search: GraphSearch, runner: Runner, title: str, positions: Array, limits: Floats, count: int) -> Lists:
    """Each point's `count` nearest. Where fewer lie below its reduced limit, the rest have that distance and -1."""
    blocks, lists = search.blocks, Lists.empty(len(limits), count)
    for part in threads.slices(len(positions), max(16, BATCH_BYTES // (4 * blocks.row_values))):
        (points,) = blocks.gather(runner, title, positions[part], Blocks.points)
        shared = search, points, limits[part], count
        found = runner.map(title, _nearest_in_blocks, shared, runner.share_out(blocks.numbers))
        distances = np.hstack([own.distances for own in found])
        neighbours = np.hstack([own.neighbours for own in found])
        least = np.lexsort((neighbours, distances), axis=1)[:, :count]
        lists.distances[part] = np.take_along_axis(distances, least, axis=1)
        lists.neighbours[part] = np.take_along_axis(neighbours, least, axis=1)
    return lists


def _nearest_in_blocks(shared: tuple[GraphSearch, Array, Floats, int], numbers: list[int]) -> Lists:
    search, points, limits, count = shared
    lists = Lists.empty(len(limits), count, limits[:, None])
    for block in numbers:
        search.nearest_in_block(block, points, lists)
    return lists


def estimate_error(known: Mapping[str, Any], spread: Callable[[Array], tuple[float, Floats]], n_points: int) -> float:
    """How far a mean score may lie from the exact one, by the `known_errors` of its tree."""
    magnitude, wrong = spread(np.array(known["rows"], np.int64))
    # A score is ±(1 - ratio), so a relative error in one distance moves it by that error times the ratio.
    errors, moved = np.zeros((2, known["audited"]))
    errors[: len(known["rows"])] = known["core"]
    moved[: len(known["rows"])] = known["core"] * (1 - np.abs(wrong))
    # A wrong core distance also lies on other points' paths, so it is weighed by the average ratio as well.
    on_paths = ENDS * (1 - magnitude) * upper_mean(errors, n_points)
    cores = 0.0 if known["exact_lists"] else max(upper_mean(moved, n_points), on_paths)
    return float(cores + known["edges"])
