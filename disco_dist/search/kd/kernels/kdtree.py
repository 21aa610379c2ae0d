"""Building a k-d tree whose leaves are runs of consecutive points."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import borrowing, inlined, kernel
from disco_dist.kernels.norms import Norm
from disco_dist.kernels.simd import WIDTH, extent

LEAF_SIZE = WIDTH  # a leaf is searched as one packet of lanes
FILLED_SIZE = 16 * LEAF_SIZE  # nodes up to this size are cut so as to fill their leaves
START, STOP, LEFT, AXIS = range(4)


class KDTree(NamedTuple):
    """Node 0 is the root, and children come after their parent."""

    nodes: Indices  # (nodes, 4): START, STOP, LEFT child (0 in a leaf; the right one is next), split AXIS
    boxes: Floats  # (nodes, 2, d): lower and upper corner
    leaves: Indices  # node numbers, in the order of their points
    columns: Floats  # (d, points + WIDTH): the points by axis, so that a leaf loads as one vector per axis


def by_axis(points: Floats) -> Floats:
    columns = np.zeros((points.shape[1], len(points) + WIDTH))
    columns[:, : len(points)] = points.T
    return columns


def build(points: Floats) -> tuple[KDTree, Indices]:
    """Return the tree, and the order of the rows that it describes."""
    columns, order = by_axis(points), np.arange(len(points), dtype=np.int32)
    top_size = len(points) if threads.allowed() == 1 else max(len(points) // (2 * threads.allowed()), 4096)
    nodes, boxes = _grow(columns, order, 0, len(points), top_size)
    tips = np.flatnonzero(nodes[:, LEFT] == 0)
    branches = threads.each(
        lambda tip: _grow(columns, order, int(nodes[tip, START]), int(nodes[tip, STOP]), LEAF_SIZE), tips
    )
    offset = len(nodes) - 1
    for tip, (branch, _) in zip(tips, branches, strict=True):
        branch[:, LEFT] += np.where(branch[:, LEFT] > 0, offset, 0)
        nodes[tip] = branch[0]
        offset += len(branch) - 1
    nodes = np.concatenate([nodes, *(branch[1:] for branch, _ in branches)])
    boxes = np.concatenate([boxes, *(branch_boxes[1:] for _, branch_boxes in branches)])
    leaves = np.flatnonzero(nodes[:, LEFT] == 0).astype(np.int32)
    return KDTree(nodes, boxes, leaves[np.argsort(nodes[leaves, START])], columns), order


def _grow(columns: Floats, order: Indices, first: int, last: int, leaf_size: int) -> tuple[Indices, Floats]:
    nodes, boxes = np.array([[first, last, 0, 0]], np.int32), np.empty((1, 2, len(columns)))
    misplaced, buffer = np.empty(last - first + 1, np.uint32), np.empty(FILLED_SIZE)
    count, waiting = 1, np.zeros(1, np.int32)
    depth, more = 1, 4 * (last - first) // leaf_size + 2
    while depth:
        nodes, boxes, waiting = _longer(nodes, more), _longer(boxes, more), _longer(waiting, more)
        count, depth = _halve(columns, order, leaf_size, nodes, boxes, count, waiting, depth, misplaced, buffer)
    return nodes[:count], boxes[:count]


def _longer(array: Array, more: int) -> Array:
    longer = np.zeros((len(array) + more, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@borrowing
def _halve(
    columns: Floats,
    order: Indices,
    leaf_size: int,
    nodes: Indices,
    boxes: Floats,
    count: int,
    waiting: Indices,
    depth: int,
    misplaced: Array,
    buffer: Floats,
) -> tuple[int, int]:
    """Halve boxes along their longest side, which keeps dense and sparse points in different leaves.

    It stops early if `nodes` is full. Returns their number, and the depth of the stack `waiting`.
    """
    while depth and count + 2 <= len(nodes):
        depth -= 1
        node = waiting[depth]
        start, stop = nodes[node, START], nodes[node, STOP]
        axis, longest = 0, 0.0
        for side in range(len(columns)):
            low, high = extent(columns[side, start:stop])
            boxes[node, 0, side], boxes[node, 1, side] = low, high
            if high - low > longest:
                axis, longest = side, high - low
        if stop - start <= leaf_size:
            continue
        middle = (start + stop) // 2  # identical points are split by count
        if longest > 0:
            low, high = boxes[node, 0, axis], boxes[node, 1, axis]
            cut = low + longest / 2
            if stop - start <= FILLED_SIZE:
                filling = _filling_cut(columns[axis, start:stop], cut, buffer)
                cut = filling if filling < high else cut
            middle = _split(columns, order, start, stop, axis, cut if cut < high else low, misplaced)
        nodes[node, LEFT], nodes[node, AXIS] = count, axis
        nodes[count, START], nodes[count, STOP] = start, middle
        nodes[count + 1, START], nodes[count + 1, STOP] = middle, stop
        waiting[depth], waiting[depth + 1] = count + 1, count
        count, depth = count + 2, depth + 2
    return count, depth


@inlined
def _filling_cut(keys: Floats, cut: float, buffer: Floats) -> float:
    """The cut nearest to this one that needs the fewest leaves, since a full leaf is searched as fast as any."""
    below = 0
    for place in range(len(keys)):
        below += keys[place] <= cut
    wanted = min(max((below + LEAF_SIZE // 2) // LEAF_SIZE, 1), (len(keys) - 1) // LEAF_SIZE) * LEAF_SIZE
    if len(keys) <= 2 * LEAF_SIZE:
        wanted = min(max(below, len(keys) - LEAF_SIZE), LEAF_SIZE)
    if wanted == below:
        return cut
    # The wanted key is one of the few nearest to the cut. Numba would take seconds to compile NumPy's partition.
    sign, last = (1.0, wanted - below - 1) if wanted > below else (-1.0, below - wanted)
    for rank in range(last + 1):
        buffer[rank] = np.inf
    for key in keys:
        carried = sign * key if (key > cut) == (wanted > below) else np.inf
        if carried < buffer[last]:
            for rank in range(last + 1):
                buffer[rank], carried = min(buffer[rank], carried), max(buffer[rank], carried)
    return float(sign * buffer[last])


@inlined
def _split(columns: Floats, order: Indices, start: int, stop: int, axis: int, cut: float, misplaced: Array) -> int:
    """Move the points at or below the cut to the front, with no branch to mispredict. Return where they end."""
    keys = columns[axis, start:stop]
    below = 0
    for place in range(len(keys)):
        below += keys[place] <= cut
    count = 0
    for place in range(below):
        misplaced[np.uint64(count)] = place
        count += keys[place] > cut
    swaps = count
    for place in range(below, len(keys)):
        misplaced[np.uint64(count)] = place
        count += keys[np.uint64(place)] <= cut
    for side in range(len(columns)):
        _swap(columns[side, start:stop], misplaced[:swaps], misplaced[swaps:count])
    _swap(order[start:stop], misplaced[:swaps], misplaced[swaps:count])
    return start + below


@inlined
def _swap(values: Floats | Indices, these: Array, those: Array) -> None:
    for pair in range(len(these)):
        this, that = these[pair], those[pair]
        values[this], values[that] = values[that], values[this]


@kernel
def leaf_gaps(tree: KDTree, box: Floats, norm: Norm, limit: float) -> Floats:
    """The least reduced distance from each leaf to a box; or inf for all, if the whole tree is `limit` away."""
    boxes, gaps = tree.boxes, np.full(len(tree.leaves), np.inf)
    if _gap(boxes, 0, box, norm) < limit:
        for place, leaf in enumerate(tree.leaves):
            gaps[place] = _gap(boxes, leaf, box, norm)
    return gaps


@inlined
def _gap(boxes: Floats, node: int, box: Floats, norm: Norm) -> float:
    total = 0.0
    for axis in range(box.shape[1]):
        gap = max(box[0, axis] - boxes[node, 1, axis], boxes[node, 0, axis] - box[1, axis], 0.0)
        total += gap * gap if norm.is_squared else gap
    return total
