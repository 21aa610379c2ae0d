"""The Python examples of the README, the docs and the docstrings."""

import doctest
import importlib
import re
from pathlib import Path

import matplotlib
import pytest

import disco_dist
from tests.support.processes import PROJECT

EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())
]
PACKAGE = Path(disco_dist.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, str(page), "exec"), names)
        printed = capsys.readouterr().out
        for promised in re.findall(r"^print\(.*\)  # ([-\d.]+?)\.\.\.$", example, re.MULTILINE):
            assert promised in printed


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_of_docstrings_give_what_they_show(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted
    assert not failed
