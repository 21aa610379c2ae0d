"""AnnData, in memory or stored as HDF5 or Zarr. The stores are read by their specification, without anndata."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import xxhash

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs import limits
from disco_dist.inputs.formats.zarr_arrays import NodeAddress, ZarrAddress, ZarrMatrix
from disco_dist.inputs.matrices.matrix import Matrix, SparseMatrix
from disco_dist.inputs.messages import listing, quoted, reading
from disco_dist.inputs.tables.table import MOST_ROWS_PER_BATCH, Batch, FileOptions, Table, as_names
from disco_dist.kernels import threads
from disco_dist.lazy import pd

ENCODING = "encoding-type"


@dataclass(frozen=True)
class AnnotatedData:
    name: str
    matrices: Mapping[str, Callable[[], Any]]  # X, and those of obsm; each opens as an input of its own
    obs: Callable[[], Table]
    var_names: Callable[[], Any]

    def matrix(self, keys: Sequence[str] | None) -> tuple[str, Matrix | Table]:
        key = keys[0].removeprefix("obsm/") if keys else "X"
        if key not in self.matrices or len(keys or ()) > 1:
            problem = f"has no {quoted(key)}" if key not in self.matrices else "gives one matrix at a time"
            raise InputError(f"{self.name} {problem}; name one of {listing(list(self.matrices))} with --columns.")
        return key, self.matrices[key]()

    def variables(self, key: str) -> str | None:
        """Hash the names of a matrix's columns, if it has any."""
        names = self.var_names() if key == "X" else None
        return None if names is None else xxhash.xxh3_64_hexdigest("\0".join(map(str, names)).encode())


class Hdf5Address(NodeAddress):
    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Open the file for one read only, so that the user can rewrite it afterwards."""
        try:
            import h5py
        except ImportError:
            raise InputError(f"{self.location!r} is HDF5; for .h5ad, install 'disco-dist[anndata]'.") from None
        with reading(str(self), "HDF5"), self.location.fs.open(self.location.path) as file, h5py.File(file) as root:
            yield root[self.path or "/"]


@dataclass(frozen=True)
class Hdf5Matrix(Matrix):
    address: Hdf5Address

    def read(self, start: int, stop: int) -> Array:
        with self.address.opened() as stored:
            decoded = stored.asstr(errors="backslashreplace") if self.dtype.kind in "OS" else stored
            return np.asarray(decoded[start:stop])


Address = ZarrAddress | Hdf5Address


def open_annotated(address: Address, options: FileOptions) -> AnnotatedData:
    members = _Node.at(address).members
    if "obs" not in members or "_index" not in _Node.at(address / "obs").attributes:
        raise InputError(f"{address} is no .h5ad of anndata 0.7 or later; save it as such, or as .npy or Parquet.")
    places = {"X": address / "X"} if "X" in members else {}
    places |= {key: address / "obsm" / key for key in (_Node.at(address / "obsm").members if "obsm" in members else ())}
    return AnnotatedData(
        str(address),
        {key: partial(open_element, place, options) for key, place in places.items()},
        partial(_frame, address / "obs", options),
        lambda: _frame(address / "var", options).index if "var" in members else None,
    )


def open_element(address: Address, options: FileOptions) -> Matrix | Table:
    node = _Node.at(address)
    if node.array is not None:
        return node.array
    if (encoding := node.attributes.get(ENCODING)) == "dataframe":
        return _frame(address, options)
    if encoding not in ("csr_matrix", "csc_matrix"):
        raise InputError(f"{address} is encoded as {quoted(encoding)}, which is no matrix.")
    rows, columns = map(int, node.attributes["shape"])
    arrays = [_array(address / part, options) for part in ("data", "indices", "indptr")]
    if encoding == "csr_matrix":
        return SparseMatrix(str(address), (rows, columns), arrays[0].dtype, arrays)
    transposed = SparseMatrix(str(address), (columns, rows), arrays[0].dtype, arrays).read(0, columns)
    return SparseMatrix.of(str(address), transposed.on_columns().T)


class _Node(NamedTuple):
    """A group or an array of either kind of store."""

    attributes: dict[str, Any]
    members: list[str]
    array: Matrix | None = None

    @classmethod
    def at(cls, address: Address) -> _Node:
        name = str(address)
        if isinstance(address, ZarrAddress):
            with reading(name, "Zarr"):
                if hasattr(node := address.open(), "shape"):
                    return cls(dict(node.attrs), [], ZarrMatrix(name, node, address))
                return cls(dict(node.attrs), sorted(node.keys()))
        with address.opened() as node:
            attributes = {key: _as_text(value) for key, value in node.attrs.items()}
            if hasattr(node, "shape"):
                return cls(attributes, [], Hdf5Matrix(name, node.shape, node.dtype, address))
            return cls(attributes, list(node))


def _as_text(value: Any) -> Any:
    """Decode an attribute. R and Julia write text of a fixed length, which h5py gives as bytes, perhaps in a list."""
    if np.asarray(value).dtype.kind not in "SUO":
        return value
    texts = [text.decode(errors="backslashreplace") if isinstance(text, bytes) else text for text in np.ravel(value)]
    return str(texts[0]) if len(texts) == 1 else texts


def _array(address: Address, options: FileOptions, n_categories: int = 0) -> Matrix:
    if (array := _Node.at(address).array) is None:
        raise InputError(f"{address} is no array.")
    try:
        if not options.allow_missing_chunks:
            array.check_chunks()
    except InputError:
        # Zarr stores no chunk within the run of code 0 of a sorted column, in which each category has just one run.
        runs = groupby(code for block in array.blocks() for code in block.tolist() if code != -1)
        if not n_categories or sorted(code for code, _ in islice(runs, n_categories + 1)) != [*range(n_categories)]:
            raise
    return array


def _frame(address: Address, options: FileOptions) -> Table:
    attributes = _Node.at(address).attributes
    names, row_names = as_names(attributes["column-order"]) or [], _Column(address, attributes["_index"], options)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        columns = [_Column(address, names[position], options) for position in positions]
        for rows in threads.slices(len(row_names), MOST_ROWS_PER_BATCH):
            yield [column[rows] for column in columns]

    index = pd.Index(np.asarray(row_names[:])) if len(row_names) <= limits.MOST_ROWS_HELD else None
    return Table(str(address), names, batches, len(row_names), index=index)


class _Column:
    """A column of a stored frame: an array, codes and categories, or values and a mask. A slice is an Arrow array."""

    def __init__(self, parent: Address, name: str, options: FileOptions) -> None:
        node = _Node.at(address := parent / name)
        self._categories = None
        if "categories" in (*node.members, *node.attributes):  # anndata 0.7 keeps them beside the columns
            place = (parent / "__categories", name) if node.array else (address, "categories")
            self._categories = _Column(*place, options)[:]
        values = address if node.array else address / ("codes" if "codes" in node.members else "values")
        self._values = _array(values, options, len(self._categories or ()))
        # Zarr stores no chunk of a mask wherever nothing is missing.
        self._mask = _Node.at(address / "mask").array if "mask" in node.members else None

    def __len__(self) -> int:
        return self._values.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        import pyarrow as pa

        start, stop, _ = rows.indices(len(self))
        values = self._values.read(start, stop)
        if self._categories is not None:
            with reading(self._values.name, "categories"):
                return pa.DictionaryArray.from_arrays(pa.array(values, mask=values < 0), self._categories)
        mask = None if self._mask is None else self._mask.read(start, stop).astype(bool)
        return pa.array(values.astype(object) if values.dtype.kind in "TU" else values, mask=mask)
