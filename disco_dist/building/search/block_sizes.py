"""Block sizes that keep every thread busy."""

import math

from disco_dist.execution.resources import Resources

SMALLEST_SHARED_BLOCK = 50_000  # below this, another block costs more than another worker gains
AMPLE_BLOCK = 1_000_000
LARGEST_BLOCK = 4_000_000  # so that an interrupted run loses little


def even_share(rows: int, resources: Resources, blocks_per_thread: int) -> int:
    # The spare tenth absorbs the error of the sample that blocks are cut from.
    return max(math.ceil(rows / (blocks_per_thread * resources.total_threads) * 1.1), SMALLEST_SHARED_BLOCK)
