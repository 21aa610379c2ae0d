"""The header of Weka's ARFF files. The rows below it are a text table like any other."""

import re
from collections.abc import Sequence

from disco_dist.errors import InputError
from disco_dist.inputs.formats.text_layout import TextLayout, find_delimiter

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\S*)""", re.IGNORECASE)
_NUMBER_TYPES = ("numeric", "real", "integer")


def is_arff(lines: Sequence[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def is_data_marker(line: str) -> bool:
    return line.strip().lower().startswith("@data")


def arff_layout(lines: Sequence[str], name: str) -> TextLayout:
    lines_above = next((number for number, line in enumerate(lines, 1) if is_data_marker(line)), 0)
    attributes = [match for line in lines[:lines_above] if (match := _ATTRIBUTE.match(line))]
    if not attributes:
        raise InputError(f"{name} is an ARFF file without @ATTRIBUTE and @DATA lines.")
    data = [line for line in lines[lines_above:] if not line.lstrip().startswith("%")]
    if any(line.lstrip().startswith("{") for line in data):
        raise InputError(f"{name} is sparse ARFF, which is not supported; save it with every value written out.")
    quote = '"' if any('"' in line for line in data) and not any("'" in line for line in data) else "'"
    numbers = [position for position, match in enumerate(attributes) if match[4].lower().startswith(_NUMBER_TYPES)]
    return TextLayout(
        find_delimiter(data, quote),
        len(attributes),
        [match[1] or match[2] or match[3] for match in attributes],
        lines_above,
        numbers,
        quote=quote,
        comment="%",
        missing="?",
        categories=sorted(set(range(len(attributes))).difference(numbers)),
    )
