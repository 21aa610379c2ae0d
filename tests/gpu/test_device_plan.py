"""What a GPU changes in a plan. These need no PyTorch."""

import logging
import sys

import numpy as np
import pytest

from disco_dist import build_tree
from disco_dist.building import pipeline, plan
from disco_dist.errors import InputError
from disco_dist.execution.resources import Resources
from tests.support.plans import plan_for
from tests.support.processes import run


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_a_gpu_is_exact_at_any_size(metric):
    found = plan_for((5_000_000, 384), metric=metric, device="cuda:1")
    assert "exact method on cuda:1" in str(found)
    assert found.describe()["device"] == "cuda:1"
    assert not found.wants_a_gpu


@pytest.mark.parametrize(
    ("columns", "options"), [(3, {}), (384, {"metric": "manhattan"}), (384, {"method": "approximate"})]
)
def test_the_plan_says_what_stays_on_the_cpu(columns, options):
    found = plan_for((1_000_000, columns), device="cuda", **options)
    assert "on the CPU (a GPU takes only" in str(found)
    assert found.describe()["device"] == "cpu"


def test_a_worker_gets_a_block_for_its_gpu_and_not_for_each_thread():
    assert plan_for((2_000_000, 384), Resources(4, 8, 2 * 10**11, 10**11), device="cuda").layout.regions == 4


def test_workers_that_dask_would_pause_under_cudas_libraries_are_refused():
    with pytest.raises(InputError, match=r"need 3\.\d\d GB per process, but the budget is 2\.00 GB"):
        plan_for((900, 20), Resources(2, 1, 2 * 10**9, 10**10), device="cuda")


def test_only_a_long_search_by_products_wants_a_gpu():
    assert plan_for((1_000_000, 384)).wants_a_gpu
    assert not any(plan_for(shape).wants_a_gpu for shape in [(50_000, 384), (50_000_000, 2)])
    assert not plan_for((1_000_000, 384), metric="manhattan").wants_a_gpu


def test_the_option_is_mentioned_once(monkeypatch, caplog):
    monkeypatch.setattr(plan, "LONG_WORK", 0)
    pipeline._mention_gpus.cache_clear()
    with caplog.at_level(logging.INFO, "disco_dist"):
        build_tree(np.eye(20)), build_tree(np.eye(20))
    assert caplog.text.count("--device cuda") == 1


def test_a_missing_extra_gets_one_line_before_the_points_are_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"PyTorch is missing; install disco-dist\[gpu\]\.$"):
        build_tree("absent.npy", device="cuda")


@pytest.mark.gpu
def test_pytorch_is_not_imported_unasked():
    script = "import sys, numpy, disco_dist; disco_dist.build_tree(numpy.eye(20)); print('torch' in sys.modules)"
    assert run(sys.executable, "-c", script).stdout == "False\n"
