"""Columns of points on a map, as GeoParquet, GeoArrow and GeoPandas hold them."""

import json
import struct
from typing import Any

import pyarrow as pa

from disco_dist.errors import InputError
from disco_dist.inputs.tables.table import ArrowArray

# By the type in well-known binary: a point, and one with a height as ISO and PostGIS mark it.
_COORDINATES = {1: "2d", 1001: "3d", 0x80000001: "3d"}


def geometry_positions(schema: Any) -> list[int]:
    named = json.loads((schema.metadata or {}).get(b"geo", "{}")).get("columns", ())
    return [at for at, field in enumerate(schema) if field.name in named or "geoarrow." in f"{field}{field.metadata}"]


def coordinates_of(column: ArrowArray, name: str) -> ArrowArray:
    """A column of vectors, with x first."""
    if pa.types.is_fixed_size_list(column.type):
        return column
    if pa.types.is_struct(column.type):
        points = [point and [point[axis] for axis in "xyz" if axis in point] for point in column.to_pylist()]
    elif pa.types.is_nested(column.type):
        raise _no_points(name)
    else:
        points = [_from_binary(cell, name) if cell else None for cell in column.cast(pa.large_binary()).to_pylist()]
    return pa.array(points, pa.list_(pa.float64()))


def _from_binary(cell: bytes, name: str) -> tuple[float, ...]:
    order = "<" if cell[0] else ">"
    try:
        return struct.unpack(order + _COORDINATES[struct.unpack_from(order + "I", cell, 1)[0]], cell[5:])
    except (KeyError, struct.error):
        raise _no_points(name) from None


def _no_points(name: str) -> InputError:
    return InputError(f"{name} holds shapes other than points; replace them by points, such as their centroids.")
