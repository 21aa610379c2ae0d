"""The search of a block's cells on a PyTorch device. Products only choose the pairs that float64 then measures."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from disco_dist.arrays import Floats, Indices
from disco_dist.errors import RunError
from disco_dist.kernels import threads
from disco_dist.search.gpu.screening import GROUP, Screen, largest
from disco_dist.search.products.kernels.cell_index import CELL, SHELL_SIZE, START, STOP, Cells
from disco_dist.search.products.kernels.cell_search import hide_copies, summaries
from disco_dist.search.products.kernels.products import Queries, Targets

MOST_QUERIES, MOST_SHELLS = 16_384, 256  # in one product
ARRAYS_AT_ONCE, LEAST_ROOM, HOST_ROOM = 8, 1 << 16, 1 << 26
GROWTH = 4
FARTHEST = 1e150  # the squares of a query beyond it may overflow, and it has no neighbours

_turn = threading.Lock()


class _Points(NamedTuple):
    points: Tensor
    core: Tensor
    group: Tensor
    number: Tensor  # a query's slot among the limits, or a target's position

    def take(self, chosen: Tensor) -> "_Points":
        return _Points._make(field[chosen] for field in self)


def search(cells: Cells, targets: Targets, queries: Queries, limits: Floats, device: str) -> None:
    """Like `cell_search.search`. If the device's memory runs out, it begins again with smaller tiles."""
    width = queries.distances.shape[1]
    targets = targets._replace(core=hide_copies(targets.points, targets.core, targets.group, cells.radius, width))
    with _using(torch.device(device)) as room:
        while room >= LEAST_ROOM:
            own = queries._replace(distances=queries.distances.copy(), neighbours=queries.neighbours.copy())
            with suppress(torch.OutOfMemoryError):
                own_limits = torch.tensor(limits, device=device)
                for some in threads.slices(len(cells.shells), _fitting(room, SHELL_SIZE * targets.points.shape[1])):
                    _search_shells(cells, cells.shells[some], targets, own, own_limits, room)
                queries.distances[:], queries.neighbours[:] = own.distances, own.neighbours
                return
            room //= 2
    raise RunError(f"{device} has run out of memory even for small tiles; free some, or use device='cpu'.")


@contextmanager
def _using(device: torch.device) -> Iterator[int]:
    """Take this process's turn, with products summed as the margins assume. Yields the bytes for one array."""
    with _turn, ExitStack() as stack, torch.autocast(device.type, enabled=False):
        for name in ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation"):
            if getattr(switches := torch.backends.cuda.matmul, name):
                setattr(switches, name, False)
                stack.callback(setattr, switches, name, True)
        stack.callback(torch.cuda.empty_cache)
        yield torch.cuda.mem_get_info(device)[0] // ARRAYS_AT_ONCE if device.type == "cuda" else HOST_ROOM


