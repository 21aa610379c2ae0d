"""Recognising columns of latitude and longitude, on the Earth or in the sky, by their names."""

import re

_LATITUDE = re.compile(r"latitude|\b(lat|[ge]lat|dec?|decl|declination|decj?\d+|dej?\d+|de[cd]?deg)\b")
_LONGITUDE = re.compile(r"longitude|ascension|\b(lng|lon|long|[ge]lon|ra|raj?\d+|radeg)\b")


def is_latitude_and_longitude(first: str, second: str) -> bool:
    """One name that tells is enough. A name such as lat_lon_1 speaks of both, and so says nothing."""
    return _leaning(first) > _leaning(second)


def _leaning(name: str) -> int:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?=\d)|_", " ", name).lower()
    return bool(_LATITUDE.search(words)) - bool(_LONGITUDE.search(words))
