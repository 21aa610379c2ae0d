"""Labels that are too many to hold. Their file is read again, a portion at a time, wherever their codes are needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xxhash

from disco_dist.arrays import Array, Indices
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs.labels.factorize import Factors, concatenate
from disco_dist.kernels import threads
from disco_dist.kernels.codes import look_up

Shared = TypeVar("Shared")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Portion:
    rows: slice
    read: Callable[[], Iterable[Factors]]
    is_in_a_file: bool = True
    digest: int = 0  # of its distinct values
    numbers: Indices | None = None  # the code of each of them; None if they are codes already

    def factors(self) -> Factors:
        return concatenate(self.read(), "labels", self.rows.stop - self.rows.start)

    def codes(self) -> Indices:
        indices, values = self.factors()
        if self.numbers is None:
            return indices
        if (len(indices), _digest(values)) != (self.rows.stop - self.rows.start, self.digest):
            raise InputError("the labels changed while they were being read; run again once they are fully written.")
        return look_up(self.numbers, indices)


@dataclass(frozen=True)
class PortionedCodes:
    """Stands in for an array of codes. `np.asarray` gathers it."""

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
        for portion in self.portions:
            codes[portion.rows] = portion.codes()
        return codes

    def through(self, table: Indices) -> "PortionedCodes":
        return PortionedCodes([replace(portion, numbers=table[portion.numbers]) for portion in self.portions])


def scan_portions(portions: Sequence[Portion], runner: Runner) -> tuple[PortionedCodes, Array]:
    """Like `concatenate`."""
    values = where_readable(runner, "Reading labels", _distinct_values, None, portions)
    ends = np.cumsum([len(some) for some, _ in values])
    numbered = [
        replace(portion, digest=digest, numbers=np.arange(end - len(some), end, dtype=np.int32))
        for portion, (some, digest), end in zip(portions, values, ends, strict=True)
    ]
    return PortionedCodes(numbered), np.concatenate([some for some, _ in values])


def portions_of(codes: Indices | PortionedCodes, size: int) -> Sequence[Portion]:
    if isinstance(codes, PortionedCodes):
        return codes.portions
    return [Portion(rows, partial(_held, codes[rows]), False) for rows in threads.slices(len(codes), size)]


def where_readable(
    runner: Runner,
    title: str,
    task: Callable[[Shared, tuple[int, Portion]], Outcome],
    shared: Shared,
    portions: Sequence[Portion],
) -> list[Outcome]:
    """On the cluster, unless only this process has the labels. A fault of their own then shows again here."""

    def run(where: Runner) -> list[Outcome]:
        return where.map(title, task, shared, enumerate(portions), light_bytes=2 * portions[-1].rows.stop)

    if runner.client is None:
        return run(runner)
    if portions[0].is_in_a_file:
        with suppress(InputError):
            return run(runner)
    with Runner(at_once=1) as here:
        return run(here)


def _held(codes: Indices) -> Iterator[Factors]:
    yield Factors(codes, np.empty(0))


def _distinct_values(_shared: None, numbered: tuple[int, Portion]) -> tuple[Array, int]:
    return (values := numbered[1].factors().values), _digest(values)


def _digest(values: Array) -> int:
    return xxhash.xxh3_64_intdigest(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
