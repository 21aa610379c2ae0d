"""Numbering the clusters of a labelling, by what each distinct label means: a cluster, noise, or a mistake."""

import math
import re
import unicodedata
from decimal import Decimal
from numbers import Integral, Real

import numpy as np

from disco_dist.arrays import Array, Indices, Mask
from disco_dist.errors import InputError, logger
from disco_dist.inputs.labels.factors import PortionedCodes, factorize_by_sorting, portions_of
from disco_dist.inputs.labels.labellings import ROWS_PER_LOOKUP, Labels, renumber
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.messages import counted, quoted
from disco_dist.inputs.tables.text_values import is_missing, is_missing_object, parse_number
from disco_dist.kernels.codes import NOISE

_ACCOUNTING_MINUS = re.compile(r"\((\d+)\)|(\d+)-")
_FAILED_NUMBER = re.compile(r"[+-]?(?i:inf|infinity)|#[A-Z/0]+[!?]")  # the latter as spreadsheets write it
# Full-width signs, spaces that do not break, and the padding of fixed-width exports.
_PLAIN_SIGNS = {0xFEE0 + sign: sign for sign in range(0x21, 0x7F)} | {0xA0: 0x20, 0x202F: 0x20, 0x3000: 0x20, 0: None}

# A label once its type no longer matters. Whole numbers are ints, so a float is a mistake, and None is missing.
Label = int | float | str | None


def encode(codes: Indices | PortionedCodes, values: Array, name: str, noise_label: object, is_text: bool) -> Labels:
    """Turn positions in `values` into the numbers of clusters, in place. In a text file, numbers too are text."""
    check_size(name, len(codes))
    first_line = str(values[codes[np.zeros(1, int)][0]]).strip() if is_text else None
    noise = _canonical(noise_label)
    if isinstance(noise, str):  # as the command line passes any
        noise = None if noise.lower() == "nan" else _number_or_text(noise)
    if noise == -1 and values.dtype.kind == "u":
        _refuse_wrapped_noise(values, name)
    spelled = -1 if (takes_missing := noise is None and noise_label is not None) else noise
    labels, is_noise, is_absent, is_fractional = (
        _of_objects(values, spelled, is_text) if values.dtype == object else _of_numbers(values, spelled)
    )
    if takes_missing:  # beside -1, which nobody means as a cluster
        is_noise |= is_absent
    elif is_absent.any():
        count, row, _ = _rows_with(codes, is_absent)
        raise InputError(
            f"{name} has {counted(count, 'missing label')}, the first in row {row:,}; "
            "label every point, or pass --noise-label nan if these are noise."
        )
    if (is_fractional & ~is_noise).any():
        _, row, value = _rows_with(codes, is_fractional & ~is_noise)
        raise InputError(f"{name} has {quoted(values[value])} in row {row:,}; labels must be whole numbers or text.")
    numbers = np.full(len(values), NOISE, np.int32)
    numbers[~is_noise], names = factorize_by_sorting(_sortable(labels[~is_noise]))
    _warn_of_lookalikes(names, name)
    if isinstance(codes, PortionedCodes):
        codes = codes.renumbered(numbers)
    else:
        renumber(codes, numbers)
    return Labels(codes, names, noise_label if noise is None else noise, first_line=first_line)


def _of_numbers(values: Array, noise: Label) -> tuple[Array, Mask, Mask, Mask]:
    """Return the labels, and which of them are noise, missing and fractional."""
    comparable = values.astype(np.int8) if values.dtype == bool else values
    is_noise = comparable == noise if isinstance(noise, int | float) else np.zeros(len(values), bool)
    return values, is_noise, np.isnan(values), np.isinf(values) | (values > np.floor(values))


