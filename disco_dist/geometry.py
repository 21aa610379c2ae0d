"""Metrics, as a map to working coordinates and a map from reduced distances back to the user's.

Most searches run on squared Euclidean or on Manhattan distances. Cosine, correlation and great-circle distances rise
with the chord on the unit sphere, so they have the chord's neighbours and spanning tree.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError
from disco_dist.sparse_rows import SparseRows

EARTH_RADIUS = 6_371_008.8  # the mean radius, in metres
LARGEST_VALUE = 1e290  # a sum of a billion distances must stay finite
# float64 data is scaled, exactly, to this power of two: squares stay finite, with the most room below.
WORKING_EXPONENT = 300
VALUES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Geometry:
    metric: str
    exponent: int = 0  # working coordinates are the user's times 2**exponent

    @property
    def manhattan(self) -> bool:
        return self.metric == "manhattan"

    @property
    def on_globe(self) -> bool:
        return self.metric in ("haversine", "geographic")

    @property
    def on_sphere(self) -> bool:
        return self.on_globe or self.is_cosine

    @property
    def is_cosine(self) -> bool:
        """Correlation is the cosine of centred rows."""
        return self.metric in ("cosine", "correlation")

    @property
    def is_given(self) -> bool:
        return self.metric == "precomputed"

    @property
    def is_spatial(self) -> bool:
        """Whether distances follow from differences of coordinates."""
        return self.metric not in ("hamming", "precomputed")

    @property
    def is_squared(self) -> bool:
        """Whether a reduced distance is the square of a length."""
        return self.is_spatial and not self.manhattan

    @property
    def working_metric(self) -> str:
        """That by which working coordinates have the same neighbours."""
        return "euclidean" if self.is_squared else self.metric

    @property
    def power(self) -> int:
        """Of a length, that a distance is."""
        return 2 if self.is_cosine else 1

    def dimensions(self, columns: int) -> int:
        if self.on_globe and columns != 2:
            raise InputError(f"metric {self.metric!r} needs 2 columns, latitude and longitude, but got {columns}.")
        return 3 if self.on_globe else columns

    def lacks_direction(self, rows: Array, magnitude: Floats) -> Array:
        if self.metric == "correlation":
            return np.asarray(rows.min(axis=1) == rows.max(axis=1))
        return np.asarray((magnitude == 0) & self.is_cosine)

    def check(self, rows: Array, magnitude: Floats, first_row: int) -> None:
        """Refuse rows that the metric cannot measure. Rows of infinite `magnitude` are not its business."""
        finite = magnitude < np.inf

        def refuse(bad: Array, problem: str) -> None:
            if (bad := bad & finite).any():
                raise InputError(f"row {first_row + int(bad.argmax()):,} of points {problem}.")

        refuse(magnitude > LARGEST_VALUE, f"has a value beyond {LARGEST_VALUE:g}; rescale the data")
        if self.is_cosine:
            problem = f"is {'all zeros' if self.metric == 'cosine' else 'constant'}, and has no {self.metric} distance"
            advice = "leave such rows out with nan_policy='omit' (--nan-policy omit)"
            refuse(self.lacks_direction(rows, magnitude), f"{problem} to anything; {advice}")
        elif self.metric == "haversine":
            advice = "so it looks like degrees; 'haversine' takes radians, and metric 'geographic' takes degrees"
            refuse(np.abs(rows[:, 0]) > math.pi / 2 + 1e-6, f"has a latitude beyond pi/2, {advice}")
            refuse(np.abs(rows[:, 1]) > 2 * math.pi + 1e-6, f"has a longitude beyond 2 pi, {advice}")
        elif self.metric == "geographic":
            refuse(np.abs(rows[:, 0]) > 90, "has a latitude beyond 90 degrees; the columns are latitude, longitude")
            refuse(np.abs(rows[:, 1]) > 360, "has a longitude beyond 360 degrees")

    def scaled_for(self, dtype: np.dtype[np.floating], magnitude: float) -> "Geometry":
        if self.on_sphere or not self.is_spatial or dtype == np.float32:
            return self
        return Geometry(self.metric, WORKING_EXPONENT - math.frexp(magnitude)[1])

    def working_dtype(self, given: np.dtype[np.floating], method: str) -> np.dtype[np.floating]:
        """Unit vectors in float32 are as precise as float32 input, which is ample for the approximate method."""
        is_rounded = self.is_cosine and method == "approximate"
        return np.dtype(np.float64) if self.on_sphere and not is_rounded else given

    def to_working(self, rows: Any, method: str) -> Any:
        if isinstance(rows, SparseRows):
            if not self.is_cosine:
                return rows.with_values(_times_power_of_two(rows.values, self.exponent))
            values = rows.values / np.repeat(rows.magnitudes(), rows.lengths)
            return rows.with_values(values / np.repeat(np.sqrt(rows.sums(values**2)), rows.lengths))
        if self.is_cosine:
            unit = np.empty(rows.shape, self.working_dtype(rows.dtype, method))
            for start in range(0, len(rows), step := max(1, VALUES_AT_ONCE // rows.shape[1])):
                # Dividing by the largest value first avoids overflow, and makes proportional rows identical.
                some = rows[start : start + step]
                if self.metric == "correlation":
                    some = some - some[:, :1].astype(np.float64)  # exact for rows far from 0, unlike their mean
                    some -= some.mean(axis=1, keepdims=True)
                some = some / np.abs(some).max(axis=1, keepdims=True).astype(np.float64)
                unit[start : start + step] = some / np.linalg.norm(some, axis=1, keepdims=True)
            return unit
        if self.on_globe:
            angles = rows.astype(np.float64)
            latitude, longitude = (np.radians(angles) if self.metric == "geographic" else angles).T
            ring = np.cos(latitude)
            return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
        return _times_power_of_two(rows, self.exponent)

    def unscaled(self, working: Array) -> Array:
        """The user's coordinates, or unit vectors for the metrics on a sphere."""
        return _times_power_of_two(working, -self.exponent)

    def to_distance(self, reduced: Floats) -> Floats:
        if self.is_cosine:
            return reduced / 2
        if self.on_globe:
            angle = 2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1))
            return np.asarray(angle * EARTH_RADIUS if self.metric == "geographic" else angle)
        return _times_power_of_two(np.sqrt(reduced) if self.is_squared else reduced, -self.exponent)


def _times_power_of_two(values: Array, exponent: int) -> Array:
    if not exponent:
        return values
    return np.asarray(values * 2.0**exponent if abs(exponent) < 1000 else np.ldexp(values, exponent))
