"""The largest input that is accepted, and the largest that one process holds."""

from disco_dist.errors import InputError

MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 65_536
MAX_SPARSE_COLUMNS = 2**31 - 1  # of which a row may fill MAX_COLUMNS on average
MOST_ROWS_HELD = 4_000_000  # past this, labels and dendrograms stay on disk and pass through tasks


def check_size(name: str, n_rows: int | None = None, n_columns: int | None = None) -> None:
    """Refuse input that is empty or beyond the limits. None stands for a count that is not known yet."""
    if n_rows == 0 or n_columns == 0:
        raise InputError(f"{name} has no {'rows' if n_rows == 0 else 'columns'}.")
    if n_rows and n_rows > MAX_ROWS:
        raise InputError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    if n_columns and n_columns > MAX_COLUMNS:
        raise InputError(f"{name} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Each row must be one point.")
