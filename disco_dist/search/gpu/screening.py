"""Lower bounds on squared distances, from a matrix product of tensors in any precision."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

GROUP = 64  # targets whose best product stands for them all, since a top-k of every product is slow
LONGEST = 128  # of the scaled offsets, so that float16 holds every product


class Screen(NamedTuple):
    """Queries x and targets y as offsets from the queries' median. Their products are x·y - |y|² / 2.

    Rounding the factors, their sum and the result moves a product by at most `error` times (|x| |y| + |y|² / 2).
    So a squared distance is off by at most `error` times (|x|² + 2 |y|²), which both squares give up beforehand.
    """

    queries: Tensor
    targets: Tensor  # padded to whole groups
    bias: Tensor  # per target; -inf for the padding
    squares: Tensor  # of the queries
    unit: Tensor

    @classmethod
    def of(cls, queries: Tensor, targets: Tensor, dtype: torch.dtype, chosen: Tensor | None = None) -> Self:
        centre, dimensions = queries[:: len(queries) // 256 + 1].double().median(dim=0).values, targets.shape[1]
        offsets = queries - centre, targets - centre if chosen is None else targets[chosen].double().sub_(centre)
        ours, theirs = (torch.linalg.vector_norm(own, dim=1).square() for own in offsets)
        unit = torch.maximum(ours.max(), theirs.max()).clamp(min=1e-300) / LONGEST**2
        stored, summed = torch.finfo(dtype), torch.finfo(torch.promote_types(dtype, torch.float32))
        error = 2 * stored.eps + 2 * (dimensions + 8) * summed.eps  # tensor cores truncate their sums
        vanishing = 4 * stored.tiny * LONGEST * (dimensions**0.5 + 1)

        def factor(own: Tensor, rows: int) -> Tensor:
            padded = own.new_zeros((rows, dimensions + -dimensions % 8), dtype=dtype)  # as tensor cores take them
            torch.mul(own, unit.rsqrt(), out=padded[: len(own), :dimensions])
            return padded

        left, right = factor(offsets[0], len(queries)), factor(offsets[1], len(theirs) + -len(theirs) % (8 * GROUP))
        bias = right.new_full((len(right),), -torch.inf)
        bias[: len(theirs)] = (error - 0.5) * theirs / unit
        return cls(left, right, bias, (1 - error) * ours / unit - vanishing, unit)

    def products(self, rows: slice = slice(None)) -> Tensor:
        return torch.addmm(self.bias, self.queries[rows], self.targets.T)

    def bounds(self, products: Tensor) -> Tensor:
        return torch.sub(self.squares[:, None], products, alpha=2).clamp_(min=0).mul_(self.unit)


def largest(products: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's largest products and their columns. They lie in its best `count` groups."""
    grouped = products.view(len(products), GROUP, -1)  # members lie far apart, which makes `amax` six times as fast
    groups = grouped.amax(dim=1).topk(min(count, grouped.shape[2]), sorted=False).indices
    members = grouped.gather(2, groups[:, None].expand(-1, GROUP, -1))
    values, places = members.flatten(1).topk(count, sorted=False)
    return values, places // groups.shape[1] * grouped.shape[2] + groups.gather(1, places % groups.shape[1])
