"""Plans for data of a given shape, which need not exist."""

from types import SimpleNamespace

import numpy as np

from disco_dist.building.plan import make_plan
from disco_dist.execution.resources import Resources
from disco_dist.metrics import METRICS
from disco_dist.options import with_defaults
from disco_dist.space.space import Space

AMPLE = Resources(0, 2, 10**11, 10**11)


def plan_for(shape, resources=AMPLE, **given):
    source = SimpleNamespace(
        shape=shape, dtype=np.dtype("float32"), chunk_rows=10_000, chunk_bytes=10**6, values_per_row=0
    )
    options = with_defaults(given)
    return make_plan(source, Space(METRICS[options["metric"]](), shape[1], False), options, resources)
