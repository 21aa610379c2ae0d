"""The search of a block's cells on a PyTorch device. Products only choose the pairs that float64 then measures."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.search.gpu.device import Device
from disco_dist.search.gpu.screening import GROUP, Screen, largest
from disco_dist.search.products.kernels.cell_index import CELL, START, STOP, Cells
from disco_dist.search.products.kernels.cell_search import hide_copies, summaries
from disco_dist.search.products.kernels.products import Queries, Targets

MOST_QUERIES = 65_536  # in a tile
MOST_BYTES = 1 << 32  # of one product; a larger one only takes longer to allocate
GROWTH = 4
FARTHEST = 1e150  # the squares of a query beyond it may overflow, and it has no neighbours


class _Points(NamedTuple):
    points: Tensor
    core: Tensor
    group: Tensor
    number: Tensor  # a query's slot among the limits, or a target's position

    def take(self, chosen: Tensor) -> _Points:
        return _Points._make(field[chosen] for field in self)


def nearest_centres(points: Array, centres: Floats, device: Device) -> Array:
    targets, slices = device.send(centres), threads.slices(len(points), device.fitting(sum(centres.shape)))
    screens = (Screen.of(device.send(points[rows]), targets, torch.float64) for rows in slices)
    return np.asarray(torch.cat([screen.products().argmax(dim=1) for screen in screens]).cpu())


def search(cells: Cells, targets: Targets, queries: Queries, limits: Floats, device: Device) -> None:
    """Like `cell_search.search`. It may be repeated, since no target enters a list twice."""
    width, own_limits = queries.distances.shape[1], device.send(limits)
    targets = targets._replace(core=hide_copies(targets.points, targets.core, targets.group, cells.radius, width))
    parts = -(-len(targets.points) // device.fitting(targets.points.shape[1]))
    for shells in np.array_split(cells.shells, min(parts, len(cells.shells))):
        _search_shells(cells, shells, targets, queries, own_limits, device)


def _search_shells(
    cells: Cells, shells: Indices, block: Targets, queries: Queries, limits: Tensor, device: Device
) -> None:
    send, span = device.send, slice(shells[0, START], shells[-1, STOP])
    positions = block.first_id + np.arange(span.start, span.stop, dtype=np.int32)
    targets = _Points._make(map(send, (block.points[span], block.core[span], block.group[span], positions)))
    shell_of = torch.repeat_interleave(send(shells[:, STOP] - shells[:, START]))
    centres, radii = send(cells.centres[shells[:, CELL]]), send(cells.radius[shells[:, STOP] - 1] * (1 + 1e-9))
    sole = send(summaries(shells, block.core[: span.stop], block.group[: span.stop])[1])
    tile_rows = device.fitting(2 * max(*centres.shape, 2 * queries.distances.shape[1]))
    tiles = threads.slices(len(queries.slot), min(MOST_QUERIES, tile_rows))
    sent_ahead = threads.pooled(lambda rows: [send(field[rows]) for field in queries], tiles, 1, ahead=2)
    for rows, (points, core, group, slot, distances, neighbours) in zip(tiles, sent_ahead, strict=True):
        tile = _Tile(own := _Points(points, core, group, slot.long()), distances, neighbours, limits, device)
        is_near = own.points.abs().amax(dim=1).double() < FARTHEST
        screen = Screen.of(own.points.where(is_near[:, None], centres[0]), centres, torch.float64)
        to_centres = screen.bounds(screen.products()[:, : len(shells)]).sqrt_()
        gaps = (to_centres - radii).clamp_(min=0).square_().maximum(own.core[:, None])
        gaps.masked_fill_((own.group[:, None] == sole) | ~is_near[:, None], torch.inf)
        # The nearest shells go first, since they lower the limits most.
        nearest = to_centres.masked_fill_(gaps == torch.inf, torch.inf).argmin(dim=1)
        is_due = torch.bincount(nearest, minlength=len(shells)) > 0
        is_left = torch.ones_like(is_due)
        while is_due.any():
            asking = ((gaps < limits[own.number, None]) & is_due).any(dim=1).nonzero()[:, 0]
            tile.meet(asking, targets, is_due[shell_of])
            # Shells that about as many queries reach share a product.
            wanted = (gaps < limits[own.number, None]).sum(dim=0, dtype=torch.int32) * (is_left := is_left & ~is_due)
            is_due = GROWTH * wanted > wanted.max()
        queries.distances[rows], queries.neighbours[rows] = distances.cpu().numpy(), neighbours.cpu().numpy()


class _Tile(NamedTuple):
    """Some queries, with their lists."""

    queries: _Points
    distances: Tensor
    neighbours: Tensor
    limits: Tensor
    device: Device

    def meet(self, asking: Tensor, targets: _Points, is_due: Tensor) -> None:
        """Merge targets into these queries' lists. What float16 cannot prove gets float64, and more and more pairs."""
        count = 2 * self.distances.shape[1] + 8
        asking = self._try(asking, targets, is_due, count, torch.float16)
        while len(asking):
            parts = asking.split(self.device.fitting(2 * count))
            asking = torch.cat([self._try(part, targets, is_due, count, torch.float64) for part in parts])
            count *= GROWTH

    def _try(self, asking: Tensor, targets: _Points, is_due: Tensor, count: int, dtype: torch.dtype) -> Tensor:
        """Merge each query's `count` best targets by product. Returns the queries that may have missed one."""
        own = self.queries.take(asking)
        if not len(asking) or not len(due := (is_due & (targets.core < self.limits[own.number].max())).nonzero()[:, 0]):
            return asking[:0]
        # The targets in a query's group go first, so that only their products need a mask.
        is_kin = torch.isin(targets.group[due], own.group.unique())
        due, count = torch.cat([kin := due[is_kin], due[~is_kin]]), min(count, len(due))
        screen = Screen.of(own.points, targets.points, dtype, due)

        def best(rows: slice) -> tuple[Tensor, Tensor]:
            threads.stop_if_asked()
            products = screen.products(rows)
            products[:, : len(kin)].masked_fill_(own.group[rows, None] == targets.group[kin], -torch.inf)
            return largest(products, count)

        at_once = max(1, min(self.device.room, MOST_BYTES) // ((len(screen.bias) + GROUP * count) * dtype.itemsize))
        products, chosen = map(torch.cat, zip(*map(best, threads.slices(len(asking), at_once)), strict=True))
        bounds = screen.bounds(products).maximum(own.core[:, None])
        self._merge(asking, own, targets, due[chosen.clamp_(max=len(due) - 1)], bounds)
        return asking[(bounds.amax(dim=1) < self.limits[own.number]) & (count < len(due))]

    def _merge(self, asking: Tensor, own: _Points, targets: _Points, chosen: Tensor, bounds: Tensor) -> None:
        """Measure the chosen pairs that may be below their limits."""
        distances, neighbours, limit = self.distances[asking], self.neighbours[asking], self.limits[own.number, None]
        weights, positions, width = torch.full_like(bounds, torch.inf), targets.number[chosen], distances.shape[1]
        for pairs in (bounds < limit).nonzero().split(self.device.fitting(2 * (own.points.shape[1] + width))):
            row, place = pairs[(neighbours[pairs[:, 0]] != positions[*pairs.T, None]).all(dim=1)].T
            weights[row, place] = own.points[row].double().sub_(targets.points[chosen[row, place]]).square_().sum(dim=1)
        weights = weights.maximum(targets.core[chosen]).maximum(own.core[:, None])
        weights, order = torch.hstack([distances, weights.masked_fill_(weights >= limit, torch.inf)]).sort(stable=True)
        self.distances[asking] = weights[:, :width]
        self.neighbours[asking] = torch.hstack([neighbours, positions]).gather(1, order[:, :width])
        self.limits.scatter_reduce_(0, own.number, weights[:, width - 1], "amin")
