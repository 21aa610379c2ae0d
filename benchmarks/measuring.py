"""What the benchmarks share: timing, data in Zarr, peak memory, and a description of the machine."""

import platform
import time
from contextlib import nullcontext
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from unittest import mock

import psutil
import zarr


def timed(call, *arguments, **options):
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


def to_zarr(path, array):
    """With Zarr's default compression, in chunks of about 8 MB at most."""
    rows = max(1, min(len(array) // 8, 8_000_000 // array[:1].nbytes))
    zarr.create_array(Path(path), data=array, chunks=(rows, *array.shape[1:]))
    return str(path)


def peak_memory(pid):
    """The most that a live process has had resident, in bytes, by Linux's own record."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return 0
    return next((int(line.split()[1]) * 1024 for line in status.splitlines() if line.startswith("VmHWM")), 0)


def family(pid):
    try:
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    except psutil.Error:
        return []


def machine():
    def installed(name):
        try:
            return f"{name} {version(name)}"
        except PackageNotFoundError:
            return f"no {name}"

    names = ("numpy", "numba", "dask", "zarr", "pynndescent", "scikit-learn", "quitefastmst", "clustpy")
    memory = psutil.virtual_memory().total / 1e9
    hardware = f"{psutil.cpu_count()} cores, {memory:.0f} GB, Python {platform.python_version()}"
    return ", ".join([hardware, *map(installed, names)])


def approximating(always=True):
    """A context in which the approximate method never takes exact lists, however much cheaper they would be."""
    target = "disco_dist.search.approximate.pilot.is_exact_cheaper"
    return mock.patch(target, return_value=False) if always else nullcontext()


def add_leaves_flag(parser):
    parser.add_argument("--leaves", action="store_true", help="search by leaves even where exact lists are cheaper")
