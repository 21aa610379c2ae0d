"""Sorting whatever users pass into its form: a matrix, a table, a bundle of arrays, or AnnData."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from numbers import Number
from typing import Any, TypeGuard

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.formats.annotated import AnnotatedData, Hdf5Address, open_element
from disco_dist.inputs.formats.paths import Opened, open_path, open_zarr_node
from disco_dist.inputs.formats.zarr_arrays import ZarrAddress, unpack, wrap_zarr
from disco_dist.inputs.matrices.matrix import Bundle, DaskMatrix, Matrix, MemoryMatrix, SparseMatrix
from disco_dist.inputs.messages import reading
from disco_dist.inputs.tables.table import FileOptions, Table
from disco_dist.inputs.tables.text_values import LARGEST_EXACT_INTEGER
from disco_dist.lazy import zarr
from disco_dist.storage.location import Location


def open_input(source: Any, name: str, options: FileOptions) -> Opened:
    """Open an input without reading its values. `name` is what messages call one that has no path."""
    if is_path(source):
        if source == "":
            raise InputError(f"{name} is an empty path.")
        return open_path(Location.of(source), options)
    if isinstance(source, Matrix):
        return source
    # Libraries are recognised by name, so that none is imported for the sake of an isinstance check.
    libraries = _libraries_of(source)
    if "zarr" in libraries and isinstance(source, zarr.Array | zarr.Group):
        if not isinstance(source.store, zarr.storage.LocalStore):  # workers may lack its memory or its options
            return wrap_zarr(source, name, None)
        return open_zarr_node(ZarrAddress(Location.of(source.store.root), source.path), options, source)
    if _is_sparse(source) and "scipy" in libraries:
        return SparseMatrix.of(name, source)
    if _is_sparse(source) or _is_sparse(getattr(source, "_meta", None) if "dask" in libraries else None):
        raise InputError(f"{name} is a kind of sparse array that is not supported; convert it to one of SciPy's.")
    if "dask" in libraries and hasattr(source, "chunks"):
        return DaskMatrix(name, source)
    is_frame = libraries & {"dask", "datasets"} and (hasattr(source, "npartitions") or hasattr(source, "with_format"))
    if is_frame or libraries & {"pandas", "polars", "pyarrow"}:
        from disco_dist.inputs.formats.frames import READERS

        return next(READERS[library] for library in READERS if library in libraries)(source, name)
    if isinstance(source, Mapping):
        arrays = {str(key): MemoryMatrix(f"{name}/{key}", _as_array(source[key], f"{name}/{key}")) for key in source}
        return Bundle(name, {key: array.shape for key, array in arrays.items()}, arrays.__getitem__)
    if libraries & {"anndata", "mudata"} and hasattr(source, "obsm"):
        return _annotated(source, name, options)
    return MemoryMatrix(name, _as_array(source, name))


def _annotated(source: Any, name: str, options: FileOptions) -> AnnotatedData:
    from disco_dist.inputs.formats.frames import pandas_table

    def matrix(key: str) -> Opened:
        if key != "X":
            return open_input(source.obsm[key], f"{name}.obsm[{key!r}]", options)
        if getattr(source, "isbacked", False) and not source.is_view:
            return open_element(Hdf5Address(Location.of(source.filename)) / "X", options)
        return open_input(source.X, f"{name}.X", options)

    keys = [*["X"] * (getattr(source, "isbacked", False) or source.X is not None), *source.obsm]
    matrices = {key: partial(matrix, key) for key in keys}
    return AnnotatedData(
        name, matrices, partial(pandas_table, source.obs, f"{name}.obs"), lambda: getattr(source, "var_names", None)
    )


def open_columns(source: Any, name: str, options: FileOptions) -> Matrix | Table | Bundle:
    """Open an input for its labels or other columns, which AnnData keeps in `obs`."""
    opened = open_input(source, name, options)
    if isinstance(opened, SparseMatrix):
        raise InputError(f"{opened.name} is a sparse matrix, which cannot hold {name}.")
    return opened.obs() if isinstance(opened, AnnotatedData) else opened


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
    if "astropy" in _libraries_of(source):
        source = _from_astropy(source)
    if "torch" in _libraries_of(source) and hasattr(source, "detach"):
        source = source.detach().cpu()  # NumPy lacks bfloat16 and the 8-bit floats
        source = source.float() if source.is_floating_point() and source.element_size() < 4 else source
    # NumPy would go through any other object that can be indexed item by item, which can take hours.
    is_array = hasattr(source, "__array__") or hasattr(source, "__array_interface__")
    if not is_array and not isinstance(source, Sequence | Number):
        raise InputError(f"{name} must be an array, a list, a data frame or a path, not {type(source).__name__}.")
    try:
        is_list = isinstance(source, list | tuple)
        has_masks = is_list and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, source)))
        array = np.ma.stack(source) if has_masks else np.asanyarray(source)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths.") from error
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{name} is a {type(source).__name__} that NumPy cannot read; convert it first.") from error
    if isinstance(array, np.ma.MaskedArray):
        return array
    if is_list:
        # To give a list one dtype, NumPy rounds long whole numbers to floats and spells numbers out as text.
        is_rounded = array.dtype == np.float64 and (np.abs(array) >= LARGEST_EXACT_INTEGER).any()
        if is_rounded or array.dtype.kind == "U":
            return np.array(source, dtype=object)
    with reading(name, "an array"):
        return unpack(np.asarray(array), getattr(source, "attrs", {}))


def _from_astropy(source: Any) -> Any:
    """Convert astropy's data with its masks, and a FITS table with its scales and nulls, which NumPy would drop."""
    if hasattr(source, "columns"):
        table, fits = import_module("astropy.table").Table, import_module("astropy.io.fits")
        is_fits = isinstance(source, fits.FITS_rec)
        return (table.read(fits.BinTableHDU(source)) if is_fits else table(source, copy=False)).as_array()
    if getattr(source, "mask", None) is None:
        return source
    return np.ma.MaskedArray(np.asarray(getattr(source, "unmasked", source)), source.mask)
