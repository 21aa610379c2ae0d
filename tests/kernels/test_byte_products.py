import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from disco_dist.search.products.kernels.byte_products import LARGEST_CODE, LONGEST_RUN, RUN, SUMS, TARGET_BITS, encode

SCREEN = """
import numba, numpy as np
from disco_dist.search.products.kernels.byte_products import *

call = numba.njit(lambda *given: screen(given[0], given[1], 0, given[2], given[3], 0, given[0].shape[1], given[4]))
rng, count = np.random.default_rng(0), PANEL + ROWS
spike = np.eye(300)[[7] * count]
for points in (rng.choice([-1.0, 1.0], (count, 300)), np.ones((count, 300)), spike, rng.normal(size=(count, 300))):
    points[::3] *= -1
    codes, query_terms = np.zeros(points.shape, np.int8), np.zeros((count, SUMS + 3), np.float32)
    for row in range(count):
        encode(points, row, np.zeros((1, 300)), 0, np.empty(300), codes, query_terms.view(np.int32), row)
    terms, out = np.zeros((1, 3, PANEL), np.float32), np.empty((ROWS, PANEL), np.float32)
    query_terms[:, QUERY_SCALE], terms[:, SCALE], terms[:, HALF_LIMIT] = 1, 1, -np.inf
    panels = (codes[ROWS:].view(np.int32) ^ TARGET_BITS).T[None].copy()
    masks = call(codes.view(np.int32), query_terms, panels, terms, out)
    products = codes[:ROWS].astype(int) @ codes[ROWS:].T
    np.testing.assert_array_equal(-out, products)
    np.testing.assert_array_equal(np.array(masks)[:, None] >> np.arange(PANEL) & 1, products >= 0)
"""
# The instructions that the product becomes on a CPU that is not at hand.
ASSEMBLY = """
import sys
from llvmlite import binding, ir
from disco_dist.search.products.kernels import byte_products as own

module = ir.Module()
function = ir.Function(module, ir.FunctionType(own._WORDS, [own._WORDS, own._BYTES, own._BYTES]), "products")
builder = ir.IRBuilder(function.append_basic_block())
builder.ret(own._add_products(builder, *function.args))
binding.initialize_all_targets(), binding.initialize_all_asmprinters()
machine = binding.Target.from_triple(sys.argv[1]).create_target_machine(features=own._FEATURES)
print(machine.emit_assembly(binding.parse_assembly(str(module))))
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
    codes, sums = np.zeros((1, columns), np.int8), np.zeros((1, SUMS + 6), np.int32)
    for row, offset in enumerate(points - origin):
        radius, step, error = encode(points, row, origin, 0, np.empty(columns), codes, sums, 0)
        assert radius == pytest.approx(np.linalg.norm(offset), rel=1e-12, abs=0)
        assert np.linalg.norm(offset - step * codes[0]) <= error <= 0.51 * step * np.sqrt(columns)
        runs = np.split(codes[0].astype(int), range(RUN, columns, RUN))
        starts = [-128 * int(run.sum()) if TARGET_BITS else 0 for run in runs]
        assert sums[0, SUMS : SUMS + len(runs)].tolist() == [own % 2**16 if RUN == 128 else own for own in starts]
        assert np.abs(codes).max() <= LARGEST_CODE
        assert np.inf == LONGEST_RUN or max(run @ run for run in runs) < 2**15


@pytest.mark.parametrize(
    ("triple", "features", "instruction"),
    [
        ("aarch64-linux-gnu", "+neon,+dotprod", "sdot"),
        ("x86_64-linux-gnu", "+avx512f,+avx512bw,+avx512vnni", "vpdpbusd"),
    ],
)
def test_other_cpus_get_their_dot_product(triple, features, instruction):
    command, environment = [sys.executable, "-c", ASSEMBLY, triple], os.environ | {"NUMBA_CPU_FEATURES": features}
    assert instruction in subprocess.check_output(command, env=environment, text=True, timeout=120)
