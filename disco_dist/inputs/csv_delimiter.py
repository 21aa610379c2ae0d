"""Which character separates the fields of a CSV file."""

import re
import tempfile
from pathlib import Path

import duckdb

from disco_dist.inputs.cells import is_number

_SNIFF = """
    SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true, null_padding = true, strict_mode = false,
                                    parallel = false, quote = '"', escape = '"', comment = '')
"""
_COMMA_BY_DIGIT = re.compile(r"\d,|,\d")
_DECIMAL_COMMA_NUMBER = re.compile(r"[^\w,]*[\d.\s]*,\d+([eE][+-]?\d+)?[^\w,]*")


def find_delimiter(lines: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as connection:
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(lines), encoding="utf-8")
        [(sniffed,)] = connection.execute(_SNIFF, [str(sample)]).fetchall()

    # The sniffer counts fields and knows no numbers: it splits 1,5;2,5 at the commas, and it never tries spaces.
    filled = [line.rstrip(" \n") for line in lines if line.strip()]
    data = filled[len(filled) // 2 :]
    if not any(sniffed in line for line in data):
        return " " if all(map(_is_spaced_numbers, data)) else ","
    if sniffed == ",":
        return next((other for other in ";\t" if all(_commas_are_decimal(line, other) for line in data)), ",")
    return str(sniffed)


def _is_spaced_numbers(line: str) -> bool:
    """Unlike the label "cluster 7", and unlike columns aligned by runs of spaces, whose fields would shift."""
    cells = [cell.strip('"') for cell in line.split(" ")]
    return all(cells) and sum(map(is_number, cells)) > max(1, len(cells) / 2)


def _commas_are_decimal(line: str, delimiter: str) -> bool:
    cells = line.split(delimiter)
    with_comma = [cell for cell in cells if _COMMA_BY_DIGIT.search(cell)]
    return len(cells) > 1 and all(_DECIMAL_COMMA_NUMBER.fullmatch(cell) for cell in with_comma)
