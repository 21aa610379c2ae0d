"""Check approximate neighbour lists against exact searches from a sample that had no say in how they were made."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists
from disco_dist.search.approximate.probes import PassPlan, audited_depth
from disco_dist.search.graph_search import GraphSearch
from disco_dist.search.rounds import DOUBTS
from disco_dist.storage.records import WORK

FIRST_SAMPLE, LAST_SAMPLE = f"{WORK}/first-sample", f"{WORK}/last-sample"
SAMPLE_SIZE, LARGEST_SAMPLE, ROWS_PER_AUDITED = 1500, 4000, 250
# A score is a ratio of distances. Lists that miss a core neighbour miss edges too, so on text its mean has erred by up
# to twice as much as the core distances do, relatively, and by 1.4 times their error with its margin.
PATH_FACTOR = 1.6
# Shares of the tolerance. The aim leaves room for the next sample's own error, and the mark for that of the edges.
AIM, PASS_MARK = 0.28, 0.9 / PATH_FACTOR
UNSEEN_ERROR = 0.03  # of a core distance, in the rows that a sample may overlook: two in its own number

logger = logging.getLogger("disco_dist")

BATCH_BYTES = 8 << 20  # the queries travel with the tasks


class AuditSample(NamedTuple):
    positions: Array
    exact: Lists


def first_sample(search: GraphSearch, runner: Runner) -> AuditSample:
    """The sample from which the pilot plans the first pass."""
    positions = _draw(search.blocks)[0]
    exact = _search_from(search, positions, np.full(len(positions), np.inf), runner)
    search.blocks.records.write(FIRST_SAMPLE, vars(exact))
    return AuditSample(positions, exact)


def failing_sample(search: GraphSearch, runner: Runner) -> AuditSample | None:
    """Audit the latest pass. Returns the sample that shows the need for another, or None if the lists stand."""
    blocks, number, depth = search.blocks, search.blocks.audit_pass, audited_depth(search.blocks)
    if number:
        blocks.records.remove(replace(blocks, audit_pass=number - 1).lists_folder)
    mark, parts = PASS_MARK * blocks.settings.tolerance, []
    for drawn in _draw(blocks):
        (own,) = blocks.gather(runner, "Audit", drawn, Blocks.distances)
        if number:
            exact = _search_from(search, drawn, own[:, -1] * (1 + 1e-9), runner)
        else:  # the first sample has chosen the descent, so it can only steer on, or confirm exact lists
            exact = Lists(*blocks.records.read(FIRST_SAMPLE, "distances", "neighbours"))
        parts.append((drawn, own[:, :depth], exact.distances, exact.neighbours))
        positions, approximate, distances, neighbours = map(np.concatenate, zip(*parts, strict=True))
        errors = relative_errors(blocks, approximate[:, -1], distances[:, depth - 1])
        if PassPlan.read(blocks).is_exact or (number and upper_mean(errors, blocks.n_points) <= mark):
            blocks.records.write(
                LAST_SAMPLE, {"positions": positions, "approximate": approximate, "exact": distances[:, :depth]}
            )
            return None
        if not number or errors.mean() >= mark:  # else only the margin is too wide, and more rows cost less than a pass
            break
    if number:
        logger.info("The audit found core distances %.2f%% too large on average; searching on.", 100 * errors.mean())
    return AuditSample(positions, Lists(distances, neighbours))


def _draw(blocks: Blocks) -> list[Array]:
    """This pass's sample, and two that can add to it."""
    size = min(max(SAMPLE_SIZE, blocks.n_points // ROWS_PER_AUDITED), LARGEST_SAMPLE)
    drawn = blocks.rng(4, blocks.audit_pass).choice(blocks.n_points, min(3 * size, blocks.n_points), replace=False)
    return [np.sort(drawn[part]) for part in threads.slices(len(drawn), size)]


def _search_from(search: GraphSearch, positions: Array, limits: Floats, runner: Runner) -> Lists:
    width = min(search.list_width, search.blocks.n_points)
    return exact_lists(search, runner, "Audit", positions, limits, width)


def target_error(blocks: Blocks, n_audited: int) -> float:
    """The mean error that the next pass aims at. 0 where no sample could vouch for so small an error."""
    aim = AIM * blocks.settings.tolerance
    return aim * 0.7**blocks.audit_pass if _unseen(n_audited, blocks.n_points) < aim else 0.0


def relative_errors(blocks: Blocks, approximate: Floats, exact: Floats) -> Floats:
    approximate, exact = blocks.metric.to_distance(approximate), blocks.metric.to_distance(exact)
    return np.asarray(1 - np.divide(exact, approximate, out=np.ones(len(approximate)), where=approximate > exact))


def upper_mean(errors: Floats, n_points: int) -> float:
    """A bound on the mean error of all points, with a confidence of about 97%."""
    unsampled = 1 - len(errors) / n_points
    return float(errors.mean() + 2 * errors.std() * math.sqrt(unsampled / len(errors)) + _unseen(len(errors), n_points))


def known_errors(blocks: Blocks, runner: Runner) -> dict[str, Any]:
    """The audited rows that were wrong, by how much, and the likely effect of unproven edges, as JSON."""
    (positions, approximate, exact), plan = (
        blocks.records.read(LAST_SAMPLE, "positions", "approximate", "exact"),
        PassPlan.read(blocks),
    )
    wrong = (errors := relative_errors(blocks, approximate[:, -1], exact[:, -1])) > 0
    (rows,) = blocks.gather(runner, "Audit", positions[wrong], Blocks.rows) if wrong.any() else (np.empty(0),)
    doubts = [blocks.records.read(f"{DOUBTS}/{name}", "effect")[0] for name in sorted(blocks.records.finished(DOUBTS))]
    exact_from = blocks.metric.to_distance(blocks.metric.norm.terms(np.array([plan.exact_from])) * (1 + 1e-9))
    return {
        "audited": len(wrong),
        "rows": rows.tolist(),
        "core": errors[wrong].tolist(),
        "edges": float(np.sum(doubts)),
        "exact_from": exact_from.item() if plan.exact_from < np.inf else None,  # all larger core distances are exact
        "exact_lists": plan.is_exact,
    }


def _unseen(n_audited: int, n_points: int) -> float:
    return 2 * UNSEEN_ERROR / n_audited * (1 - n_audited / n_points)


def summary(blocks: Blocks) -> dict[str, Any]:
    """The audit as users see it."""
    (approximate, exact), rank = (
        blocks.records.read(LAST_SAMPLE, "approximate", "exact"),
        blocks.settings.min_points - 1,
    )
    errors = relative_errors(blocks, approximate[:, rank], exact[:, rank])
    # By distance, so that a tie counts as found. The first entry is the point itself.
    found = approximate[:, 1:] <= exact[:, -1:] * (1 + 1e-12)
    return {
        "rows": len(approximate),
        "recall": float(found.mean()) if found.size else 1.0,
        "core_error_mean": float(errors.mean()),
        "core_error_p99": float(np.quantile(errors, 0.99)),
        "core_error_max": float(errors.max()),
        "extra_passes": max(0, blocks.audit_pass - 1),
    }


def exact_lists(search: GraphSearch, runner: Runner, title: str, positions: Array, limits: Floats, count: int) -> Lists:
    """Each point's `count` nearest. Where fewer lie below its reduced limit, the rest have that distance and -1."""
    blocks, lists = search.blocks, _filled(limits, count)
    for part in threads.slices(len(positions), max(16, BATCH_BYTES // (4 * blocks.row_values))):
        (points,) = blocks.gather(runner, title, positions[part], Blocks.points)
        found = runner.map(
            title, _nearest_in_blocks, (search, points, limits[part], count), runner.share_out(blocks.numbers)
        )
        distances, neighbours = (
            np.hstack([own.distances for own in found]),
            np.hstack([own.neighbours for own in found]),
        )
        least = np.lexsort((neighbours, distances), axis=1)[:, :count]
        lists.distances[part] = np.take_along_axis(distances, least, axis=1)
        lists.neighbours[part] = np.take_along_axis(neighbours, least, axis=1)
    return lists


def _filled(limits: Floats, count: int) -> Lists:
    lists = Lists.empty(len(limits), count)
    lists.distances[:] = limits[:, None]
    return lists


def _nearest_in_blocks(shared: tuple[GraphSearch, Array, Floats, int], numbers: list[int]) -> Lists:
    search, points, limits, count = shared
    lists = _filled(limits, count)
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
    on_paths = PATH_FACTOR * (1 - magnitude) * upper_mean(errors, n_points)
    cores = 0.0 if known["exact_lists"] else max(upper_mean(moved, n_points), on_paths)
    return float(cores + known["edges"])
