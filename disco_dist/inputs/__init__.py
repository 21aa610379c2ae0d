"""Users' points and labels, in every form that `docs/inputs.md` lists."""

from disco_dist.inputs.encoding import without_rows
from disco_dist.inputs.labels import read_labellings, read_labels
from disco_dist.inputs.points import open_points
from disco_dist.inputs.types import NOISE, OMITTED, Labels, PointSource

__all__ = ["NOISE", "OMITTED", "Labels", "PointSource", "open_points", "read_labellings", "read_labels", "without_rows"]
