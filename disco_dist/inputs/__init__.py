"""Users' points and labels, in every form that `docs/inputs.md` lists."""

from disco_dist.inputs.encoding import without_rows
from disco_dist.inputs.labellings import Labellings
from disco_dist.inputs.labels import check_pairing, read_labellings, read_labels
from disco_dist.inputs.points import open_points
from disco_dist.inputs.table import FileOptions
from disco_dist.inputs.types import NOISE, OMITTED, Labels, PointSource, RowOrder

__all__ = [
    "NOISE",
    "OMITTED",
    "FileOptions",
    "Labellings",
    "Labels",
    "PointSource",
    "RowOrder",
    "check_pairing",
    "open_points",
    "read_labellings",
    "read_labels",
    "without_rows",
]
