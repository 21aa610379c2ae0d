"""The metrics. Each maps rows to working coordinates, and the searches' reduced distances back to the user's.

Cosine, correlation and great-circle distances rise with the chord on the unit sphere, so they have the chord's
neighbours and spanning tree.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.errors import InputError
from disco_dist.kernels import norms, threads
from disco_dist.sparse_rows import FIELDS, SparseRows

EARTH_RADIUS = 6_371_008.8  # the mean radius, in metres
LARGEST_VALUE = 1e290  # a sum of a billion distances must stay finite
# float64 data is scaled, exactly, to this power of two: squares stay finite, and as few as possible vanish.
WORKING_EXPONENT = 300
VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Metric:
    """A way to measure the distance between two rows. The defaults are those of the Euclidean metric."""

    exponent: int = 0  # working coordinates are the user's times 2**exponent

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    unit: ClassVar[str] = ""  # to follow "Distances are"; empty for that of the columns
    norm: ClassVar[norms.Norm] = norms.SQUARED
    pair_form: ClassVar[int] = norms.ROOT
    power: ClassVar[int] = 1  # a distance is a length to this power
    measure: ClassVar[str] = ""  # the all-pairs search's kernel, if no index of coordinates can serve
    ignores_shifts: ClassVar[bool] = True
    on_sphere: ClassVar[bool] = False  # working coordinates are unit vectors
    on_globe: ClassVar[bool] = False  # rows are latitude and longitude
    keeps_points: ClassVar[bool] = True  # a row can be measured against rows that came later
    fields: ClassVar[tuple[str, ...]] = FIELDS[:1]  # the arrays that hold a block of points

    # What it accepts

    def for_sparse_rows(self) -> Metric:
        if self.name not in SPARSE_METRICS:
            raise InputError(f"sparse points take the metrics {', '.join(SPARSE_METRICS)}, and not {self.name!r}.")
        return SPARSE_METRICS[self.name](self.exponent)

    def check_request(self, shape: tuple[int, int], method: str, is_reduced: bool) -> None:
        """Refuse, before any row is read, input and options that the metric cannot serve."""

    def check_coordinates(self, what: str) -> None:
        """Refuse an algorithm that needs dense coordinates, unless the points have them."""
        if self.measure:
            raise InputError(f"{what} takes coordinates, which metric {self.name!r} does not have; leave it out.")

    def lacks_direction(self, rows: Any, magnitude: Floats) -> Mask:
        """Which rows have no distance to anything, although they are finite."""
        return np.zeros(len(magnitude), bool)

    def problems(self, rows: Any, magnitude: Floats) -> Iterator[tuple[Mask, str]]:
        """Each kind of row that it cannot measure, with words to follow "row 7 of points"."""
        yield magnitude > LARGEST_VALUE, f"has a value beyond {LARGEST_VALUE:g}; rescale the data"

    def summarise(self, rows: Any, first_row: int) -> Any:
        """What `check_whole` needs to know of some consecutive rows."""

    def check_whole(self, summaries: Sequence[Any]) -> None:
        """Refuse input whose fault lies in no single row."""

    # Working coordinates

    def dimensions(self, columns: int) -> int:
        return columns

    def scaled_for(self, dtype: np.dtype[Any], magnitude: float) -> Self:
        """This metric with the exponent that suits values of this size."""
        return self if dtype == np.float32 else replace(self, exponent=WORKING_EXPONENT - math.frexp(magnitude)[1])

    def working_dtype(self, given: np.dtype[Any], may_round: bool) -> np.dtype[Any]:
        return given

    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        """The rows' working coordinates. `may_round` allows the input's precision, ample if approximate."""
        return _times_power_of_two(rows, self.exponent)

    def unscaled(self, working: Array) -> Array:
        """The user's coordinates, or unit vectors for the metrics on a sphere."""
        return _times_power_of_two(working, -self.exponent)

    def to_map(self, working: Array) -> Any:
        """The coordinates from which the results' maps are drawn."""
        return self.unscaled(working.astype(np.float64))

    def of_working(self) -> Metric:
        """The metric by which working coordinates have the same reduced distances, as they are."""
        return Euclidean() if self.norm.is_squared else Manhattan()

    # Distances

    def to_distance(self, reduced: Floats) -> Floats:
        return self.unscaled(self.norm.plain(reduced))

    def to_reduced(self, distance: float) -> float:
        """The largest reduced distance within `distance`. Bisecting over the floats rounds no tie away."""
        low, high = 0, int(np.float64(np.finfo(np.float64).max).view(np.int64))
        with np.errstate(over="ignore"):
            while high - low > 1:
                middle = (low + high) // 2
                within = self.to_distance(np.array([middle], np.int64).view(np.float64))[0] <= distance
                low, high = (middle, high) if within else (low, middle)
        return float(np.int64(low).view(np.float64))

    # Blocks of points

    def in_own_form(self, rows: Any) -> Any:
        """New rows, dense or sparse as those that it was chosen for."""
        return rows.on_columns().toarray() if isinstance(rows, SparseRows) else rows

    def points_from(self, arrays: Sequence[Array], dimensions: int) -> Any:
        """A block of points, from the arrays that `fields` names."""
        return arrays[0]

    def row_values(self, dimensions: int, read: Callable[[str], Array]) -> int:
        """About how many numbers a point takes. `read` gives one of a block's `fields`."""
        return dimensions

    def against(self, points: Any, rows: Indices) -> Any:
        """The points as queries for a search among just these input rows."""
        return points

    # The same in scikit-learn

    def in_sklearn(self, points: str) -> tuple[str, str, float]:
        """The metric's name there, the expression for its input, and the length of its unit in ours."""
        return self.name, points, 1

    def working_expression(self, points: str) -> str:
        """The expression for the coordinates that k-means works on."""
        return points


