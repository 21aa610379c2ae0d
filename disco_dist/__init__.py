"""DISCO, the score for density-based clusterings with noise, for millions of points."""

import lazy_loader

# The public names are those of __init__.pyi, imported on first use so that `disco-dist --help` stays instant.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    from disco_dist.options import plain_signatures

    return plain_signatures(_load(name))
