"""Check approximate neighbour lists against exact searches from a sample that had no say in how they were made."""

import logging
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.approximate.exact_queries import exact_lists
from disco_dist.building.blocks import Blocks
from disco_dist.building.rounds import DOUBTS
from disco_dist.building.search.interface import AuditSample, Search
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists
from disco_dist.storage.records import WORK

ORDERS, FIRST_SAMPLE = f"{WORK}/orders", f"{WORK}/first-sample"
SAMPLE_SIZE, LARGEST_SAMPLE, ROWS_PER_AUDITED = 1500, 4000, 250
# A score is a ratio of distances. Lists that miss a core neighbour miss edges too, so on text its mean has erred by up
# to twice as much as the core distances do, relatively, and by 1.4 times their error with its margin.
PATH_FACTOR = 1.6
# Shares of the tolerance. The aim leaves room for the next sample's own error, and the mark for that of the edges.
AIM, PASS_MARK = 0.28, 0.9 / PATH_FACTOR
UNSEEN_ERROR = 0.03  # of a core distance, in the rows that a sample may overlook: two in its own number

logger = logging.getLogger("disco_dist")


class Findings(NamedTuple):
    """The reduced distances of the audited points' neighbours."""

    positions: Array
    listed: Floats
    exact: Floats


def latest_pass(blocks: Blocks) -> int:
    """That an interrupted run had begun."""
    return max(map(int, blocks.records.finished(ORDERS)), default=0)


def order_first_pass(search: Search, runner: Runner) -> None:
    blocks = search.blocks
    if not blocks.records.finished(ORDERS):
        positions = _draw(blocks)[0]
        exact = _search_from(search, positions, np.full(len(positions), np.inf), runner)
        blocks.records.write(FIRST_SAMPLE, vars(exact))
        orders = search.first_orders(AuditSample(positions, exact), _target(blocks, len(positions)), runner)
        blocks.records.write(f"{ORDERS}/0", orders)


def audit_lists(search: Search, runner: Runner) -> Findings | None:
    """None if the lists need another pass, whose orders the sample has then shaped."""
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
        positions, listed, distances, neighbours = map(np.concatenate, zip(*parts, strict=True))
        errors = relative_errors(blocks, listed[:, -1], distances[:, depth - 1])
        if are_lists_exact(blocks) or (number and upper_mean(errors, blocks.n_points) <= mark):
            return Findings(positions, listed, distances)
        if not number or errors.mean() >= mark:  # else only the margin is too wide, and more rows cost less than a pass
            break
    if number:
        logger.info("The audit found core distances %.2f%% too large on average; searching on.", 100 * errors.mean())
    sample = AuditSample(positions, Lists(distances, neighbours))
    blocks.records.write(f"{ORDERS}/{number + 1}", search.further_orders(sample, _target(blocks, len(errors)), runner))
    return None


def _draw(blocks: Blocks) -> list[Array]:
    """This pass's sample, and two that can add to it."""
    size = min(max(SAMPLE_SIZE, blocks.n_points // ROWS_PER_AUDITED), LARGEST_SAMPLE)
    drawn = blocks.rng(4, blocks.audit_pass).choice(blocks.n_points, min(3 * size, blocks.n_points), replace=False)
    return [np.sort(drawn[part]) for part in threads.slices(len(drawn), size)]


def _search_from(search: Search, positions: Array, limits: Floats, runner: Runner) -> Lists:
    width = min(search.list_width, search.blocks.n_points)
    return exact_lists(search, runner, "Audit", positions, limits, width)


def _target(blocks: Blocks, n_audited: int) -> float:
    """For the next pass. 0 where no sample could vouch for so small an error."""
    aim = AIM * blocks.settings.tolerance
    return aim * 0.7**blocks.audit_pass if _unseen(n_audited, blocks.n_points) < aim else 0.0


def audited_depth(blocks: Blocks) -> int:
    """At least 5, since the tree needs good lists even where min_points is 1."""
    return min(max(blocks.settings.min_points, 5), blocks.n_points)


def relative_errors(blocks: Blocks, listed: Floats, exact: Floats) -> Floats:
    listed, exact = blocks.geometry.to_distance(listed), blocks.geometry.to_distance(exact)
    return np.asarray(1 - np.divide(exact, listed, out=np.ones(len(listed)), where=listed > exact))


def upper_mean(errors: Floats, n_points: int) -> float:
    """What the mean over all points stays below, with a confidence of about 97%."""
    unsampled = 1 - len(errors) / n_points
    return float(errors.mean() + 2 * errors.std() * math.sqrt(unsampled / len(errors)) + _unseen(len(errors), n_points))


def known_errors(blocks: Blocks, findings: Findings, runner: Runner) -> dict[str, Any]:
    """For the manifest: the audited rows that were wrong, by how much, and the likely effect of unproven edges."""
    rank = audited_depth(blocks) - 1
    wrong = (errors := relative_errors(blocks, findings.listed[:, rank], findings.exact[:, rank])) > 0
    (rows,) = blocks.gather(runner, "Audit", findings.positions[wrong], Blocks.rows) if wrong.any() else (np.empty(0),)
    doubts = [blocks.records.read(f"{DOUBTS}/{name}", "effect")[0] for name in sorted(blocks.records.finished(DOUBTS))]
    return {
        "audited": len(wrong),
        "rows": rows.tolist(),
        "core": errors[wrong].tolist(),
        "edges": float(np.sum(doubts)),
        "exact_from": _exact_from(blocks),
        "exact_lists": are_lists_exact(blocks),
    }


def _exact_from(blocks: Blocks) -> float | None:
    """A core distance from which on all are exact."""
    (radius,) = blocks.records.read(f"{ORDERS}/{blocks.audit_pass}", "exact_from")
    reduced = (radius if blocks.geometry.manhattan else radius**2) * (1 + 1e-9)
    return float(blocks.geometry.to_distance(reduced)[0]) if radius[0] < np.inf else None


def _unseen(n_audited: int, n_points: int) -> float:
    return 2 * UNSEEN_ERROR / n_audited * (1 - n_audited / n_points)


def are_lists_exact(blocks: Blocks) -> bool:
    return bool(blocks.records.read(f"{ORDERS}/{blocks.audit_pass}", "is_exact")[0][0])


def shown(blocks: Blocks, findings: Findings) -> dict[str, Any]:
    rank, depth = blocks.settings.min_points - 1, audited_depth(blocks)
    listed, exact = findings.listed[:, :depth], findings.exact[:, :depth]
    errors = relative_errors(blocks, listed[:, rank], exact[:, rank])
    # By distance, so that a tie counts as found. The first entry is the point itself.
    found = listed[:, 1:] <= exact[:, -1:] * (1 + 1e-12)
    return {
        "rows": len(listed),
        "recall": float(found.mean()) if found.size else 1.0,
        "core_error_mean": float(errors.mean()),
        "core_error_p99": float(np.quantile(errors, 0.99)),
        "core_error_max": float(errors.max()),
        "extra_passes": max(0, blocks.audit_pass - 1),
    }
