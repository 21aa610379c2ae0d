"""Lower bounds on squared distances, from a matrix product of tensors in any precision."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

GROUP = 64  # targets whose best product stands for them all, since a top-k of every product is slow
LONGEST = 128  # of the scaled offsets, so that float16 holds every product


@dataclass(frozen=True)
class Screen:
    """Queries x and targets y as offsets from one centre, with a further coordinate that takes |y|² / 2 off x·y.

    Rounding the factors, their sum and the result moves a product by at most `error` times (|x| |y| + |y|² / 2).
    So a squared distance is off by at most `error` times (|x|² + 2 |y|²), which both squares give up beforehand.
    """

    queries: Tensor
    targets: Tensor  # padded to whole groups
    n_targets: int
    squares: Tensor  # of the queries
    unit: Tensor

    @classmethod
    def of(cls, queries: Tensor, targets: Tensor, dtype: torch.dtype) -> Self:
        centre, dimensions = targets.mean(dim=0, dtype=torch.float64), targets.shape[1]
        offsets = queries - centre, targets - centre
        ours, theirs = (torch.linalg.vector_norm(own, dim=1).square() for own in offsets)
        unit = torch.maximum(ours.max(), theirs.max()).clamp(min=1e-300) / LONGEST**2
        stored, summed = torch.finfo(dtype), torch.finfo(torch.promote_types(dtype, torch.float32))
        error = 2 * stored.eps + 2 * (dimensions + 8) * summed.eps  # tensor cores truncate their sums
        vanishing = 4 * stored.tiny * LONGEST * (dimensions**0.5 + 1)

        def factor(own: Tensor, last: Tensor | float, rows: int) -> Tensor:
            padded = own.new_zeros((rows, dimensions // 8 * 8 + 8), dtype=dtype)  # as tensor cores take them
            padded[: len(own), :dimensions], padded[: len(own), dimensions] = own.div_(unit.sqrt()), last
            return padded

        left = factor(offsets[0], 1, len(queries))
        right = factor(offsets[1], (error - 0.5) * theirs / unit, len(targets) + -len(targets) % GROUP)
        return cls(left, right, len(targets), (1 - error) * ours / unit - vanishing, unit)

    def products(self, rows: Tensor | slice) -> Tensor:
        products = self.queries[rows] @ self.targets.T
        products[:, self.n_targets :] = -torch.inf
        return products

    def bounds(self, rows: Tensor | slice, products: Tensor) -> Tensor:
        return (self.squares[rows, None] - 2 * products.double()).clamp_(min=0).mul_(self.unit)


def largest(products: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's largest products, descending, and their columns. They lie in its best `count` groups."""
    grouped = products.view(len(products), -1, GROUP)
    groups = grouped.amax(dim=2).topk(min(count, grouped.shape[1]), sorted=False).indices
    values, places = grouped.gather(1, groups[:, :, None].expand(-1, -1, GROUP)).flatten(1).topk(count)
    return values, groups.gather(1, places // GROUP) * GROUP + places % GROUP
