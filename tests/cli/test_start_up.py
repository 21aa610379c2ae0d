import importlib.util
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest

from disco_dist import warming
from disco_dist.execution import compile_notice
from disco_dist.kernels import edges, threads
from disco_dist.search.kd.kernels import long_lists
from disco_dist.workloads import blobs
from tests import oracle

POINTS, LABELS = blobs(600, 2, clusters=4)
COMMAND = [sys.executable, "-m", "disco_dist"]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("points.npy", POINTS)
    np.save("labels.npy", LABELS)


def unwritable_install(folder, home, *packages):
    """The environment for copies of the packages. A file stands where each cache would go, which stops root too."""
    for package in packages:
        source = Path(importlib.util.find_spec(package).origin).parent
        copy = shutil.copytree(source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
        for init in copy.rglob("__init__.py"):
            (init.parent / "__pycache__").touch()
    inherited = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    return inherited | {"PYTHONPATH": str(folder), "HOME": str(home)}


@pytest.mark.slow
def test_workers_of_a_read_only_install_compile_once(tmp_path):
    environment = unwritable_install(tmp_path / "site", tmp_path / "home", "disco_dist")
    command = [*COMMAND, "score", "points.npy", "labels.npy", "--json", "--workers", "1", "--block-size", "200"]
    caches = []
    for compiles in (True, False):
        run = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
        assert json.loads(run.stdout)["score"] == pytest.approx(oracle.samples(POINTS, LABELS).mean())
        assert ("Compiling" in run.stderr) == compiles
        caches.append({file: file.stat().st_mtime_ns for file in (tmp_path / "home").rglob("*.kernel")})
    assert any("find_outsiders" in file.name for file in caches[0])  # a kernel that only workers run
    assert caches[0] == caches[1]


def test_help_loads_no_numeric_library():
    run = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "dask", "zarr", "pandas", "scipy"}


def test_a_second_exact_run_compiles_nothing_and_imports_only_what_it_needs():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "score", "points.npy", "labels.npy"]
    for _ in range(2):
        run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Compiling" not in run.stderr
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert not imported & {"pynndescent", "distributed", "pandas", "sklearn", "matplotlib", "zarr", "scipy.linalg"}


def test_a_job_on_threads_does_not_import_distributed():
    Path("job.yaml").write_text("points: points.npy\nlabellings: {a: labels.npy}\nout: results\n")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "run", "job.yaml"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "distributed" not in {line.split("|")[-1].strip() for line in run.stderr.splitlines()}


@pytest.mark.slow
def test_the_first_compilation_is_announced(tmp_path):
    np.save("bad.npy", POINTS * np.nan)  # ends the run after its first kernel
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run = subprocess.run([*COMMAND, "score", "bad.npy", "labels.npy"], capture_output=True, text=True, env=cold)
    assert run.stderr.count("Compiling kernels for the first time") == 1


def test_the_compile_notice_leaves_other_numba_code_alone(monkeypatch):
    monkeypatch.setattr(compile_notice, "_told", False)
    assert numba.njit(eval("lambda: 7", {}))() == 7
    assert not compile_notice._told


def test_an_interrupt_ends_a_compilation_and_spoils_no_later_one():
    inner = numba.njit(lambda: 7)
    outer = numba.njit(lambda: inner() + 1)
    stop = threading.Event()
    stop.set()
    with threads.allow(1, stop), pytest.raises(compile_notice.Stopped):
        outer()
    assert outer() == 8


@pytest.mark.slow
def test_warmup_reaches_rare_kernels_and_needs_a_cache(tmp_path):
    """All the ways take minutes to compile, so one is run here."""
    warming._exact(tmp_path)
    assert long_lists.improve_neighbours.signatures
    (tmp_path / "home").touch()
    environment = unwritable_install(tmp_path / "site", tmp_path / "home", "disco_dist")
    run = subprocess.run([*COMMAND, "warmup"], capture_output=True, text=True, env=environment)
    assert (run.returncode, "NUMBA_CACHE_DIR" in run.stderr) == (2, True)


def test_an_inner_step_cannot_be_called_from_python():
    with pytest.raises(TypeError, match="only from a kernel"):
        edges.find(np.zeros(1, np.int32), 0)
