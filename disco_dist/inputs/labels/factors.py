"""Labels as distinct values and each row's position among them: held whole or, if too many, read again by portions."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import xxhash

from disco_dist.arrays import Array, Indices
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.tables.text_values import LARGEST_EXACT_INTEGER
from disco_dist.kernels import threads
from disco_dist.kernels.codes import look_up


class Factors(NamedTuple):
    indices: Array  # per row: a position in `values`
    values: Array  # numbers, or objects with None for a missing label


@dataclass(frozen=True)
class Portion:
    """The labels of a range of rows, which one task reads."""

    rows: slice
    read: Callable[[], Factors]
    is_in_a_file: bool = True
    digest: int = 0  # of its distinct values
    numbers: Indices | None = None  # the code of each of them; None if they are codes already

    def codes(self) -> Indices:
        indices, values = self.read()
        if self.numbers is None:
            return indices
        if (len(indices), _digest(values)) != (self.rows.stop - self.rows.start, self.digest):
            raise InputError("the labels changed while they were being read; run again once they are fully written.")
        return look_up(self.numbers, indices)


@dataclass(frozen=True)
class PortionedCodes:
    """An array of codes that is read a portion at a time. `np.asarray` gathers it."""

    portions: Sequence[Portion]

    def __len__(self) -> int:
        return int(self.portions[-1].rows.stop)

    @property
    def nbytes(self) -> int:
        return sum(portion.numbers.nbytes for portion in self.portions if portion.numbers is not None)

    def __getitem__(self, rows: Array) -> Indices:
        codes = np.empty(len(rows), np.int32)
        for portion in self.portions:
            if (inside := (portion.rows.start <= rows) & (rows < portion.rows.stop)).any():
                codes[inside] = portion.codes()[rows[inside] - portion.rows.start]
        return codes

    def __array__(self, dtype: Any = None, copy: Any = None) -> Indices:
        codes = np.empty(len(self), dtype or np.int32)
        threads.each(lambda portion: np.copyto(codes[portion.rows], portion.codes()), self.portions)
        return codes

    def renumbered(self, table: Indices) -> PortionedCodes:
        return PortionedCodes([replace(portion, numbers=table[portion.numbers]) for portion in self.portions])


def factorize(block: Any, name: str) -> Factors:
    """Factorize an array of NumPy or of Arrow."""
    if not isinstance(block, np.ndarray):
        return _factorize_arrow(block, name)
    if isinstance(block, np.ma.MaskedArray):
        block = np.where(np.ma.getmaskarray(block), np.array(None), block.data) if block.mask.any() else block.data
    kind = block.dtype.kind
    if kind == "f" and (np.abs(block) < np.float64(LARGEST_EXACT_INTEGER)).all() and (block == np.rint(block)).all():
        return _factorize_integers(block.astype(np.int64))
    if kind in "iu":
        return _factorize_integers(block)
    if kind in "bf":
        return factorize_by_sorting(block)
    if kind in "OSUTMm":
        return _factorize_objects(block, name)
    raise InputError(f"{name} holds values of type {block.dtype}; labels must be whole numbers or text.")


def concatenate(blocks: Iterable[Factors], name: str, expected_rows: int | None) -> Factors:
    """Join the factors of blocks. A value may then occur more than once."""
    codes = np.empty(expected_rows or 0, dtype=np.int32)
    values: list[Array] = []
    n_rows = n_values = 0
    for block in blocks:
        stop = n_rows + len(block.indices)
        if stop > len(codes):
            check_size(name, stop)
            codes.resize(stop, refcheck=False)
        np.add(block.indices, np.int32(n_values), out=codes[n_rows:stop], casting="unsafe")
        values.append(block.values)
        n_rows, n_values = stop, n_values + len(block.values)
    return Factors(codes[:n_rows], np.concatenate(values) if values else np.empty(0))


def scan_portions(readers: Sequence[tuple[int, Callable[[], Factors]]], client: Any) -> tuple[PortionedCodes, Array]:
    """Like `concatenate`, but hold only the distinct values of each portion, given by its length and its reader."""
    stops = accumulate(n_rows for n_rows, _ in readers)
    portions = [Portion(slice(stop - n_rows, stop), read) for (n_rows, read), stop in zip(readers, stops, strict=True)]
    with Runner.before_plan(client) as runner:
        found = where_readable(runner, "Reading labels", _distinct_values, None, portions)
    ends = np.cumsum([len(values) for values, _ in found])
    numbered = [
        replace(portion, digest=digest, numbers=np.arange(end - len(values), end, dtype=np.int32))
        for portion, (values, digest), end in zip(portions, found, ends, strict=True)
    ]
    return PortionedCodes(numbered), np.concatenate([values for values, _ in found])


def portions_of(codes: Indices | PortionedCodes, size: int) -> Sequence[Portion]:
    if isinstance(codes, PortionedCodes):
        return codes.portions
    return [Portion(rows, partial(Factors, codes[rows], codes[:0]), False) for rows in threads.slices(len(codes), size)]


def where_readable[Shared, Outcome](
    runner: Runner,
    title: str,
    task: Callable[[Shared, tuple[int, Portion]], Outcome],
    shared: Shared,
    portions: Sequence[Portion],
) -> list[Outcome]:
    """Run a task per portion on the cluster or, if workers cannot read the labels, here, where a fault shows again."""

    def run(where: Runner) -> list[Outcome]:
        return where.map(title, task, shared, enumerate(portions), light_bytes=2 * portions[-1].rows.stop)

    if runner.client is None:
        return run(runner)
    if portions[0].is_in_a_file:
        with suppress(InputError):
            return run(runner)
    with Runner(at_once=1) as here:
        return run(here)


def factorize_by_sorting(block: Array) -> Factors:
    # Asked for the counts too, NumPy sorts, which is many times faster than its hashing of many labels.
    values, _ = np.unique(block, return_counts=True)
    return Factors(np.searchsorted(values, block), values)


def _factorize_arrow(column: Any, name: str) -> Factors:
    from disco_dist.inputs.tables.arrow_values import is_numeric, is_text, plain, texts_of  # Only tables need Arrow.

    if (column := plain(column)).type.num_fields:
        raise InputError(f"{name} holds values of type {column.type}; pass one number or text per point.")
    if is_numeric(column.type) and column.null_count == 0:
        return factorize(np.asarray(column), name)
    encoded = column.dictionary_encode(null_encoding="encode")
    values = texts_of(encoded.dictionary) if is_text(column.type) else encoded.dictionary.to_pylist()
    return Factors(encoded.indices.to_numpy(), np.array(values, dtype=object))


def _factorize_integers(block: Array) -> Factors:
    lowest = block.min()
    span = int(block.max()) - int(lowest) + 1
    if span > len(block):
        return factorize_by_sorting(block)
    # A table with a slot per possible id is some ten times faster than sorting.
    offsets = np.subtract(block, lowest, dtype=np.intp, casting="unsafe")
    is_used = np.zeros(span, dtype=bool)
    is_used[offsets] = True
    values = np.flatnonzero(is_used).astype(block.dtype) + lowest
    if len(values) == span:
        return Factors(offsets, values)
    return Factors((np.cumsum(is_used, dtype=np.int32) - 1).take(offsets), values)


def _factorize_objects(block: Array, name: str) -> Factors:
    positions: dict[object, int] = {}
    try:
        indices = np.fromiter((positions.setdefault(value, len(positions)) for value in block.tolist()), np.int32)
    except TypeError as error:
        raise InputError(f"{name} holds lists or arrays; pass one number or text per point.") from error
    return Factors(indices, np.fromiter(positions, dtype=object))


def _distinct_values(_shared: None, numbered: tuple[int, Portion]) -> tuple[Array, int]:
    return (values := numbered[1].read().values), _digest(values)


def _digest(values: Array) -> int:
    return xxhash.xxh3_64_intdigest(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