def _of_objects(values: Array, noise: Label, is_text: bool) -> tuple[Array, Mask, Mask, Mask]:
    """Return the labels in their canonical types, with the masks that `_of_numbers` gives."""
    labels = [_canonical(value.translate(_PLAIN_SIGNS).strip() if is_text else value) for value in values]
    if is_text:
        labels = _with_leading_minus(labels)
    is_noise = np.array([_means_noise(label, noise) for label in labels])
    others = [label for label, skip in zip(labels, is_noise, strict=True) if not skip and label is not None]
    # NA is a missing number among numbers, but Namibia among country codes.
    spelled = [label for label in others if not (is_missing(str(label)) or _FAILED_NUMBER.fullmatch(str(label)))]
    if spelled and not any(isinstance(label, str) and parse_number(label) is None for label in spelled):
        # Codes such as 007 stay text, so that they differ from 7.
        to_numbers = is_text and not any(re.match(r"0\d", str(label)) for label in spelled)
        labels = [_among_numbers(label, to_numbers) if isinstance(label, str) else label for label in labels]
    is_absent = np.array([label is None for label in labels]) & ~is_noise
    return np.array(labels, object), is_noise, is_absent, np.array([isinstance(label, float) for label in labels])


def _with_leading_minus(labels: list[Label]) -> list[Label]:
    """Among plain numbers, respell (1) and 1-, which is how a spreadsheet's accounting formats write -1."""
    matches = [_ACCOUNTING_MINUS.fullmatch(str(label)) for label in labels]
    others = [label for label, match in zip(labels, matches, strict=True) if label and not match]
    if not any(matches) or not others or any(parse_number(str(label)) is None for label in others):
        return labels
    return [f"-{match[1] or match[2]}" if match else label for label, match in zip(labels, matches, strict=True)]


def _canonical(value: object) -> Label:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value) or None
    if is_missing_object(value):
        return None
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Real | Decimal):
        if not math.isfinite(value):
            return None if math.isnan(value) else float(value)
        whole = math.floor(value)
        return int(whole) if value == whole else float(value)
    return str(value)


def _number_or_text(text: str) -> Label:
    number = parse_number(text.strip())
    if number is None:
        return text
    return int(number) if number == number.to_integral_value() else float(number)


def _among_numbers(text: str, to_numbers: bool) -> Label:
    if is_missing(text):
        return None
    if _FAILED_NUMBER.fullmatch(text):
        return math.inf
    return _number_or_text(text) if to_numbers else text


def _means_noise(label: Label, noise: Label) -> bool:
    if label is None or noise is None:
        return False
    if not isinstance(label, str):
        return label == noise
    if label.strip().lower() == "noise":
        return noise == -1 or str(noise).lower() == "noise"
    return label == noise or _number_or_text(label.replace("\N{MINUS SIGN}", "-")) == noise


def _sortable(labels: Array) -> Array:
    """Give the labels of clusters one type: text if any is text, and otherwise int64 wherever it holds them."""
    if labels.dtype.kind in "biu":
        return labels
    if labels.dtype != object:
        labels = labels.astype(np.float64)
    elif any(isinstance(label, str) for label in labels):
        return np.array([str(label) for label in labels], dtype=object)
    return labels.astype(np.int64) if (np.abs(labels) < 2**63).all() else labels


def _rows_with(codes: Indices | PortionedCodes, is_wanted: Mask) -> tuple[int, int, int]:
    """Count the rows that have one of these values, and find the first of them and its value."""
    count, first = 0, (0, 0)
    for portion in portions_of(codes, ROWS_PER_LOOKUP):
        rows = np.flatnonzero(is_wanted[own := portion.codes()])
        if len(rows) and not count:
            first = portion.rows.start + int(rows[0]), int(own[rows[0]])
        count += len(rows)
    return count, *first


def _refuse_wrapped_noise(values: Array, name: str) -> None:
    largest = np.iinfo(values.dtype).max
    # Beside its predecessor, the largest value is just the last of many clusters.
    if largest in values and largest - 1 not in values:
        raise InputError(
            f"{name} is {values.dtype} and holds {largest}, which looks like a wrapped -1; pass --noise-label "
            f"{largest} (noise_label={largest}) if it means noise, or use a wider dtype if it is a cluster."
        )


def _warn_of_lookalikes(names: Array, source_name: str) -> None:
    """Warn once of names such as North, north and North., which are seldom meant as three clusters."""
    seen: dict[str, str] = {}
    for name in map(str, names if names.dtype == object else ()):
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" .\t\n\0"), name)
        if other != name:
            logger.warning("%s has %s and %s, which count as two clusters.", source_name, quoted(other), quoted(name))
            return
