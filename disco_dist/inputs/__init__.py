"""Users' points and labels, in every form that `docs/reference/inputs.md` lists."""

from disco_dist.inputs.labels.label_readers import read_labellings, read_labels
from disco_dist.inputs.labels.labellings import Labellings, Labels, check_pairing, without_rows
from disco_dist.inputs.matrices.matrix import RowOrder
from disco_dist.inputs.matrices.matrix_points import PointSource
from disco_dist.inputs.points import open_points
from disco_dist.inputs.tables.table import FileOptions
