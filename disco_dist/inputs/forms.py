"""Sorting whatever users pass into one of three forms: a matrix, a table or a bundle of arrays."""

import os
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any, TypeGuard

import numpy as np
import zarr

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.formats.dask_arrays import DaskMatrix
from disco_dist.inputs.formats.paths import open_path
from disco_dist.inputs.formats.zarr_arrays import wrap_zarr
from disco_dist.inputs.matrices.bundle import Bundle
from disco_dist.inputs.matrices.floats import LARGEST_EXACT_INTEGER
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix
from disco_dist.inputs.tables.table import FileOptions, Table
from disco_dist.storage.location import Location


def open_input(source: Any, name: str, options: FileOptions) -> Matrix | Table | Bundle:
    """`name` is what messages call an input without a path."""
    if is_path(source):
        if source == "":
            raise InputError(f"{name} is an empty path.")
        return open_path(Location.of(source), options)
    if isinstance(source, zarr.Array | zarr.Group):
        return wrap_zarr(source, name)
    if isinstance(source, Mapping):
        arrays = {str(key): _as_array(value, f"{name}/{key}") for key, value in source.items()}
        shapes = {key: array.shape for key, array in arrays.items()}
        return Bundle(name, shapes, lambda key: MemoryMatrix(f"{name}/{key}", arrays[key]))

    # Libraries are recognised by name, so that none is imported for the sake of an isinstance check.
    libraries = _libraries_of(source)
    if libraries & {"anndata", "mudata"}:
        raise InputError(
            f"{name} is an AnnData object, which is not supported; pass its parts, "
            "such as adata.obsm['X_pca'] and adata.obs['leiden']."
        )
    if _is_sparse(source) or _is_sparse(getattr(source, "_meta", None) if "dask" in libraries else None):
        raise InputError(f"{name} is a sparse matrix, which is not supported; pass a dense array if it fits in memory.")
    if "dask" in libraries and hasattr(source, "chunks"):
        return DaskMatrix(name, source)
    if libraries & {"pandas", "polars", "pyarrow"} or ("dask" in libraries and hasattr(source, "npartitions")):
        from disco_dist.inputs.formats import frames

        readers = {
            "pandas": frames.pandas_table,
            "polars": frames.polars_table,
            "pyarrow": frames.arrow_table,
            "dask": frames.dask_table,
        }
        return next(reader for library, reader in readers.items() if library in libraries)(source, name)
    return MemoryMatrix(name, _as_array(source, name))


def is_path(source: object) -> TypeGuard[str | os.PathLike[str] | Location]:
    return isinstance(source, str | os.PathLike | Location)


def is_same_input(one: object, other: object) -> bool:
    return one is other or (is_path(one) and is_path(other) and Location.of(one) == Location.of(other))


def table_if_structured(opened: Matrix | Table) -> Matrix | Table:
    if isinstance(opened, Table) or opened.dtype.names is None or len(opened.shape) != 1:
        return opened
    from disco_dist.inputs.formats.frames import structured_table

    return structured_table(opened)


def _libraries_of(source: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(source).__mro__}


def _is_sparse(source: object) -> bool:
    return bool(_libraries_of(source) & {"scipy", "sparse"}) and hasattr(source, "nnz")


def _as_array(source: Any, name: str) -> Array:
    if isinstance(source, np.ma.MaskedArray):
        return source
    # NumPy would go through any other object that can be indexed item by item, which can take hours.
    if not (
        isinstance(source, Sequence | Number) or hasattr(source, "__array__") or hasattr(source, "__array_interface__")
    ):
        raise InputError(f"{name} must be an array, a list, a data frame or a path, not {type(source).__name__}.")
    try:
        array = np.asarray(source)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths.") from error
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{name} is a {type(source).__name__} that NumPy cannot read; convert it first.") from error
    if isinstance(source, list | tuple):
        # To give a list one dtype, NumPy rounds long whole numbers to floats and spells numbers out as text.
        is_rounded = array.dtype == np.float64 and (np.abs(array) >= LARGEST_EXACT_INTEGER).any()
        if is_rounded or array.dtype.kind == "U":
            return np.array(source, dtype=object)
    return array
