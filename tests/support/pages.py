"""The examples of the docs' pages."""

import contextlib
import io
import re
import shlex

from tests.support.processes import PROJECT
from tests.support.scoring import invoke

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(script):
    """The arguments of each call of disco-dist, and its exit status."""
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("disco-dist "):
            yield shlex.split(line, comments=True)[1:], 3 if line.endswith("# exits 3") else 0


def outputs(page, bucket="s3://bucket"):
    """Run a page's examples in order. Yield each block of output that it shows, with what was printed."""
    names, printed = {}, ""
    for language, block in BLOCK.findall(page.read_text().replace("s3://bucket", bucket)):
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(block, str(page), "exec"), names)
            printed = output.getvalue()
        elif language == "sh" and page.parent.name != "reference":  # whose commands take the reader's own files
            printed = "".join(invoke(*arguments, status=status).stdout for arguments, status in commands(block))
        elif language == "text":
            yield block, printed
