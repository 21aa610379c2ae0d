"""Arrays that are stored by the CF conventions, as xarray writes them: scaled, and with a number for missing values."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array


@dataclass(frozen=True)
class Packing:
    missing: tuple[Any, ...]
    scale: float
    offset: float
    stored_dtype: np.dtype[Any]

    @classmethod
    def of(cls, attributes: Mapping[str, Any], dtype: np.dtype[Any]) -> "Packing":
        if dtype.kind not in "iuf":
            return cls((), 1, 0, dtype)
        markers = [attributes[key] for key in ("_FillValue", "missing_value") if attributes.get(key) is not None]
        missing = tuple(_number(value) for marker in markers for value in np.ravel(marker).tolist())
        kind = {("i", "true"): "u", ("u", "false"): "i"}.get((dtype.kind, str(attributes.get("_Unsigned")).lower()))
        return cls(
            tuple(value for value in missing if value == value),  # NaN needs no mask
            np.asarray(attributes.get("scale_factor", 1), float).item(),
            np.asarray(attributes.get("add_offset", 0), float).item(),
            np.dtype(f"{kind}{dtype.itemsize}") if kind else dtype,
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored_dtype if (self.scale, self.offset) == (1, 0) else np.dtype(np.float64)

    def unpack(self, stored: Array) -> Array:
        values = stored.astype(self.stored_dtype, copy=False)
        if (self.scale, self.offset) != (1, 0):
            values = values.astype(np.float64) * self.scale + self.offset
        is_missing = np.any([stored == value for value in self.missing], axis=0)
        return np.ma.MaskedArray(values, is_missing) if is_missing.any() else values


def _number(marker: Any) -> Any:
    """In Zarr 3, xarray writes a float as its eight bytes in Base64."""
    if isinstance(marker, str) and marker.endswith("="):
        return np.frombuffer(base64.b64decode(marker), "<f8").item()
    return float(marker) if isinstance(marker, str) else marker
