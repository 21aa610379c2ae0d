from typing import Any

import click

from disco_dist.cli import flags as shared


@click.command()
@click.option("--points", "count", type=click.IntRange(min=2_000), default=100_000, show_default=True)
@shared.cluster_options
def demo(count: int, **flags: Any) -> None:
    """Make two rings in noise, and score one right and three wrong clusterings of them."""
    import numpy as np
    import zarr

    from disco_dist.api import build_tree
    from disco_dist.storage.scratch import Scratch
    from disco_dist.workloads import rings

    points, truth = rings(count)
    nearest_ring = (np.hypot(*points.T) > 2).astype(int)
    labellings = {
        "the two rings, and the rest as noise": truth,
        "the noise forced into the nearest ring": nearest_ring,
        "a slice of the rings called noise": np.where(points[:, 1] > 0.5, -1, truth),
        "left and right halves, as k-means cuts": (points[:, 0] > 0).astype(int),
    }
    scratch = Scratch.inside(None)
    try:
        stored = scratch.fresh()
        zarr.create_array(stored.zarr_store(), data=points, chunks=(count // 4, 2))
        with shared.connected(flags) as options, build_tree(stored.path, block_size=count // 3, **options) as tree:
            scores = {name: tree.score(labels).score for name, labels in labellings.items()}
    finally:
        scratch.remove()
    lines = [f"  {value:+.3f}  {name}" for name, value in scores.items()]
    best = max(scores, key=scores.__getitem__)
    heading = f"DISCO of four clusterings of {count:,} points, from -1 to 1 ({tree.method}, {tree.n_blocks} blocks):"
    shared.print_text("\n".join([heading, *lines, f"DISCO prefers {best}."]))
