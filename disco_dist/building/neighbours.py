"""Each point's nearest neighbours, and so its core distance."""

from disco_dist.building.search.interface import BlockStage, Search


def _list_neighbours(search: Search, block: int) -> None:
    blocks, lists = search.blocks, search.neighbour_lists(block)
    core = lists.distances[:, blocks.settings.min_points - 1].copy()
    blocks.records.write(
        f"{blocks.lists_folder}/{block}", {"distances": lists.distances, "neighbours": lists.neighbours, "core": core}
    )


def _folder(search: Search) -> str:
    return search.blocks.lists_folder


NEIGHBOURS = BlockStage("neighbours", _list_neighbours, _folder)
