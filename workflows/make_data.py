"""Write the data that an example job reads, into data/EXAMPLE beside this script."""

from pathlib import Path

import click
import numpy as np
import zarr

from disco_dist.workloads import blobs

ROWS = {"laptop": 50_000, "million": 1_000_000, "nightly": 200_000}
CHUNK_ROWS = 100_000


@click.command(help=__doc__)
@click.argument("example", type=click.Choice(list(ROWS)))
@click.option("--rows", type=click.IntRange(min=100), help="How many points, instead of the example's own number.")
@click.option("--mislabel", type=click.FloatRange(0, 1), default=0.0, help="The share of labels to shuffle.")
@click.option("--night", type=click.IntRange(min=0), default=0, help="Each night has other rows of the same clusters.")
@click.option("--fault", type=click.Choice(["zeroed", "repeated", "missing"]), help="Break the feed in this way.")
def main(example: str, rows: int | None, mislabel: float, night: int, fault: str | None) -> None:
    rows = rows or ROWS[example]
    points, labels = blobs(rows, 2)
    if example == "nightly":
        drawn = np.random.default_rng(night).choice(4 * rows, rows, replace=False)
        points, labels = (array[drawn] for array in blobs(4 * rows, 4, clusters=8))
    if fault == "zeroed":
        points[:, 1:] = 0
    elif fault == "repeated":
        points, labels = (array[np.arange(rows) % (rows // 50)] for array in (points, labels))
    elif fault == "missing":  # nearly all of one cluster
        kept = (labels != 3) | (np.arange(rows) % 50 == 0)
        points, labels = points[kept], labels[kept]
    shuffled = round(mislabel * len(labels))
    labels[:shuffled] = np.random.default_rng(0).permutation(labels[:shuffled])
    # A worse clustering to compare with: it joins the clusters in pairs.
    merged = np.where(labels == -1, -1, labels // 2)

    folder = Path(__file__).resolve().parent / "data" / example
    for name, array in {"points": points, "labels": labels, "merged": merged}.items():
        zarr.create_array(folder / f"{name}.zarr", data=array, chunks=(CHUNK_ROWS, *array.shape[1:]), overwrite=True)
    click.echo(f"Wrote {len(points):,} points to {folder}")


if __name__ == "__main__":
    main()
