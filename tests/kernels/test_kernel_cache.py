"""The disk cache of compiled kernels, across upgrades of a small install with the real `jit.py`."""

import os
import shutil
import subprocess
import sys

import pytest

from disco_dist.kernels import jit

KERNEL = "from install.jit import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
PROGRAM = "from install.outer import outer; print(outer(), len(outer.stats.cache_hits))"


@pytest.mark.parametrize("place", ["", "elsewhere"], ids=["beside the package", "NUMBA_CACHE_DIR"])
def test_a_change_to_a_called_kernel_replaces_the_cache(tmp_path, place):
    (install := tmp_path / "install").mkdir()
    (install / "deeper").mkdir()
    shutil.copy(jit.__file__, install)
    imports = "from install.deeper.inner import inner"
    (install / "outer.py").write_text(KERNEL.format(imports=imports, name="outer", value="inner() + 1"))

    def value_and_hits_with(value, blank_lines):
        (install / "deeper" / "inner.py").write_text(KERNEL.format(imports=blank_lines, name="inner", value=value))
        environment = os.environ | {"NUMBA_CACHE_DIR": place}
        return subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], text=True, cwd=tmp_path, env=environment)

    assert value_and_hits_with(10, "") == "11 0\n"
    files = len(list(tmp_path.rglob("*.nb?")))
    assert value_and_hits_with(20, "\n") == "21 0\n"
    assert len(list(tmp_path.rglob("*.nb?"))) == files
    assert value_and_hits_with(20, "\n") == "21 1\n"  # the same source, written anew
