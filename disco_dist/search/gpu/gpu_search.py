"""The search on a GPU. It has the index of the search by products, and imports PyTorch only where a task runs."""

from dataclasses import dataclass
from functools import partial

from disco_dist.arrays import Array, Floats
from disco_dist.execution.budget import MB, RowCosts
from disco_dist.execution.resources import Resources
from disco_dist.kernels.lists import Lists
from disco_dist.search.graph_search import GraphSearch
from disco_dist.search.interface import AMPLE_BLOCK
from disco_dist.search.products.kernels.products import Queries, Targets, as_queries, as_targets
from disco_dist.search.products.product_search import ProductSearch


@dataclass(frozen=True)
class GpuSearch(ProductSearch):
    device: str = "cuda"

    # Each block meets all the others by itself, with no waves.
    find_neighbours, neighbour_lists = GraphSearch.find_neighbours, GraphSearch.neighbour_lists

    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts:
        return super().row_costs(row_values, value_bytes)._replace(libraries=2500 * MB)  # PyTorch's and CUDA's

    def useful_block_size(self, rows: int, resources: Resources) -> int:
        # A worker's threads take turns on its GPU, and every task copies all the points there.
        return min(AMPLE_BLOCK, int(1.1 * rows / max(1, resources.workers)) + 1)

    def nearest_in_block(self, block: int, points: Array, lists: Lists) -> None:
        targets = as_targets(self.blocks.points(block), self.blocks.starts[block])
        self.search_cells(block, targets, as_queries(points, lists), lists.distances[:, -1].copy())

    def search_cells(self, block: int, targets: Targets, queries: Queries, limits: Floats) -> None:
        from disco_dist.search.gpu import device, tensor_search

        device.run_on(self.device, partial(tensor_search.search, self.cells(block), targets, queries, limits))


def nearest_centres_on(name: str, points: Array, centres: Floats) -> Array:
    from disco_dist.search.gpu import device, tensor_search

    return device.run_on(name, partial(tensor_search.nearest_centres, points, centres))
