"""Compiling every kernel now, by small runs that go every way that large ones do."""

import logging
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from disco_dist.api import build_tree
from disco_dist.arrays import Array
from disco_dist.building import plan
from disco_dist.comparison import classic
from disco_dist.comparison.comparing import INDICES, compare
from disco_dist.execution.resources import own_threads
from disco_dist.inputs import limits
from disco_dist.lazy import sparse
from disco_dist.report.page import write_report
from disco_dist.search.approximate import pilot
from disco_dist.tuning.tuner import tune
from disco_dist.workloads import islands

ROWS, BLOCK_SIZE, WIDE = 900, 400, 48
DTYPES = (np.float64, np.float32)


def _data(dimensions: int, dtype: Any) -> tuple[Array, Array]:
    points, labels = islands(ROWS, WIDE, clusters=4)
    return points[:, :dimensions].astype(dtype), labels


def _score(folder: Path, points: Any, labels: Array, **options: Any) -> None:
    stored: dict[str, Any] = {"block_size": BLOCK_SIZE, "store": folder / "tree.zarr", "overwrite": True}
    for more in ({}, stored):
        with build_tree(points, **options, **more) as tree:
            for labelling in (labels, labels.clip(max=0)):
                tree.score(labelling, out=folder / "scores.zarr")


def _use(folder: Path, points: Any, labels: Array, **options: Any) -> None:
    """Score, whole and in pieces, and then all that is built on a tree."""
    _score(folder, points, labels, **options)
    with mock.patch.object(limits, "MOST_ROWS_HELD", 2), mock.patch.object(plan, "AMPLE_PIECE", 1):
        np.save(folder / "labels.npy", labels)
        with build_tree(points, block_size=BLOCK_SIZE, **options) as tree:
            tree.score(folder / "labels.npy", out=folder / "scores.zarr")
            tree.gather()
    tuning = tune(points, block_size=BLOCK_SIZE, **options)
    tuning.predict(points)
    if isinstance(points, np.ndarray) and not options:
        compare(points, labels, INDICES, block_size=BLOCK_SIZE)
        with mock.patch.object(classic, "QUADRATIC_LIMIT", 1):
            compare(points, labels, "silhouette", sample_size=10)


def _exact(folder: Path) -> None:
    for dtype in DTYPES:
        _use(folder, *_data(3, dtype))
        points, labels = _data(WIDE, dtype)
        _use(folder, points.round(), labels, metric="hamming")
    _score(folder, points > points.mean(), labels, metric="hamming")
    _score(folder, *_data(3, np.float64), min_points=BLOCK_SIZE)
    _use(folder, sparse.csr_array(points), labels)
    write_report(build_tree(points[:, :2]).score(labels), folder / "report.html")


def _many_dimensions(folder: Path) -> None:
    for dtype in DTYPES:
        _use(folder, *_data(WIDE, dtype))
        _use(folder, *_data(WIDE, dtype), smooth=True)
        _score(folder, *_data(WIDE, dtype), metric="manhattan")
        _score(folder, *_data(WIDE, dtype), metric="cosine", method="approximate")
        # So few rows would by themselves take exact lists.
        with mock.patch.object(pilot, "is_exact_cheaper", return_value=False):
            _score(folder, *_data(WIDE, dtype), method="approximate")


def _in_scratch(run: Callable[[Path], None]) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder))


def warm_up() -> None:
    """Compile in processes of their own, since Numba uses one core, and the runs change the package's limits."""
    runs: list[Callable[[Path], None]] = [_many_dimensions, _exact]
    with ProcessPoolExecutor(min(len(runs), own_threads()), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_in_scratch, runs))
