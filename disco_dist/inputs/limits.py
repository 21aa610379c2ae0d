"""The largest input that is accepted, and the largest that one process holds."""

from disco_dist.errors import InputError

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 65_536
MAX_SPARSE_COLUMNS = 2**31 - 1  # of which a row may fill MAX_COLUMNS on average
MOST_ROWS_HELD = 4_000_000  # past this, labels and dendrograms stay on disk and pass through tasks


def check_row_limit(n_rows: int, name: str) -> None:
    if n_rows > MAX_ROWS:
        raise InputError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")


def check_column_limit(n_columns: int, name: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{name} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Each row must be one point.")
