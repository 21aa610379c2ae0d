"""Rentrop's exponential spline through knots at 0, 1, 2, ..., which follows a sharp bend without ringing."""

import numpy as np
from scipy.linalg import solve_banded

from disco_dist.arrays import Floats

FLAT_TENSION = 15


def exponential_spline(knots: Floats, places: Floats) -> Floats:
    """The spline through ascending positive `knots` at `places`, kept between the knots on either side."""
    tension = np.zeros(len(knots) - 1)
    against_the_data = np.diff(knots, 2) * _second_derivatives(knots, tension)[1:-1] <= 0
    tense = np.append(against_the_data, False) | np.append(False, against_the_data)
    rise = np.diff(knots) / knots[1:]
    tension[tense] = np.where(rise == 0, FLAT_TENSION, 4 + 1 / (0.1 + rise))[tense]
    second = _second_derivatives(knots, tension)

    left = np.minimum(places.astype(int), len(knots) - 2)
    along = places - left
    values = knots[left] * (1 - along) + knots[left + 1] * along
    values += second[left] * _bend(1 - along, tension[left]) + second[left + 1] * _bend(along, tension[left])
    return np.asarray(np.clip(values, knots[left], knots[left + 1]))


def _second_derivatives(knots: Floats, tension: Floats) -> Floats:
    u = np.where(tension > 0, tension, 1)
    own = np.where(tension > 0, (u * np.cosh(u) - np.sinh(u)) / (u**2 * np.sinh(u)), 1 / 3)
    beside = np.where(tension > 0, (np.sinh(u) - u) / (u**2 * np.sinh(u)), 1 / 6)
    bands = np.stack([beside[:-1], own[:-1] + own[1:], beside[1:]])
    return np.pad(solve_banded((1, 1), bands, np.diff(knots, 2)), 1)


def _bend(along: Floats, tension: Floats) -> Floats:
    u = np.where(tension > 0, tension, 1)
    return np.where(tension > 0, (np.sinh(u * along) / np.sinh(u) - along) / u**2, (along**3 - along) / 6)
