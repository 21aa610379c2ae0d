"""Small data sets, and ways to read what the product wrote."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
from click.testing import CliRunner

from disco_dist.cli.main import main

AWKWARD_LABELS = ["<script>", "$x_$", "=1+1", "[red]x[/]", "\x1b[2J", "東京"]


def groups(count=300, dimensions=2, clusters=3, seed=0):
    """Overlapping clusters with gaps in their names, and a tenth of the points called noise at random."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, clusters, count)
    points = rng.normal(size=(clusters, dimensions))[labels] * 4 + rng.normal(size=(count, dimensions))
    return points, np.where(rng.random(count) < 0.1, -1, labels * 10 + 5)


def awkwardly_named():
    points, labels = groups(clusters=len(AWKWARD_LABELS))
    return points, np.array([*AWKWARD_LABELS, "-1"], object)[labels // 10]


def run(*arguments, status=0):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


class Page(HTMLParser):
    """The tags, the links, the tables by id, and the text inside each picture."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.tables, self._in_cell = set(), [], {}, False
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        drawings = (ElementTree.fromstring(base64.b64decode(link.partition(",")[2])) for link in self.links)
        self.pictures = [[text for text in drawing.itertext() if text.strip()] for drawing in drawings]

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [value for name, value in attributes.items() if re.search("src|href", name)]
        if tag == "table":
            self._rows = self.tables[attributes["id"]] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._in_cell = True
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._in_cell:
            self._rows[-1][-1] += data


def night(sizes, seed=0):
    """Round clusters with these sizes by label, each always in its own place, and 30 points of noise."""
    rng = np.random.default_rng(seed)
    labels = np.repeat([*sizes, -1], [*sizes.values(), 30])
    points = 30.0 * np.column_stack(np.divmod(labels, 3)) + rng.normal(size=(len(labels), 2))
    points[labels < 0] = rng.uniform(-200, -100, (30, 2))
    order = rng.permutation(len(labels))
    return points[order], labels[order]
