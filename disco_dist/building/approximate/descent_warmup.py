"""Descents that reach the kernels of PyNNDescent which small data does not."""

import numpy as np

from disco_dist.kernels.cells import descent

ROWS = 25_000  # past a megabyte, also as bytes, its trees are built in another way
WIDTH = 30  # with rounds enough to go on from bytes to floats
RANK = 4  # so that they converge soon


def large_descents(in_bytes: bool) -> None:
    # Rows of whole cache lines have kernels of their own, as do several threads.
    for columns, cores in ((48, 1), (64, 2)):
        rng = np.random.default_rng(0)
        points = rng.random((ROWS, RANK), np.float32) @ rng.random((RANK, columns), np.float32)
        descent.descend(points, WIDTH, "euclidean", in_bytes, seed=0, cores=cores)
