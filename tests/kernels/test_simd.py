import numba
import numpy as np

from disco_dist.kernels import simd


def test_a_kernel_with_vectors_aligns_its_stack():
    @numba.njit
    def copy(values):
        simd.store(values, 0, simd.load(values, simd.WIDTH))

    copy(values := np.arange(2.0 * simd.WIDTH))
    assert values[0] == simd.WIDTH
    assert "alignstack=64" in copy.inspect_llvm(copy.signatures[0])
