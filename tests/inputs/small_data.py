"""A small data set, and shorthands for reading inputs whole."""

import re
from pathlib import Path

import numpy as np
import pytest

from disco_dist.errors import InputError
from disco_dist.inputs import check_pairing, open_points, read_labels
from disco_dist.kernels.codes import NOISE
from disco_dist.storage.location import Location

_rng = np.random.default_rng(5)
LABELS = np.array([0, 1, 2, -1] * 10)
# Multiples of 1/16 are the same number in every float dtype and in text.
POINTS = np.round(16 * (_rng.normal(size=(40, 3)) + 4 * LABELS[:, np.newaxis])) / 16
NAMES = ("x", "y", "z")


class Opener:
    """Opens points with scratch space under a test's own folder."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.n_staged = 0

    def scratch(self):
        self.n_staged += 1
        return Location.of(self.folder / f"scratch-{self.n_staged}")

    def __call__(self, X, **options):
        return open_points(X, scratch=self.scratch, **options)

    def read(self, X, **options):
        return whole(self(X, **options))


def whole(source):
    rows = source.read(0, source.shape[0])
    assert rows.shape == source.shape
    assert rows.dtype == source.dtype
    assert rows.flags.c_contiguous
    return rows


def decoded(labels, n_rows=None, **options):
    """Each row's cluster name, and None for noise."""
    read = read_labels(labels, **options)
    if n_rows is not None:
        check_pairing(read, n_rows, None)
    assert read.codes.dtype == np.int32
    names = read.names.tolist()
    return [None if code == NOISE else names[code] for code in read.codes]


def refused(*parts):
    """Expects a one-line InputError that holds these parts in this order."""
    return pytest.raises(InputError, match=r"\A.*" + ".*".join(re.escape(str(part)) for part in parts) + r".*\Z")
