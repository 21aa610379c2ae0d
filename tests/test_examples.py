"""The examples of the README, the docs and the docstrings."""

import doctest
import importlib
import re
from pathlib import Path

import matplotlib
import pytest

import disco_dist
from disco_dist.cli.main import main
from tests.support.pages import BLOCK, PAGES, commands, outputs

PACKAGE = Path(disco_dist.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_in_order_and_print_what_it_shows(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    where = [request.getfixturevalue("bucket")] if page.stem == "object-storage" else []
    for shown, printed in outputs(page, *where):
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands_exist_and_its_links_lead_somewhere(page):
    for _, block in BLOCK.findall(page.read_text()):
        for (name, *arguments), _ in commands(block):
            main.commands[name].make_context(name, arguments)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_of_docstrings_give_what_they_show(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted
    assert not failed
