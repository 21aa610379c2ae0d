"""One small data set, cut into several blocks, and the ways to score it that the fault tests share."""

import json
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import zarr
from click.testing import CliRunner

from disco_dist.api import disco_samples
from disco_dist.building import plan
from disco_dist.cli.main import main
from disco_dist.result import open_result
from disco_dist.storage.location import Location
from disco_dist.workloads import blobs
from tests.support.processes import PROJECT, background, environment

POINTS, LABELS = blobs(3000, 2, clusters=10)
BLOCK_SIZE = 500


@cache
def uninterrupted_scores():
    return disco_samples(POINTS, LABELS)


def invoke(*arguments, status=0):
    """The command line in this process, which spares the imports."""
    result = CliRunner().invoke(main, [str(part) for part in arguments], catch_exceptions=False)
    assert result.exit_code in np.atleast_1d(status), result.output
    return result


@dataclass(frozen=True)
class Scoring:
    """`disco-dist score` with its input, tree and output under one folder or URL."""

    root: str

    @classmethod
    def prepared(cls, root):
        scoring = cls(str(root))
        scoring.save("points", POINTS)
        scoring.save("labels", LABELS)
        return scoring

    def save(self, name, array):
        store = Location.of(f"{self.root}/{name}.zarr").zarr_store()
        zarr.create_array(store, data=array, chunks=(BLOCK_SIZE, *array.shape[1:]), overwrite=True)

    @property
    def tree(self):
        return f"{self.root}/tree.zarr"

    @property
    def out(self):
        return f"{self.root}/out.zarr"

    @property
    def arguments(self):
        inputs = [f"{self.root}/points.zarr", f"{self.root}/labels.zarr"]
        return ["score", *inputs, "--tree", self.tree, "--out", self.out, "--block-size", str(BLOCK_SIZE)]

    def invoke(self, *flags, status=0):
        return invoke(*self.arguments, *flags, status=status)

    def scores(self):
        return np.asarray(open_result(self.out).samples)

    def assert_uninterrupted_scores(self):
        np.testing.assert_allclose(self.scores(), uninterrupted_scores(), rtol=0, atol=1e-12)


@dataclass(frozen=True)
class Tripwire:
    """Starts commands under tripwire.py."""

    folder: Path

    @contextmanager
    def start(self, *arguments, fault, pattern, count=1):
        for name in ("touches", "tripped"):
            (self.folder / name).unlink(missing_ok=True)
        wire = {"folder": str(self.folder), "fault": fault, "pattern": pattern, "count": count}
        wire = json.dumps(wire | {"tiny_pieces": plan.AMPLE_PIECE == 1})  # as the fixture of that name has it
        command = [sys.executable, "-m", "tests.support.tripwire", *arguments]
        with background(*command, env=environment(TRIPWIRE=wire), cwd=PROJECT) as process:
            yield process

    @property
    def tripped(self):
        return (self.folder / "tripped").exists()

    @property
    def journal(self):
        file = self.folder / "journal"
        return file.read_text().splitlines() if file.exists() else []

    def release(self):
        (self.folder / "released").touch()
