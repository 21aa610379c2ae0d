"""The disk cache of compiled kernels, in a small install that has the real `jit.py`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from disco_dist.kernels import code_cache, jit

pytestmark = pytest.mark.slow

INNER = "from disco_dist.kernels.jit import inlined\n@inlined\ndef inner(x):\n    return x + {step}\n"
OUTER = """
from disco_dist.search.kd.kernels.inner import inner
from disco_dist.kernels.jit import borrowing
@borrowing
def outer(x):
    return inner(x)
"""
# It insists on a cache as PyNNDescent does, which would take half a minute to compile.
LIBRARY = "import numba\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x\n"
PROGRAM = """
from disco_dist.kernels.jit import caching
from disco_dist.kernels.outer import outer
with caching("library"):
    from library import double
print(outer(1), outer(0.5), double(4), sum(len(each.stats.cache_hits) for each in (outer, double)))
"""
COMPILED, LOADED = "11 10.5 8 0", "11 10.5 8 3"


@pytest.fixture
def install(tmp_path):
    (kernels := tmp_path / "site/disco_dist/kernels").mkdir(parents=True)
    (deeper := kernels.parent / "search/kd/kernels").mkdir(parents=True)
    for module in (jit, code_cache):
        shutil.copy(module.__file__, kernels)
    (kernels.parent / "__init__.py").touch()
    (deeper / "inner.py").write_text(INNER.format(step=10))
    (kernels / "outer.py").write_text(OUTER)
    (library := tmp_path / "site" / "library").mkdir()
    (library / "__init__.py").write_text(LIBRARY)
    return tmp_path / "site"


def run(install, first="", before=(), **variables):
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    environment |= {"NUMBA_CACHE_DIR": "", "HOME": str(install.parent / "home"), **variables}
    command = [*before, sys.executable, "-B", "-c", first + PROGRAM]
    return subprocess.check_output(command, text=True, cwd=install, env=environment).strip()


def entries(install):
    return sorted(install.parent.rglob("*.kernel"))


@pytest.mark.parametrize("place", ["", "elsewhere"], ids=["beside the package", "NUMBA_CACHE_DIR"])
def test_a_change_to_a_called_kernel_replaces_the_cache(install, place):
    assert run(install, NUMBA_CACHE_DIR=place) == COMPILED
    (install / "disco_dist/search/kd/kernels/inner.py").write_text(INNER.format(step=20))
    assert run(install, NUMBA_CACHE_DIR=place) == "21 20.5 8 1"
    assert len(entries(install)) == 3
    assert run(install, NUMBA_CACHE_DIR=place) == "21 20.5 8 3"


def test_a_bad_entry_is_a_miss_and_is_mended(install):
    run(install)
    files, sound = entries(install), [file.read_bytes() for file in entries(install)]
    emptied, anothers_code = [b""] * 3, sound[1:] + sound[:1]
    for contents in (emptied, anothers_code, [entry[:-200] + bytes(100) + entry[-100:] for entry in sound]):
        list(map(Path.write_bytes, files, contents, strict=True))
        assert run(install) == COMPILED
    assert run(install) == LOADED


def test_another_cpu_gets_entries_of_its_own(install):
    run(install)
    assert run(install, NUMBA_CPU_NAME="generic") == COMPILED
    assert run(install) == LOADED


def test_a_warmed_cache_serves_under_a_read_only_root(install):
    mount = f'mount --bind -o ro {install.parent} {install.parent} && cd {install} && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    assert run(install, before=read_only) == COMPILED  # with nowhere to keep them
    assert entries(install) == []
    run(install)
    assert run(install, before=read_only) == LOADED


def test_an_unknown_numba_costs_only_speed(install):
    newer = "import numba; numba.__version__ = '0.99.0'; from numba.core import caching, registry;"
    newer += "del registry.CPUDispatcher;"
    assert [run(install, newer), run(install, newer)] == [COMPILED, LOADED]
    assert run(install, newer + "del caching.InTreeCacheLocator;") == COMPILED
    without_our_cache = "import sys; sys.modules['disco_dist.kernels.code_cache'] = None;"
    assert run(install, newer + without_our_cache) == COMPILED
