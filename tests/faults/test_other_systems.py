"""What macOS, Windows and other object stores do, as far as that can be imitated here."""

import json
import os
import sys
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from disco_dist.api import build_tree, open_tree
from disco_dist.report.exports import export_points
from disco_dist.storage import lock
from disco_dist.workloads import blobs
from tests.support.processes import environment, run
from tests.support.scoring import LABELS, POINTS

COMMAND = [sys.executable, "-m", "disco_dist"]


@pytest.fixture
def exfat(tmp_path, monkeypatch):
    """Beside each file or folder NAME lies ._NAME, which goes when it does."""
    listdir, unlink = os.listdir, os.unlink

    def listing(real):
        def call(folder="."):
            if not isinstance(folder, int) and Path(os.fsdecode(folder)).is_relative_to(tmp_path):
                names = {name for name in listdir(folder) if not name.startswith("._")}
                for name in names:
                    Path(folder, f"._{name}").write_bytes(b"\0\5\26\7")
                for name in set(listdir(folder)) - names - {f"._{name}" for name in names}:
                    unlink(Path(folder, name))
            return real(folder)

        return call

    def removing(real):
        def call(path, *arguments, **options):
            real(path, *arguments, **options)
            if os.path.lexists(beside := Path(path).with_name(f"._{Path(path).name}")):
                unlink(beside)

        return call

    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, listing(getattr(os, name)))
    for name in ("unlink", "remove", "rmdir", "rename", "replace"):
        monkeypatch.setattr(os, name, removing(getattr(os, name)))


@pytest.mark.usefixtures("exfat")
@pytest.mark.parametrize("flags", [[], ["--method", "approximate"]])
def test_macos_companion_files_are_neither_claims_nor_records(scoring, flags, monkeypatch):
    monkeypatch.setattr(lock, "count", lambda: range(20))  # so that a fault ends the test
    scoring.invoke("--min-points", 4, *flags)
    assert list(Path(scoring.tree).rglob("._*"))
    assert "Reusing" not in scoring.invoke("--overwrite", *flags).stderr
    assert "Reusing" in scoring.invoke("--overwrite", *flags).stderr
    scoring.assert_uninterrupted_scores()
    assert open_tree(scoring.tree).n_blocks > 1
    assert not list(Path(scoring.root).glob("*/run.lock"))


@pytest.mark.slow
def test_many_threads_on_small_blocks_open_few_files(tmp_path):
    program = """
import resource, sys, dask.system
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
dask.system.CPU_COUNT = 8
from disco_dist import disco_score, workloads
print(disco_score(*workloads.blobs(200_000, 2), store=sys.argv[1], block_size=5000))
"""
    points, labels = blobs(200_000, 2)
    found = float(run(sys.executable, "-c", program, tmp_path / "tree.zarr").stdout)
    assert found == pytest.approx(build_tree(points).score(labels).score, abs=1e-12)


@pytest.mark.slow
def test_labels_that_the_output_cannot_encode_are_spelt_out(tmp_path):
    names = np.array(["γδ T", "é", "noise"])[LABELS.clip(max=1)]
    pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "type": names}).to_csv(
        table := tmp_path / "cells.csv", index=False
    )
    command, windows = [*COMMAND, "score", table, "--label-column", "type"], environment(PYTHONIOENCODING="cp1252")
    printed = run(*command, env=windows, encoding="cp1252").stdout
    assert "\\u03b3\\u03b4 T" in printed
    assert "é" in printed
    assert json.loads(run(*command, "--json", env=windows).stdout)["n_clusters"] == 2


class _CommitsAlways(MemoryFileSystem):
    """Like adlfs, it commits an open file whatever `autocommit` says."""

    protocol = "eager"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.replace("eager://", "memory://"))

    def _open(self, path, mode="rb", **options):
        file = super()._open(path, mode, **options)
        if "w" in mode:
            file.commit()
        return file


def test_a_failed_export_leaves_the_earlier_object(tmp_path):
    fsspec.register_implementation("eager", _CommitsAlways, clobber=True)
    result, target = build_tree(POINTS).score(LABELS), f"eager://{tmp_path.name}/scores.csv"
    export_points(result, target)
    good = pd.read_csv(target)
    pd.DataFrame({"id": range(100)}).to_csv(tmp_path / "short.csv", index=False)
    with pytest.raises(ValueError, match="100 rows"):
        export_points(result, target, overwrite=True, points=tmp_path / "short.csv", columns=["id"])
    assert len(good) == len(POINTS)
    pd.testing.assert_frame_equal(pd.read_csv(target), good)
