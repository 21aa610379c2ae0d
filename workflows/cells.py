"""Which labelling of the cells in an .h5ad file is best, and which cells look mislabelled.

Writes cells.csv and cells.html to the current folder. For scanpy's example:

    python -c "import scanpy; scanpy.datasets.pbmc68k_reduced().write_h5ad('pbmc.h5ad')"
    python cells.py pbmc.h5ad bulk_labels louvain phase
"""

import click

from disco_dist import build_tree, compare, export_points, write_report


@click.command(help=__doc__)
@click.argument("cells")
@click.argument("labellings", nargs=-1, required=True)
def main(cells: str, labellings: tuple[str, ...]) -> None:
    tree = build_tree(cells, columns="X_pca", smooth=True)
    ranking = compare(tree, cells, label_column=labellings)
    click.echo(ranking.to_string())
    result = tree.score(cells, label_column=ranking.index[0])
    click.echo(result.doubtful(5))
    names = result.to_frame().index.to_frame(index=False, name="cell")
    export_points(result, "cells.csv", points=names, columns=["cell"])
    write_report(result, "cells.html", coordinates=f"{cells}/X_umap")


if __name__ == "__main__":
    main()
