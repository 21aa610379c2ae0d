"""The user's texts or names for some rows, from the table that was scored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from disco_dist.arrays import Array
from disco_dist.inputs.forms import open_columns
from disco_dist.inputs.tables.table import Table
from disco_dist.options import TableOptions, with_defaults
from disco_dist.reading import file_options
from disco_dist.result import Result


def read_texts(
    result: Result, points: Any, names: Sequence[str], rows: Array, options: TableOptions
) -> tuple[list[str], dict[int, str]]:
    """Which of the named columns hold text, and per row their texts as one."""
    names = [name for name in names if name not in (result.summary["columns"] or ())]
    files = replace(file_options(with_defaults(options, client=False)), wanted_names=names)
    if not names or not isinstance(table := open_columns(points, "points", files), Table):
        return [], {}
    names = [name for name in names if name in table.column_names]
    first = next(iter(table.batches(list(map(table.position, names))))) if names else []
    if not (names := [name for name, column in zip(names, first, strict=True) if _is_text(column)]):
        return [], {}
    texts, count, rows = {}, 0, np.unique(rows)
    for batch in table.batches(list(map(table.position, names))):
        here = rows[slice(*np.searchsorted(rows, [count, count + len(batch[0])]))]
        for row, *values in zip(
            here.tolist(), *(column.take(here - count).to_pylist() for column in batch), strict=True
        ):
            texts[row] = " \N{MIDDLE DOT} ".join(str(value) for value in values if value is not None)
        count += len(batch[0])
    result.check_rows(count, table.name)
    return names, texts


def _is_text(column: Any) -> bool:
    """Whether it is mostly not numbers. A text table gives every column as strings."""
    if pa.types.is_nested(column.type):
        return False
    values = pd.Series(column.drop_null().to_pylist(), dtype=object).replace("", None).dropna()
    return bool(pd.to_numeric(values, errors="coerce").isna().mean() > 0.5)
