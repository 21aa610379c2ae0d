"""Weka's ARFF files. They are no CSV: both quote marks and % remarks may stand in any row."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO

import pyarrow as pa

from disco_dist.errors import InputError
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.messages import counted, quoted
from disco_dist.inputs.tables.table import Batch, Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w*))", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^,\s%](?:[^,\t%]*[^,\s%])?")
_WORD = re.compile(rf"{_QUOTED}|%.*|[^,\s%]+")
_VALUES_PER_BATCH = 2**18


def is_arff(lines: Sequence[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def arff_table(
    name: str, lines: Sequence[str], parts: Sequence[Callable[[], AbstractContextManager[IO[str]]]]
) -> Table:
    """Open ARFF files, of which `lines` hold the whole header."""
    attributes = [match for line in lines if (match := _ATTRIBUTE.match(line))]
    if not attributes or not any(map(_is_data_marker, lines)):
        raise InputError(f"{name} is an ARFF file without @ATTRIBUTE and @DATA lines.")
    check_size(name, n_columns=len(attributes))
    names = [_unquoted(match[1]) for match in attributes]
    declared = {at: {*_values(match[2]), ""} for at, match in enumerate(attributes) if match[2] is not None}

    def rows() -> Iterator[list[str]]:
        for open_part in parts:
            with open_part() as text:
                next(filter(_is_data_marker, text), None)
                yield from filter(None, (_row(line, len(names), name) for line in text))

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        remaining, first_row = rows(), 0
        while block := list(itertools.islice(remaining, max(1, _VALUES_PER_BATCH // len(names)))):
            for at, allowed in declared.items():
                for row in (row for row, cells in enumerate(block) if cells[at] not in allowed):
                    raise InputError(
                        f"column {quoted(names[at])} of {name} has {quoted(block[row][at])} in row "
                        f"{first_row + row:,}, which its @ATTRIBUTE line does not declare."
                    )
            first_row += len(block)
            yield [pa.array([cells[at] for cells in block]) for at in positions]

    others = [at for at, match in enumerate(attributes) if str(match[3]).lower() not in ("numeric", "real", "integer")]
    return Table(name, names, batches, category_positions=others, is_text=True)


def _is_data_marker(line: str) -> bool:
    return line.strip().lower().startswith("@data")


def _row(line: str, width: int, name: str) -> list[str]:
    if line.lstrip().startswith("{"):
        raise InputError(f"{name} is sparse ARFF, which is not supported; save it with every value written out.")
    if (cells := _values(line)) and len(cells) != width:
        raise InputError(
            f"{name} has the line {quoted(line.strip())} with {counted(len(cells), 'field')} "
            f"where its header declares {width:,}."
        )
    return cells


def _values(text: str) -> list[str]:
    """Cut a line into values, with a missing one empty. Spaces part them only where no comma does."""
    tokens = (_TOKEN if "," in text.partition("%")[0] else _WORD).findall(text)
    return ["" if token == "?" else _unquoted(token) for token in tokens if not token.startswith("%")]


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "'\"" and token[0] == token[-1] else token
