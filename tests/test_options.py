import inspect

import pytest

from disco_dist import compare, tune
from disco_dist.api import build_tree, disco_samples, disco_score
from disco_dist.cli.main import main
from disco_dist.deploy.job_file import JobFile
from disco_dist.options import OPTIONS
from disco_dist.scorer import DiscoScorer
from tests.support.processes import PROJECT


@pytest.mark.parametrize("function", [build_tree, disco_score, disco_samples, compare, tune, DiscoScorer])
def test_a_mistyped_keyword_is_reported_under_the_function_that_was_called(function):
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) got .* 'metrik'; did you mean 'metric'\?"):
        function(5, metrik="cosine")
    assert OPTIONS.keys() <= inspect.signature(function).parameters.keys()


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_reaches_the_commands_the_job_file_and_the_docs(name):
    for command in ("score", "compare", "tune"):
        assert (name in {flag.name for flag in main.commands[command].params}) == (name != "client")
    assert ((OPTIONS[name].spelling or name) in JobFile.model_fields) == (
        name not in ("client", "overwrite", "scratch")
    )
    assert f"`{name}`" in (PROJECT / "docs/reference/scoring.md").read_text()