class Euclidean(Metric):
    name, aliases = "euclidean", ("l2",)


class Manhattan(Metric):
    name, aliases = "manhattan", ("l1", "cityblock")
    norm, pair_form = norms.ABSOLUTE, norms.SUM


class _Unscaled(Metric):
    ignores_shifts = False

    def scaled_for(self, dtype: np.dtype[Any], magnitude: float) -> Self:
        return self


class Cosine(_Unscaled):
    name, unit = "cosine", "1 minus the cosine"
    pair_form, power, on_sphere = norms.SUM_OF_SQUARES, 2, True
    without_direction: ClassVar[str] = "all zeros"

    def lacks_direction(self, rows: Any, magnitude: Floats) -> Mask:
        return np.asarray(magnitude == 0)

    def problems(self, rows: Any, magnitude: Floats) -> Iterator[tuple[Mask, str]]:
        yield from super().problems(rows, magnitude)
        problem = f"is {self.without_direction}, and has no {self.name} distance to anything"
        advice = "leave such rows out with nan_policy='omit' (--nan-policy omit)"
        yield self.lacks_direction(rows, magnitude), f"{problem}; {advice}"

    def working_dtype(self, given: np.dtype[Any], may_round: bool) -> np.dtype[Any]:
        return given if may_round else np.dtype(np.float64)

    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        unit = np.empty(rows.shape, self.working_dtype(rows.dtype, may_round))

        def scale(step: slice) -> None:
            some = self._directions(rows[step])
            # Dividing by the largest value first avoids overflow, and makes proportional rows identical.
            some = some / np.abs(some).max(axis=1, keepdims=True).astype(np.float64)
            np.divide(some, np.linalg.norm(some, axis=1, keepdims=True), out=unit[step])

        threads.each(scale, threads.slices(len(rows), max(1, VALUES_AT_ONCE // rows.shape[1])))
        return unit

    def _directions(self, rows: Array) -> Array:
        return rows

    def to_distance(self, reduced: Floats) -> Floats:
        return reduced / 2

    def working_expression(self, points: str) -> str:
        return f"normalize({points})"


class Correlation(Cosine):
    """The cosine of centred rows."""

    name, unit, without_direction = "correlation", "1 minus the correlation", "constant"

    def lacks_direction(self, rows: Any, magnitude: Floats) -> Mask:
        return np.asarray(rows.min(axis=1) == rows.max(axis=1))

    def _directions(self, rows: Array) -> Array:
        moved = rows - rows[:, :1].astype(np.float64)  # exact for rows far from 0, unlike their mean
        return np.asarray(moved - moved.mean(axis=1, keepdims=True))

    def working_expression(self, points: str) -> str:
        return f"scale({points}, axis=1)"


class Haversine(_Unscaled):
    name, unit = "haversine", "in radians"
    pair_form, on_sphere, on_globe = norms.ARC, True, True

    def check_request(self, shape: tuple[int, int], method: str, is_reduced: bool) -> None:
        if shape[1] != 2:
            raise InputError(f"metric {self.name!r} needs 2 columns, latitude and longitude, but got {shape[1]}.")
        if is_reduced:
            raise InputError(
                f"metric {self.name!r} takes positions on the globe, which standardize, pca and smooth would move."
            )

    def problems(self, rows: Any, magnitude: Floats) -> Iterator[tuple[Mask, str]]:
        advice = "so it looks like degrees; 'haversine' takes radians, and metric 'geographic' takes degrees"
        yield np.abs(rows[:, 0]) > math.pi / 2 + 1e-6, f"has a latitude beyond pi/2, {advice}"
        yield np.abs(rows[:, 1]) > 2 * math.pi + 1e-6, f"has a longitude beyond 2 pi, {advice}"

    def dimensions(self, columns: int) -> int:
        return 3

    def working_dtype(self, given: np.dtype[Any], may_round: bool) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        latitude, longitude = rows.astype(np.float64).T
        ring = np.cos(latitude)
        return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])

    def to_map(self, working: Array) -> Any:
        x, y, z = working.T
        return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))

    def to_distance(self, reduced: Floats) -> Floats:
        return np.asarray(2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1)))

    def working_expression(self, points: str) -> str:
        return "unit_vectors"


