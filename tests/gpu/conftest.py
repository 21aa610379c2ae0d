import os

import pytest


@pytest.fixture
def device():
    """`make test-gpu` names it. "cpu:0" runs the code for a GPU on PyTorch's CPU device."""
    return os.environ.get("DISCO_TEST_DEVICE", "cpu:0")
