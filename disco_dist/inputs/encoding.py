"""Numbering the clusters of a labelling."""

from dataclasses import replace

import numpy as np

from disco_dist.arrays import Mask
from disco_dist.inputs.types import NOISE, OMITTED, Labels


def without_rows(labels: Labels, omitted: Mask) -> Labels:
    """Mark rows as OMITTED. Clusters that are left empty vanish, and the others are renumbered."""
    codes = labels.codes.copy()
    codes[omitted] = OMITTED
    # Two spare slots at the end let the negative codes index these tables too.
    survives = np.zeros(len(labels.names) + 2, dtype=bool)
    survives[codes] = True
    renumbered = np.cumsum(survives, dtype=np.int32) - 1
    renumbered[[NOISE, OMITTED]] = NOISE, OMITTED
    return replace(labels, codes=renumbered[codes], names=labels.names[survives[:-2]])