class Geographic(Haversine):
    name, unit = "geographic", "in metres"

    def problems(self, rows: Any, magnitude: Floats) -> Iterator[tuple[Mask, str]]:
        yield np.abs(rows[:, 0]) > 90, "has a latitude beyond 90 degrees; the columns are latitude, longitude"
        yield np.abs(rows[:, 1]) > 360, "has a longitude beyond 360 degrees"

    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        return super().to_working(np.radians(rows, dtype=np.float64))

    def to_distance(self, reduced: Floats) -> Floats:
        return super().to_distance(reduced) * EARTH_RADIUS

    def in_sklearn(self, points: str) -> tuple[str, str, float]:
        return "haversine", f"np.radians({points})", EARTH_RADIUS


class _Measured(_Unscaled):
    """A metric that does not follow from differences of coordinates. Its reduced distances are the user's."""

    norm = norms.ABSOLUTE

    def check_request(self, shape: tuple[int, int], method: str, is_reduced: bool) -> None:
        if method == "approximate":
            raise InputError(f"metric {self.name!r} has only the exact method.")
        if is_reduced:
            raise InputError(f"metric {self.name!r} takes no coordinates, so standardize, pca and smooth do not apply.")

    def of_working(self) -> Metric:
        return self


class Hamming(_Measured):
    name, unit, measure, ignores_shifts = "hamming", "shares of the columns", "hamming", True

    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        return rows.copy()  # they may be a view of the user's array, and no index will reorder them


