"""Users' points and labels, in every form that `docs/inputs.md` lists."""

from disco_dist.inputs.labels.label_codes import without_rows
from disco_dist.inputs.labels.label_readers import check_pairing, read_labellings, read_labels
from disco_dist.inputs.labels.labellings import Labellings
from disco_dist.inputs.points import open_points
from disco_dist.inputs.tables.table import FileOptions
from disco_dist.inputs.types import Labels, PointSource, RowOrder

__all__ = [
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
