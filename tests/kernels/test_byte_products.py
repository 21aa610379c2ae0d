import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from disco_dist.search.products.kernels.byte_products import encode

SCREEN = """
import numba, numpy as np
from disco_dist.search.products.kernels.byte_products import (
    ALLOWED, HALF_LIMIT, PANEL, QUERY_SCALE, ROWS, SCALE, SUM, screen
)

call = numba.njit(lambda *given: screen(given[0], given[1], 0, given[2], given[3], 0, given[0].shape[1], given[4]))
rng = np.random.default_rng(0)
for values in ([-127, 127], [127], range(-127, 128)):
    queries, targets = (rng.choice(values, (count, 300)).astype(np.int8) for count in (ROWS, PANEL))
    query_terms, terms = np.zeros((ROWS, 4), np.float32), np.zeros((1, 3, PANEL), np.float32)
    query_terms[:, QUERY_SCALE], query_terms[:, ALLOWED], terms[:, SCALE], terms[:, HALF_LIMIT] = 1, 0, 1, -np.inf
    query_terms.view(np.int32)[:, SUM], out = queries.sum(axis=1), np.empty((ROWS, PANEL), np.float32)
    masks = call(queries.view(np.int32), query_terms, targets.view(np.int32).T[None].copy(), terms, out)
    products = queries.astype(int) @ targets.T
    np.testing.assert_array_equal(-out, products)
    np.testing.assert_array_equal(np.array(masks)[:, None] >> np.arange(PANEL) & 1, products >= 0)
"""
CPUS = {
    "this": {},
    "portable": {"NUMBA_CPU_NAME": "generic"},
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"},
}


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.slow
def test_every_set_of_instructions_gives_the_exact_products(cpu):
    if cpu == "avx2" and not get_host_cpu_features().get("avx2"):
        pytest.skip("needs AVX2")
    done = subprocess.run([sys.executable, "-c", SCREEN], env=os.environ | CPUS[cpu], capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("scale", [1e-140, 1, 1e140])
@pytest.mark.parametrize("columns", [1, 11, 700])
def test_a_code_loses_no_more_than_it_says(scale, columns):
    rng = np.random.default_rng(columns)
    points, origin = scale * rng.standard_t(2, (20, columns)), scale * rng.normal(size=(1, columns))
    codes = np.zeros((1, columns), np.int8)
    for row, offset in enumerate(points - origin):
        radius, step, error, total = encode(points, row, origin, 0, np.empty(columns), codes, 0)
        assert radius == pytest.approx(np.linalg.norm(offset), rel=1e-12, abs=0)
        assert np.linalg.norm(offset - step * codes[0]) <= error <= 0.51 * step * np.sqrt(columns)
        assert (total, np.abs(codes).max()) == (codes.sum(), 127)
