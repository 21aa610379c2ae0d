import sys

import pytest

from disco_dist.execution.runner import LIGHT_BYTES_PER_TASK, Runner
from tests.support.processes import run


def odd_multiple(factor, number):
    return factor * number if number % 2 else None


@pytest.mark.parametrize("light_bytes", [None, 1, 3 * LIGHT_BYTES_PER_TASK, 10**12])
@pytest.mark.parametrize("on_workers", [False, True])
def test_results_keep_the_order_of_the_items(client, on_workers, light_bytes):
    with Runner(client if on_workers else None, at_once=2) as runner:
        results = runner.map("Multiplying", odd_multiple, 10, range(7), light_bytes=light_bytes)
    assert results == [None, 10, None, 30, None, 50, None]


def test_light_items_share_as_few_tasks_as_keep_all_threads_busy():
    sizes = (None, 1, 3 * LIGHT_BYTES_PER_TASK, 10**12)
    assert [len(Runner(at_once=2).bundles(range(7), size)) for size in sizes] == [7, 2, 4, 7]


def test_a_blas_that_is_loaded_after_the_first_task_is_limited_too():
    program = """
from threadpoolctl import threadpool_info
from disco_dist.execution.runner import Runner
threads = lambda *_: {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
Runner().map("", threads, None, [0])
import scipy.linalg
print(Runner().map("", threads, None, [0]))
"""
    assert run(sys.executable, "-c", program).stdout == "[{1}]\n"
