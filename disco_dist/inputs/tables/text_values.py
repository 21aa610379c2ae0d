"""What a single cell stands for: a number, text, or a missing value."""

import re
from decimal import Decimal

LARGEST_EXACT_INTEGER = 2**53
# How spreadsheets, R, pandas, Weka and databases write a missing number, in lower case.
MISSING_MARKERS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?")

_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]{1,4})?", re.IGNORECASE)
_NUMBER_WORDS = ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "true", "false")
# Also 1,234.5, (12), $5, 45% and 3 kg: a column of these is meant as numbers, though it cannot be read as such.
_DRESSED_NUMBER = re.compile(r"[^\w#]*\d[\d.,'\s]*\W*([^\W\d]{1,3}\W*)?")
_SHARE_OF_NUMBERS = 0.1


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_MARKERS


def is_missing_object(value: object) -> bool:
    """Recognise None, NaN, and the missing values of pandas and NumPy, without importing pandas."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, float) and value != value


def parse_number(cell: str) -> Decimal | None:
    """Return the exact value of a finite number with a decimal point or comma."""
    return Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in _NUMBER_WORDS


def resembles_number(cell: str) -> bool:
    return is_number(cell) or bool(_DRESSED_NUMBER.fullmatch(cell))


def is_meant_as_numbers(cells: list[str]) -> bool:
    """Whether a column holds numbers, perhaps with stray text, rather than text, perhaps with a stray number."""
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(resembles_number, present)) > _SHARE_OF_NUMBERS * len(present)
