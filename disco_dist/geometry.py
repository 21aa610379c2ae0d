"""Metrics, as a map to working coordinates and a map from reduced distances back to the user's.

Every search runs on squared Euclidean or on Manhattan distances. Cosine and great-circle distances rise with the
chord on the unit sphere, so they have the chord's neighbours and spanning tree.
"""

import math
from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError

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
        return self.on_globe or self.metric == "cosine"

    @property
    def working_metric(self) -> str:
        """That by which working coordinates have the same neighbours."""
        return "manhattan" if self.manhattan else "euclidean"

    @property
    def power(self) -> int:
        """Of a length, that a distance is."""
        return 2 if self.metric == "cosine" else 1

    def dimensions(self, columns: int) -> int:
        if self.on_globe and columns != 2:
            raise InputError(f"metric {self.metric!r} needs 2 columns, latitude and longitude, but got {columns}.")
        return 3 if self.on_globe else columns

    def check(self, rows: Array, magnitude: Floats, first_row: int) -> None:
        """Refuse rows that the metric cannot measure. Rows of infinite `magnitude` are not its business."""
        finite = magnitude < np.inf

        def refuse(bad: Array, problem: str) -> None:
            if (bad := bad & finite).any():
                raise InputError(f"row {first_row + int(bad.argmax()):,} of points {problem}.")

        refuse(magnitude > LARGEST_VALUE, f"has a value beyond {LARGEST_VALUE:g}; rescale the data")
        if self.metric == "cosine":
            refuse(magnitude == 0, "is all zeros, and has no cosine distance to anything")
        elif self.metric == "haversine":
            advice = "so it looks like degrees; 'haversine' takes radians, and metric 'geographic' takes degrees"
            refuse(np.abs(rows[:, 0]) > math.pi / 2 + 1e-6, f"has a latitude beyond pi/2, {advice}")
            refuse(np.abs(rows[:, 1]) > 2 * math.pi + 1e-6, f"has a longitude beyond 2 pi, {advice}")
        elif self.metric == "geographic":
            refuse(np.abs(rows[:, 0]) > 90, "has a latitude beyond 90 degrees; the columns are latitude, longitude")
            refuse(np.abs(rows[:, 1]) > 360, "has a longitude beyond 360 degrees")

    def scaled_for(self, dtype: np.dtype[np.floating], magnitude: float) -> "Geometry":
        if self.on_sphere or dtype == np.float32:
            return self
        return Geometry(self.metric, WORKING_EXPONENT - math.frexp(magnitude)[1])

    def working_dtype(self, given: np.dtype[np.floating], method: str) -> np.dtype[np.floating]:
        """Unit vectors in float32 are as precise as float32 input, which is ample for the approximate method."""
        is_rounded = self.metric == "cosine" and method == "approximate"
        return np.dtype(np.float64) if self.on_sphere and not is_rounded else given

    def to_working(self, rows: Array, method: str) -> Array:
        if self.metric == "cosine":
            unit = np.empty(rows.shape, self.working_dtype(rows.dtype, method))
            for start in range(0, len(rows), step := max(1, VALUES_AT_ONCE // rows.shape[1])):
                # Dividing by the largest value first avoids overflow, and makes proportional rows identical.
                some = rows[start : start + step]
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
        if self.metric == "cosine":
            return reduced / 2
        if self.on_globe:
            angle = 2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1))
            return np.asarray(angle * EARTH_RADIUS if self.metric == "geographic" else angle)
        return _times_power_of_two(reduced if self.manhattan else np.sqrt(reduced), -self.exponent)


def _times_power_of_two(values: Array, exponent: int) -> Array:
    if not exponent:
        return values
    return np.asarray(values * 2.0**exponent if abs(exponent) < 1000 else np.ldexp(values, exponent))
