"""Compiled steps that bound the score within a box of cells, by Lagrangian prices.

Each tree would like its best leaf, and each axis its cheapest cell. Charging a leaf a price for
each condition, and paying at least that price to the cells that meet it, lets trees and axes choose
separately: the sum of their best choices bounds the score of every affordable point, whatever the
prices. Sweeps lower that bound by evening out the prices, one axis at a time.
"""

import numpy as np
from numpy import uint64

from liftproof.compiled import helper
from liftproof.recourse.boxes import (
    CONDITION,
    GROUP,
    HIGH,
    LEVELS,
    LOW,
    OTHER_SLOT,
    OWNER,
    PIECE,
    SEGMENT,
    SLOT,
    Box,
    Live,
)


@helper
def _larger(a: float, b: float) -> float:
    return a if a > b else b  # Unlike max, which minds NaN, this is one instruction.


@helper
def _smaller(a: float, b: float) -> float:
    return a if a < b else b


@helper
def sweep(box: Box, live: Live, cost: np.ndarray, rate: float, room: float, span: float) -> float:
    """Reprice everything at `rate` score per unit of cost. Returns the axes' part of the bound.

    No gap in price needs to exceed `span`, and capping them there keeps the sums precise.
    """
    total = 0.0
    for axis in range(len(box.low)):
        if live.axes[axis, GROUP] < live.axes[axis + 1, GROUP]:
            _gather(live, axis, span)
            top = _weigh(box, live, axis, cost, rate, room)
            total += top - _charge(live, axis, top, span)
    return total


@helper
def _gather(live: Live, axis: int, span: float) -> None:
    """What each tree can score in each segment if this axis were free: the table's first level."""
    net, price, owner, pieces, table = live.net, live.price, live.owner, live.pieces, live.tables[0]
    here, there, floor = live.axes[axis], live.axes[axis + 1], live.per_tree[1]
    for c in range(here[CONDITION], there[CONDITION]):
        price[c] += net[owner[c]]
        net[owner[c]], live.least[c] = -np.inf, np.inf
    for g in range(here[GROUP], there[GROUP]):
        tree = live.group_tree[g]
        others = live.per_tree[0, tree] - span
        for leaf in range(live.tree_start[tree], live.tree_start[tree + 1]):
            others = _larger(others, net[leaf])
        floor[tree] = others
    width = uint64(there[SEGMENT] - here[SEGMENT])
    for slot in range(here[LEVELS] * width):
        table[slot] = -np.inf
    for piece in range(here[PIECE], there[PIECE]):
        a, b, score = pieces[piece, SLOT], pieces[piece, OTHER_SLOT], price[pieces[piece, OWNER]]
        table[a] = _larger(table[a], score)
        table[b] = _larger(table[b], score)
    for k in range(here[LEVELS] - 1, 0, -1):
        below, half = uint64(k - 1) * width, uint64(1 << (k - 1))
        for shift in (uint64(0), half):
            for s in range(below, below + width - half):
                table[s + shift] = _larger(table[s + shift], table[s + width])
    for s in range(width):
        table[s] = _larger(table[s], floor[live.segments[here[SEGMENT] + s, OWNER]])


@helper
def _weigh(box: Box, live: Live, axis: int, cost: np.ndarray, rate: float, room: float) -> float:
    """Tabulate each cell's score over all trees, less its cost. The best becomes the favoured."""
    pay, belief, segments = live.tables[0], live.tables[1], live.segments
    low, width = uint64(box.low[axis]), uint64(box.high[axis] - box.low[axis])
    for cell in range(width + uint64(1)):
        belief[cell] = 0.0
    first = uint64(live.axes[axis, SEGMENT])
    for s in range(first, uint64(live.axes[axis + 1, SEGMENT])):
        belief[segments[s, LOW]] += pay[s - first]
        belief[segments[s, HIGH]] -= pay[s - first]
    running, top, favoured, paid = 0.0, -np.inf, low, cost[box.anchor[axis]]
    for cell in range(width):
        running += belief[cell]
        added = cost[low + cell] - paid
        belief[cell] = worth = running - rate * added if added < room else -np.inf
        favoured, top = low + cell if worth > top else favoured, _larger(top, worth)
    box.favoured[axis] = favoured
    for k in range(live.level[width - uint64(1)]):
        below, half = uint64(k) * width, uint64(1 << k)
        for cell in range(below, below + width - half):
            belief[cell + width] = _larger(belief[cell], belief[cell + half])
    return top


@helper
def _charge(live: Live, axis: int, top: float, span: float) -> float:
    """Charge each tree an equal share of what its segment falls short of the best cell.

    Each tree's prices then start from 0. Returns the total by which they were lowered for that.
    """
    table, belief, segments, pieces = live.tables[0], live.tables[1], live.segments, live.pieces
    here, there, shift, least = live.axes[axis], live.axes[axis + 1], live.per_tree[1], live.least
    first, width = uint64(here[SEGMENT]), uint64(there[SEGMENT] - here[SEGMENT])
    share, lowered = 1 / (there[GROUP] - here[GROUP]), 0.0
    for g in range(here[GROUP], there[GROUP]):
        shift[live.group_tree[g]] = np.inf
    for s in range(width):
        within = _larger(belief[segments[first + s, SLOT]], belief[segments[first + s, OTHER_SLOT]])
        table[s] += _smaller((top - within) * share, span)
        shift[segments[first + s, OWNER]] = _smaller(shift[segments[first + s, OWNER]], table[s])
    for g in range(here[GROUP], there[GROUP]):
        lowered += shift[live.group_tree[g]]
    for s in range(width):
        table[s] -= shift[segments[first + s, OWNER]]
    for k in range(here[LEVELS] - 1):
        below, half = uint64(k) * width, uint64(1 << k)
        for s in range(below, below + width - half):
            table[s + width] = _smaller(table[s], table[s + half])
    for piece in range(here[PIECE], there[PIECE]):
        c, a, b = pieces[piece, OWNER], pieces[piece, SLOT], pieces[piece, OTHER_SLOT]
        least[c] = _smaller(least[c], _smaller(table[a], table[b]))
    for c in range(here[CONDITION], there[CONDITION]):
        live.net[live.owner[c]], live.price[c] = live.price[c] - least[c], least[c]
    return lowered