def _fitting(room: int, values_each: int) -> int:
    return max(1, room // (8 * values_each))


def _search_shells(cells: Cells, shells: Indices, block: Targets, queries: Queries, limits: Tensor, room: int) -> None:
    send, span = partial(torch.tensor, device=limits.device), slice(shells[0, START], shells[-1, STOP])
    positions = block.first_id + np.arange(span.start, span.stop, dtype=np.int32)
    targets = _Points._make(map(send, (block.points[span], block.core[span], block.group[span], positions)))
    shell_of = send(np.repeat(np.arange(len(shells)), shells[:, STOP] - shells[:, START]))
    centres, radii = send(cells.centres[shells[:, CELL]]), send(cells.radius[shells[:, STOP] - 1] * (1 + 1e-9))
    sole = send(summaries(shells, block.core[: span.stop], block.group[: span.stop])[1])
    tile_rows = _fitting(room, max(len(shells), centres.shape[1], 2 * queries.distances.shape[1]))
    for rows in threads.slices(len(queries.slot), min(MOST_QUERIES, tile_rows)):
        points, core, group, slot, distances, neighbours = (send(field[rows]) for field in queries)
        tile = _Tile(own := _Points(points, core, group, slot.long()), distances, neighbours, limits, room)
        is_near = own.points.abs().amax(dim=1).double() < FARTHEST
        screen = Screen.of(own.points.where(is_near[:, None], centres[0]), centres, torch.float64)
        to_centres = screen.bounds(slice(None), screen.products(slice(None))[:, : len(shells)]).sqrt_()
        gaps = (to_centres - radii).clamp_(min=0).square_().maximum(own.core[:, None])
        gaps.masked_fill_((own.group[:, None] == sole) | ~is_near[:, None], torch.inf)
        # The nearest shells go first, since they lower the limits most.
        nearest = to_centres.masked_fill_(gaps == torch.inf, torch.inf).argmin(dim=1)
        is_home = torch.isin(torch.arange(len(shells), device=limits.device), nearest)
        for is_due in (is_home, ~is_home):
            # Shells that few queries reach then share a product.
            wanted = (gaps < limits[own.number, None]).sum(dim=0) * is_due
            for some in wanted.argsort(descending=True, stable=True)[: int(wanted.count_nonzero())].split(MOST_SHELLS):
                asking = (gaps[:, some] < limits[own.number, None]).any(dim=1).nonzero()[:, 0]
                tile.meet(asking, targets.take(torch.isin(shell_of, some) & (targets.core < limits[own.number].max())))
        queries.distances[rows], queries.neighbours[rows] = distances.cpu().numpy(), neighbours.cpu().numpy()


@dataclass(frozen=True)
class _Tile:
    """Some queries, with their lists."""

    queries: _Points
    distances: Tensor
    neighbours: Tensor
    limits: Tensor
    room: int

    def meet(self, asking: Tensor, targets: _Points) -> None:
        """Merge targets into these queries' lists. What float16 cannot prove gets float64, and more and more pairs."""
        count, dtype, n_targets = 2 * self.distances.shape[1] + 8, torch.float16, len(targets.core)
        while len(asking) and n_targets:
            screen, count = Screen.of(self.queries.points[asking], targets.points, dtype), min(count, n_targets)
            shares_groups, unproven = torch.isin(self.queries.group[asking], targets.group).any(), []
            at_once = _fitting(self.room, (n_targets + GROUP * count) * dtype.itemsize // 8)
            for rows in threads.slices(len(asking), at_once):
                threads.stop_if_asked()
                products = screen.products(rows)
                if shares_groups:
                    is_own = self.queries.group[asking[rows], None] == targets.group
                    products[:, :n_targets].masked_fill_(is_own, -torch.inf)
                products, chosen = largest(products, count)
                unproven.append(self._merge(asking[rows], targets, chosen, screen.bounds(rows, products)))
            asking, count, dtype = torch.cat(unproven), GROWTH * count, torch.float64

    def _merge(self, asking: Tensor, targets: _Points, chosen: Tensor, bounds: Tensor) -> Tensor:
        """Measure the chosen pairs, whose last bound holds for all others. Returns the queries that are not settled."""
        own, width = self.queries.take(asking), self.distances.shape[1]
        bounds, limit = bounds.maximum(own.core[:, None]), self.limits[own.number, None]
        weights, positions = torch.full_like(bounds, torch.inf), torch.full_like(chosen, -1, dtype=torch.int32)
        for pairs in (bounds < limit).nonzero().split(_fitting(self.room, own.points.shape[1])):
            row, place = pairs.T
            other = targets.take(chosen[row, place])
            squares = (own.points[row].double() - other.points).square_().sum(dim=1)
            weights[row, place], positions[row, place] = (
                squares.maximum(other.core).maximum(own.core[row]),
                other.number,
            )
        weights = torch.hstack([self.distances[asking], weights.masked_fill_(weights >= limit, torch.inf)])
        weights, order = (field[:, :width] for field in weights.sort(stable=True))
        needed = self.limits.scatter_reduce(0, own.number, weights[:, -1], "amin")[own.number]
        # The others keep their lists and limits as they were, since they will meet the same pairs again.
        is_settled = (bounds[:, -1] >= needed) | (chosen.shape[1] == len(targets.core))
        settled, positions = asking[is_settled], torch.hstack([self.neighbours[asking], positions]).gather(1, order)
        self.distances[settled], self.neighbours[settled] = weights[is_settled], positions[is_settled]
        self.limits.scatter_reduce_(0, own.number[is_settled], weights[is_settled, -1], "amin")
        return asking[~is_settled]
