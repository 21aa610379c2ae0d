"""AnnData stores, written by their specification. anndata itself would hold the tests' pandas below 3."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr


@contextmanager
def _root(path):
    if path.suffix == ".h5ad":
        with pytest.importorskip("h5py").File(path, "w") as file:
            yield file
    else:
        yield zarr.open_group(path, mode="w", zarr_format=2)


def _write(group, name, value):
    if isinstance(value, np.ndarray | pd.arrays.NumpyExtensionArray):
        value = np.asarray(value)
        is_text = value.dtype.kind in "OU"
        if not isinstance(group, zarr.Group):
            group.create_dataset(
                name, data=value.astype(pytest.importorskip("h5py").string_dtype()) if is_text else value
            )
        else:
            chunks = (max(1, len(value) // 2), *value.shape[1:])
            group.create_array(name, shape=value.shape, chunks=chunks, dtype=str if is_text else value.dtype)[...] = (
                value
            )
        return
    inner = group.create_group(name)
    if isinstance(value, pd.DataFrame):
        members = {"_index": value.index.to_numpy(str), **{key: value[key].array for key in value}}
        attributes = {"encoding-type": "dataframe", "_index": "_index", "column-order": list(value)}
    elif isinstance(value, pd.Categorical):
        members = {"codes": value.codes, "categories": value.categories.to_numpy(str)}
        attributes = {"encoding-type": "categorical"}
    elif isinstance(value, pd.arrays.IntegerArray):
        members = {"values": value.to_numpy(int, na_value=0), "mask": value.isna()}
        attributes = {"encoding-type": "nullable-integer"}
    elif scipy.sparse.issparse(value):
        members = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
        attributes = {"encoding-type": f"{value.format}_matrix", "shape": list(value.shape)}
    else:
        members, attributes = value, {"encoding-type": "dict"}
    inner.attrs.update(attributes)
    for key, member in members.items():
        _write(inner, key, member)


def write_annotated(path, **elements):
    with _root(path) as root:
        root.attrs["encoding-type"] = "anndata"
        for name, element in elements.items():
            _write(root, name, element)
    return path
