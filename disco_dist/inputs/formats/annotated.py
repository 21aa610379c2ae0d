"""AnnData, in memory or stored as HDF5 or Zarr. The stores are read by their specification, without anndata."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xxhash

from disco_dist.errors import InputError
from disco_dist.inputs import limits
from disco_dist.inputs.formats.hdf5 import Hdf5Address, Hdf5Matrix
from disco_dist.inputs.formats.zarr_arrays import ZarrAddress, ZarrMatrix, check_chunks
from disco_dist.inputs.matrices.matrix import SeekableMatrix
from disco_dist.inputs.matrices.sparse_matrix import SparseMatrix
from disco_dist.inputs.messages import listing, quoted, reading
from disco_dist.inputs.tables.table import MOST_ROWS_PER_BATCH, Batch, FileOptions, Table, as_names
from disco_dist.kernels import threads

ENCODING = "encoding-type"

Address = ZarrAddress | Hdf5Address


@dataclass(frozen=True)
class AnnotatedData:
    name: str
    matrices: Mapping[str, Callable[[], Any]]  # X, and those of obsm; each opens as an input of its own
    obs: Callable[[], Table]
    var_names: Callable[[], Any]

    def matrix(self, keys: Sequence[str] | None) -> tuple[str, Any]:
        key = keys[0].removeprefix("obsm/") if keys else "X"
        if key not in self.matrices or len(keys or ()) > 1:
            problem = f"has no {quoted(key)}" if key not in self.matrices else "gives one matrix at a time"
            raise InputError(f"{self.name} {problem}; name one of {listing(list(self.matrices))} with --columns.")
        return key, self.matrices[key]()

    def variables(self, key: str) -> str | None:
        """A hash of the names of a matrix's columns, if it has any."""
        names = self.var_names() if key == "X" else None
        return None if names is None else xxhash.xxh3_64_hexdigest("\0".join(map(str, names)).encode())


class _Node(NamedTuple):
    attributes: dict[str, Any]
    members: list[str]
    array: SeekableMatrix | None


def _look_at(address: Address) -> _Node:
    if isinstance(address, ZarrAddress):
        node: Any = address.open()
        if hasattr(node, "shape"):
            return _Node(dict(node.attrs), [], ZarrMatrix(str(address), node, address))
        with reading(str(address), "Zarr"):
            return _Node(dict(node.attrs), sorted(node.keys()), None)
    with address.opened() as node:
        attributes = {key: _as_text(value) for key, value in node.attrs.items()}
        if hasattr(node, "shape"):
            return _Node(attributes, [], Hdf5Matrix(address, node.shape, node.dtype))
        return _Node(attributes, list(node), None)


def _as_text(value: Any) -> Any:
    """R and Julia write text of a fixed length, which h5py gives as bytes, and may put a single one in a list."""
    if np.asarray(value).dtype.kind not in "SUO":
        return value
    texts = [text.decode(errors="backslashreplace") if isinstance(text, bytes) else text for text in np.ravel(value)]
    return str(texts[0]) if len(texts) == 1 else texts


def _array(address: Address, options: FileOptions) -> SeekableMatrix:
    if (array := _look_at(address).array) is None:
        raise InputError(f"{address} is no array.")
    check_chunks(array, options)
    return array


def open_annotated(address: Address, options: FileOptions) -> AnnotatedData:
    root = _look_at(address)
    if "obs" not in root.members or "_index" not in _look_at(address / "obs").attributes:
        raise InputError(f"{address} is no .h5ad of anndata 0.7 or later; save it as such, or as .npy or Parquet.")
    keys = _look_at(address / "obsm").members if "obsm" in root.members else []
    places = {"X": address / "X"} if "X" in root.members else {}
    places |= {key: address / "obsm" / key for key in keys}
    matrices = {key: partial(open_element, place, options) for key, place in places.items()}
    return AnnotatedData(
        str(address),
        matrices,
        partial(_frame, address / "obs", options),
        lambda: _frame(address / "var", options).index if "var" in root.members else None,
    )


def open_element(address: Address, options: FileOptions) -> SeekableMatrix | SparseMatrix | Table:
    node = _look_at(address)
    if node.array is not None:
        return node.array
    if (encoding := node.attributes.get(ENCODING)) == "dataframe":
        return _frame(address, options)
    if encoding not in ("csr_matrix", "csc_matrix"):
        raise InputError(f"{address} is encoded as {quoted(encoding)}, which is no matrix.")
    rows, columns = map(int, node.attributes["shape"])
    parts = tuple(_array(address / part, options) for part in ("data", "indices", "indptr"))
    if encoding == "csr_matrix":
        return SparseMatrix(str(address), (rows, columns), parts)
    transposed = SparseMatrix(str(address), (columns, rows), parts).read(0, columns)
    return SparseMatrix.of(str(address), transposed.on_columns().T)


def _frame(address: Address, options: FileOptions) -> Table:
    import pandas as pd

    attributes = _look_at(address).attributes
    names, row_names = as_names(attributes["column-order"]) or [], _Column(address, attributes["_index"], options)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        columns = [_Column(address, names[position], options) for position in positions]
        for rows in threads.slices(len(row_names), MOST_ROWS_PER_BATCH):
            yield [column[rows] for column in columns]

    index = pd.Index(np.asarray(row_names[0 : len(row_names)])) if len(row_names) <= limits.MOST_ROWS_HELD else None
    return Table(str(address), names, batches, len(row_names), index=index)


class _Column:
    """An array, codes and categories, or values and a mask."""

    def __init__(self, parent: Address, name: str, options: FileOptions) -> None:
        node = _look_at(address := parent / name)
        values = address if node.array else address / ("codes" if "codes" in node.members else "values")
        self._values = _array(values, options)
        # Zarr stores no chunk of a mask wherever nothing is missing.
        self._mask = _look_at(address / "mask").array if "mask" in node.members else None
        self._categories = None
        if "categories" in (*node.members, *node.attributes):  # anndata 0.7 keeps them beside the columns
            place = (parent / "__categories", name) if node.array else (address, "categories")
            categories = _Column(*place, options)
            self._categories = categories[0 : len(categories)]

    def __len__(self) -> int:
        return self._values.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        import pyarrow as pa

        values = self._values.read(rows.start, rows.stop)
        if self._categories is not None:
            with reading(self._values.name, "categories"):
                return pa.DictionaryArray.from_arrays(pa.array(values, mask=values < 0), self._categories)
        mask = None if self._mask is None else self._mask.read(rows.start, rows.stop).astype(bool)
        return pa.array(values.astype(object) if values.dtype.kind in "TU" else values, mask=mask)
