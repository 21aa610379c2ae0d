"""What each distinct label means: a cluster, noise, or a mistake."""

import logging
import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real

import numpy as np

from disco_dist.arrays import Array, Mask
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.tables.text_values import is_missing, is_missing_object, parse_number

logger = logging.getLogger(__name__)

_ACCOUNTING_MINUS = re.compile(r"\((\d+)\)|(\d+)-")
_FAILED_NUMBER = re.compile(r"[+-]?(?i:inf|infinity)|#[A-Z/0]+[!?]")  # the latter as spreadsheets write it
# Full-width signs, spaces that do not break, and the padding of fixed-width exports.
_PLAIN_SIGNS = {0xFEE0 + sign: sign for sign in range(0x21, 0x7F)} | {0xA0: 0x20, 0x202F: 0x20, 0x3000: 0x20, 0: None}
_INT64 = np.iinfo(np.int64)

# A label once its type no longer matters. Whole numbers are ints, so a float is a mistake, and None is missing.
Label = int | float | str | None


@dataclass(frozen=True)
class Meanings:
    """Arrays with an entry per distinct label."""

    names: Array  # sortable, and equal where two labels mean the same cluster
    is_noise: Mask
    is_missing: Mask
    is_fractional: Mask


def noise_value(noise_label: object) -> Label:
    """The noise label as a number where it spells one, since the command line passes it as text."""
    label = _canonical(noise_label)
    if not isinstance(label, str):
        return label
    return None if label.lower() == "nan" else _number_or_text(label)


def interpret(values: Array, noise_label: object, is_text: bool) -> Meanings:
    """`is_text` says that the values come from a text file, where numbers too are text."""
    noise = noise_value(noise_label)
    missing_is_noise = noise is None and noise_label is not None
    meanings = _of_objects(values, noise, is_text) if values.dtype == object else _of_numbers(values, noise)
    if not missing_is_noise:
        return meanings
    is_noise = meanings.is_noise | meanings.is_missing
    return Meanings(meanings.names, is_noise, np.zeros(len(values), dtype=bool), meanings.is_fractional)


def warn_of_lookalikes(names: Array, source_name: str) -> None:
    """North, north and North. are three clusters, which is seldom what was meant."""
    seen: dict[str, str] = {}
    for name in names if names.dtype == object else ():
        if isinstance(name, str):
            other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" .\t\n\0"), name)
            if other != name:
                logger.warning(
                    "%s has %s and %s, which count as two clusters.", source_name, quoted(other), quoted(name)
                )
                return


def _of_numbers(values: Array, noise: Label) -> Meanings:
    nowhere = np.zeros(len(values), dtype=bool)
    if values.dtype.kind == "f":
        is_noise = values == noise if isinstance(noise, int | float) else nowhere
        is_nan = np.isnan(values)
        is_fractional = ~is_noise & ~is_nan & (np.isinf(values) | (values != np.rint(values)))
        is_whole = ~(is_noise | is_nan | is_fractional)
        whole = np.where(is_whole, values, 0).astype(np.float64)
        names = whole.astype(np.int64) if (np.abs(whole) < 2.0**63).all() else whole
        return Meanings(names, is_noise, is_nan, is_fractional)
    comparable = values.astype(np.int8) if values.dtype == bool else values
    return Meanings(values, comparable == noise if isinstance(noise, int) else nowhere, nowhere, nowhere)


def _of_objects(values: Array, noise: Label, is_text: bool) -> Meanings:
    labels = [_canonical(value.translate(_PLAIN_SIGNS).strip() if is_text else value) for value in values]
    if is_text:
        labels = _with_leading_minus(labels)
    is_noise = [_means_noise(label, noise) for label in labels]
    others = [label for label, skip in zip(labels, is_noise, strict=True) if not skip and label is not None]
    # NA is a missing number among numbers, but Namibia among country codes.
    spelled = [label for label in others if not (is_missing(str(label)) or _FAILED_NUMBER.fullmatch(str(label)))]
    if spelled and not any(isinstance(label, str) and parse_number(label) is None for label in spelled):
        # Codes such as 007 stay text, so that they differ from 7.
        to_numbers = is_text and not any(_has_leading_zero(str(label)) for label in spelled)
        labels = [_among_numbers(label, to_numbers) if isinstance(label, str) else label for label in labels]

    is_absent = [label is None and not skip for label, skip in zip(labels, is_noise, strict=True)]
    is_fractional = [isinstance(label, float) and not skip for label, skip in zip(labels, is_noise, strict=True)]
    clusters = [
        0 if skip or label is None or isinstance(label, float) else label
        for label, skip in zip(labels, is_noise, strict=True)
    ]
    return Meanings(_sortable(clusters), np.array(is_noise), np.array(is_absent), np.array(is_fractional))


def _with_leading_minus(labels: list[Label]) -> list[Label]:
    """Among plain numbers, (1) and 1- are how a spreadsheet's accounting formats write -1."""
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


def _has_leading_zero(text: str) -> bool:
    return text.startswith("0") and text[1:2].isdecimal()


def _sortable(labels: list[int | str]) -> Array:
    if any(isinstance(label, str) for label in labels):
        return np.array([str(label) for label in labels], dtype=object)
    fits = all(_INT64.min <= int(label) <= _INT64.max for label in labels)
    return np.array(labels, dtype=np.int64 if fits else object)
