"""Cutting a dendrogram into pieces, though no process holds the spanning tree.

Terminals are the ends of the edges that join the blocks' fragments. Within a block, Kruskal's algorithm either joins
two terminals, or hangs a group of other points on one. The edges between terminals and a sample of the hanging points
are enough to choose the cuts, and each block can then tell which piece any of its groups falls into.

A piece is a connected part of the dendrogram. All the pieces below it have merged by its floor, and are its hole.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.edges import Edges, find
from disco_dist.kernels.jit import kernel

NO_BLOCK = -1


class PieceCuts(NamedTuple):
    """Pieces come before their parent, and so the root is last."""

    parent: Indices
    floor: Floats  # 0 for a piece without a hole
    floor_block: Indices  # groups that hang just at the floor belong to the piece from this block on
    terminal_piece: Indices


@kernel
def hang(ascending: Edges, terminal: Indices) -> tuple[Edges, Indices]:
    """Hang a forest's points on its terminals. `terminal` has a number per point, or -1; each tree has one.

    Returns edges with the same dendrogram, in which ~t is terminal t and no edge leads from a terminal to another
    point; and per point the edge by which its group hangs, or -1 for a terminal.
    """
    group, anchor = np.arange(len(terminal), dtype=np.int32), terminal.copy()
    hanging_edge = np.full(len(terminal), -1, np.int32)
    source, target = ascending.source.copy(), ascending.target.copy()
    for edge in range(len(source)):
        one, other = find(group, source[edge]), find(group, target[edge])
        if anchor[one] < 0 and anchor[other] < 0:
            group[max(one, other)] = min(one, other)
        elif anchor[one] >= 0 and anchor[other] >= 0:
            source[edge], target[edge] = ~anchor[one], ~anchor[other]
        else:
            if anchor[one] >= 0:
                one, other, source[edge] = other, one, target[edge]
            anchor[one], hanging_edge[one], target[edge] = anchor[other], edge, ~anchor[other]
    for point in range(len(group)):
        hanging_edge[point] = hanging_edge[find(group, point)]
    return Edges(source, target, ascending.weight), hanging_edge


@kernel
def cut(events: Edges, block: Indices, n_terminals: int, per_sample: int, most: int) -> tuple[PieceCuts, Indices]:
    """Pieces of about `most` points or fewer, and the piece of each edge, or -1 for one that closes a cycle.

    Events ascend by weight and then by block. Each is an edge between terminals, with NO_BLOCK, or a sampled point
    that hangs on its source and stands for `per_sample`. A component has one open part, which grows until it is
    closed as a piece.
    """
    component, part = np.arange(n_terminals, dtype=np.int32), np.arange(n_terminals, dtype=np.int32)
    load, has_hole = np.ones(n_terminals, np.int64), np.zeros(n_terminals, np.bool_)
    joined_to = np.arange(n_terminals + len(block), dtype=np.int32)  # a part with a hole is named after its event
    edge_part, closed, above = np.full(len(block), -1, np.int32), [0][:0], [0][:0]
    for event in range(len(block)):
        is_edge, one = block[event] == NO_BLOCK, find(component, events.source[event])
        other = find(component, events.target[event]) if is_edge else one
        if is_edge and one == other:
            continue
        if (has_hole[other], load[other]) > (has_hole[one], load[one]):
            one, other = other, one
        branches = is_edge and has_hole[other]
        added = 0 if branches else load[other] if is_edge else per_sample
        if branches or (load[one] and load[one] + added > most):
            for side in [one, other][: 1 + branches]:
                closed.append(part[side])
                above.append(n_terminals + event)
            part[one], load[one], has_hole[one] = n_terminals + event, 0, True
        if is_edge:
            component[other], edge_part[event] = one, part[one]
            if not branches:
                joined_to[part[other]] = part[one]
        load[one] += added
    closed.append(part[find(component, 0)])

    number = np.full(len(joined_to), -1, np.int32)
    cuts = PieceCuts(
        np.full(len(closed), -1, np.int32), np.zeros(len(closed)), np.full(len(closed), NO_BLOCK, np.int32), component
    )
    for piece, own in enumerate(closed):
        number[own] = piece
        if own >= n_terminals:
            cuts.floor[piece], cuts.floor_block[piece] = events.weight[own - n_terminals], block[own - n_terminals]
    for piece, parent in enumerate(above):
        cuts.parent[piece] = number[parent]
    for terminal in range(n_terminals):
        cuts.terminal_piece[terminal] = number[find(joined_to, terminal)]
    for event in range(len(block)):
        edge_part[event] = number[find(joined_to, edge_part[event])] if edge_part[event] >= 0 else -1
    return cuts, edge_part


@kernel
def locate(hung: Edges, hanging_edge: Indices, terminal: Indices, cuts: PieceCuts, block: int) -> Indices:
    """The piece of each point of a block, from what `hang` gave. Its terminals have consecutive numbers."""
    own = terminal[terminal >= 0]
    reached = cuts.terminal_piece[own[0] : own[-1] + 1].copy()  # edges ascend, so a terminal's climb only goes on
    edge_piece = np.empty(len(hung.weight), np.int32)
    for edge in range(len(edge_piece)):
        if hung.source[edge] >= 0 > hung.target[edge]:
            anchor = ~hung.target[edge] - own[0]
            above = cuts.parent[reached[anchor]]
            while above >= 0 and (hung.weight[edge], block) >= (cuts.floor[above], cuts.floor_block[above]):
                reached[anchor], above = above, cuts.parent[above]
            edge_piece[edge] = reached[anchor]
    piece = np.empty(len(terminal), np.int32)
    for point, edge in enumerate(hanging_edge):
        piece[point] = edge_piece[edge] if edge >= 0 else cuts.terminal_piece[terminal[point]]
    return piece
