"""DBCV's core distances, spanning trees and separations. `coordinates` are (dimensions, points)."""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.comparison.kernels.pair_sums import distances_to
from disco_dist.kernels.jit import kernel, summing


@summing
def all_points_cores(coordinates: Floats, points: Floats, form: int, power: int) -> Floats:
    """Per point, the power mean of order -`power` of its distances to the cluster. Those of 0 add nothing."""
    count = coordinates.shape[1]
    cores, ratios, powers = np.zeros(len(points)), np.empty(count), np.empty(count)
    for point in range(len(points)):
        distances_to(coordinates, points[point], form, ratios)
        nearest = np.inf
        for other in range(count):
            nearest = min(nearest, ratios[other] if ratios[other] > 0 else np.inf)
        for other in range(count):  # relative to the nearest, so that no power overflows
            ratios[other], powers[other] = nearest / ratios[other] if ratios[other] > 0 else 0.0, 1.0
        remaining = power
        while remaining:
            for other in range(count):
                powers[other] *= ratios[other] if remaining & 1 else 1.0
                ratios[other] = ratios[other] * ratios[other] if ratios[other] > 1e-75 else 0.0
            remaining >>= 1
        total = 0.0
        for other in range(count):
            total += powers[other]
        if total:
            cores[point] = nearest * (total / (count - 1)) ** (-1 / power)
    return cores


@kernel
def prim(coordinates: Floats, points: Floats, cores: Floats, form: int) -> tuple[Indices, Floats]:
    """Per point but the first, the other end and the weight of its edge. Ties go to the earlier point."""
    count = len(points)
    partner, weight = np.zeros(count, np.int32), np.full(count, np.inf)
    is_outside, distances, newest = np.ones(count, np.bool_), np.empty(count), 0
    for _ in range(count - 1):
        is_outside[newest] = False
        distances_to(coordinates, points[newest], form, distances)
        least, joining = np.inf, 0
        for other in range(count):
            if is_outside[other]:
                reach = max(distances[other], cores[other], cores[newest])
                if reach < weight[other] or (reach == weight[other] and newest < partner[other]):
                    weight[other], partner[other] = reach, newest
                if weight[other] < least:
                    least, joining = weight[other], other
        newest = joining
    return partner[1:], weight[1:]


@kernel
def lower_separations(
    coordinates: Floats, own: Indices, targets: Floats, clusters: Indices, cores: Floats, form: int, least: Floats
) -> None:
    """Per query, lower `least` to each target of another cluster: their distance, or the target's core distance."""
    distances = np.empty(len(own))
    for target in range(len(targets)):
        cluster, core = clusters[target], cores[target]
        distances_to(coordinates, targets[target], form, distances)
        for query in range(len(own)):
            least[query] = min(least[query], np.inf if own[query] == cluster else max(distances[query], core))