class Precomputed(_Measured):
    """Distances that are given: each row holds a point's distances to all the points."""

    name, unit, measure, keeps_points = "precomputed", "as given", "given", False
    ROUNDING = 1e-3  # of the largest distance; those that come from float32 products are that rough
    ASYMMETRY = 1e-5

    def for_sparse_rows(self) -> Metric:
        raise InputError(
            "points is a sparse graph of neighbours, which lacks the edges between clusters that DISCO measures; "
            "pass the points themselves, or all their distances."
        )

    def check_request(self, shape: tuple[int, int], method: str, is_reduced: bool) -> None:
        super().check_request(shape, method, is_reduced)
        if shape[0] != shape[1]:
            raise InputError(
                f"metric 'precomputed' takes a square matrix of distances, but points has {shape[0]:,} rows and "
                f"{shape[1]:,} columns."
            )

    def summarise(self, rows: Any, first_row: int) -> Any:
        """Sums under random weights, in which a row and its column agree only if they are the same."""
        weights = np.random.default_rng(0).dirichlet(np.full(rows.shape[1], 2))

        def sums(share: slice) -> Floats:
            by_row, by_column, diagonal = found = np.zeros((3, len(weights)))
            for step in threads.slices(share.stop - share.start, max(1, 16 * VALUES_AT_ONCE // len(weights))):
                some, start = rows[share][step], first_row + share.start + step.start
                if (is_bad := ~((some >= 0) & (some < np.inf)).all(axis=1)).any():
                    raise InputError(
                        f"row {start + is_bad.argmax():,} of points has a distance that is negative, NaN or inf; "
                        "metric 'precomputed' needs them all."
                    )
                own = slice(start, start + len(some))
                by_row[own], diagonal[own] = some @ weights, some.diagonal(start)
                by_column += weights[own] @ some
            return found

        return np.sum(threads.each(sums, threads.shares(len(rows), 1000)), axis=0)

    def check_whole(self, summaries: Sequence[Any]) -> None:
        by_row, by_column, diagonal = np.sum(summaries, axis=0)
        if diagonal.max() > self.ROUNDING * by_row.max():
            raise InputError(
                f"row {diagonal.argmax():,} of points is {diagonal.max():g} from itself; metric 'precomputed' takes "
                "distances, with zeros on the diagonal, and not similarities."
            )
        if (is_uneven := np.abs(by_row - by_column) > self.ASYMMETRY * by_row).any():
            raise InputError(
                f"points is not symmetric: row {is_uneven.argmax():,} differs from that column; pass (D + D.T) / 2."
            )

    def against(self, points: Any, rows: Indices) -> Any:
        return np.take(points, rows, axis=1)


class _Sparse(Metric):
    """A metric on `SparseRows`."""

    measure, fields = "sparse", FIELDS

    def check_coordinates(self, what: str) -> None:
        raise InputError(f"{what} takes dense points; reduce these with --pca (pca=), or leave it out.")

    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        return rows.with_values(_times_power_of_two(rows.values, self.exponent))

    def to_map(self, working: Array) -> Any:
        return working

    def of_working(self) -> Metric:
        return super().of_working().for_sparse_rows()

    def in_own_form(self, rows: Any) -> Any:
        return rows if isinstance(rows, SparseRows) else SparseRows.of(rows)

    def points_from(self, arrays: Sequence[Array], dimensions: int) -> Any:
        values, columns, lengths = arrays
        return SparseRows.from_fields(values, columns, lengths, dimensions)

    def row_values(self, dimensions: int, read: Callable[[str], Array]) -> int:
        return 2 * int(read("lengths").mean()) + 2  # a value comes with its column


class SparseEuclidean(_Sparse, Euclidean):
    pass


class SparseManhattan(_Sparse, Manhattan):
    pass


class SparseCosine(_Sparse, Cosine):
    def to_working(self, rows: Any, may_round: bool = False) -> Any:
        values = rows.values / np.repeat(rows.magnitudes(), rows.lengths)
        return rows.with_values(values / np.repeat(np.sqrt(rows.sums(values**2)), rows.lengths))


def _times_power_of_two(values: Array, exponent: int) -> Array:
    if not exponent:
        return values
    with np.errstate(over="ignore"):  # new points may lie far beyond those that chose the exponent
        if abs(exponent) < 1000:
            return np.asarray(np.multiply(values, 2.0**exponent, dtype=np.float64))
        return np.asarray(np.ldexp(values, exponent, dtype=np.float64))


METRICS: dict[str, type[Metric]] = {
    name: metric
    for metric in (Euclidean, Cosine, Correlation, Manhattan, Hamming, Haversine, Geographic, Precomputed)
    for name in (metric.name, *metric.aliases)
}
SPARSE_METRICS = {metric.name: metric for metric in (SparseEuclidean, SparseCosine, SparseManhattan)}
