"""Recognising columns of latitude and longitude by their names."""

import re

_LATITUDE = re.compile(r"(.*[^a-z])?lat(itude)?([^a-z].*)?", re.IGNORECASE)
_LONGITUDE = re.compile(r"(.*[^a-z])?(lng|lon|long|longitude)([^a-z].*)?", re.IGNORECASE)


def is_latitude_and_longitude(first: str, second: str) -> bool:
    # A name such as lat_lon_1 speaks of both, and so says nothing.
    kinds = [(bool(_LATITUDE.fullmatch(name)), bool(_LONGITUDE.fullmatch(name))) for name in (first, second)]
    return kinds == [(True, False), (False, True)]
