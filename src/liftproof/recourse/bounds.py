"""Compiled steps that bound the score within a box of cells, by Lagrangian prices.

Each tree would like its best leaf, and each axis its cheapest cell. Charging a leaf a price for
each condition, and paying at least that price to the cells that meet it, lets trees and axes choose
separately: the sum of their best choices bounds the score of every affordable point, whatever the
prices. Sweeps lower that bound by evening out the prices, one axis at a time.
"""

from typing import NamedTuple

import numpy as np

from liftproof.recourse.layout import Conditions, Trees
from liftproof.trees.lanes import helper

# A live group's record: its first live condition, its tree, and its segments within the box.
BEGIN, TREE, FIRST, END = range(4)


class Box(NamedTuple):
    """Per axis: the cells allowed, the cheapest, and the one that the prices favour.

    Per cell: a lower bound on what it adds to go at least that far from the anchor, and votes for
    splitting the box just below it.
    """

    low: np.ndarray
    high: np.ndarray
    anchor: np.ndarray
    favoured: np.ndarray
    reach: np.ndarray
    votes: np.ndarray


class Live(NamedTuple):
    """The leaves that the box can afford, and their conditions that it does not yet settle."""

    leaf: np.ndarray
    place: np.ndarray  # Of each leaf of the model among the live ones, or -1.
    net: np.ndarray  # A live leaf's value less its prices.
    tree_start: np.ndarray
    condition: np.ndarray
    owner: np.ndarray
    price: np.ndarray
    piece_start: np.ndarray
    pieces: np.ndarray  # Runs of segments.
    groups: np.ndarray
    axis_groups: np.ndarray
    added: np.ndarray  # To the cost, by each leaf of the model.
    scratch: np.ndarray


def empty_box(trees: Trees) -> Box:
    axes, cells = np.empty((4, len(trees.axis_start) - 1), np.int32), trees.axis_start[-1]
    return Box._make([*axes, np.empty(cells), np.empty(cells + 1)])


def empty_live(trees: Trees, conditions: Conditions) -> Live:
    leaves, count = len(trees.value), len(conditions.leaf)
    return Live(
        np.empty(leaves, np.uint32),
        np.empty(leaves, np.int32),
        np.empty(leaves),
        np.empty(len(trees.roots) + 1, np.uint32),
        np.empty(count, np.uint32),
        np.empty(count, np.uint32),
        np.empty(count),
        np.empty(count + 1, np.uint32),
        np.empty((len(conditions.runs) + 1, 2), np.uint32),
        np.empty((len(conditions.segment_start), 4), np.uint32),
        np.empty(len(trees.axis_start), np.uint32),
        np.empty(leaves),
        np.empty((4, max(trees.axis_start[-1], len(conditions.segment_cell)))),
    )


@helper
def trim(box: Box, cost: np.ndarray, cutoff: float) -> float:
    """Find the anchor, drop the cells too dear for `cutoff`, and return the anchor's cost."""
    low, high, anchor, reach = box.low, box.high, box.anchor, box.reach
    base = 0.0
    for axis in range(len(low)):
        cheapest = low[axis]
        for cell in range(low[axis], high[axis]):
            cheapest = cell if cost[cell] < cost[cheapest] else cheapest
        anchor[axis] = box.favoured[axis] = cheapest
        base += cost[cheapest]
    if base >= cutoff:
        return base
    for axis in range(len(low)):
        paid = cost[anchor[axis]]
        while cost[low[axis]] - paid >= cutoff - base:
            low[axis] += 1
        while cost[high[axis] - 1] - paid >= cutoff - base:
            high[axis] -= 1
        least = np.inf
        for cell in range(low[axis], anchor[axis] + 1):
            reach[cell] = least = min(least, cost[cell] - paid)
            box.votes[cell] = 0
        least = np.inf
        for cell in range(high[axis] - 1, anchor[axis], -1):
            reach[cell] = least = min(least, cost[cell] - paid)
            box.votes[cell] = 0
    return base


@helper
def find_live(
    conditions: Conditions,
    box: Box,
    live: Live,
    leaves: np.ndarray,
    inherited: np.ndarray,
    prices: np.ndarray,
    room: float,
) -> bool:
    """Fill `live` from the parent's leaves, conditions and prices. False if a tree has no leaf."""
    runs, run_start, place = conditions.runs, conditions.run_start, live.place
    low, high, anchor, reach = box.low, box.high, box.anchor, box.reach
    added, count = live.added, 0
    for leaf in leaves:
        added[leaf] = 0.0
    for i in range(len(inherited)):
        c, least, settled = inherited[i], np.inf, False
        axis = conditions.axis[c]
        for run in range(run_start[c], run_start[c + 1]):
            first, end = max(runs[run, 0], low[axis]), min(runs[run, 1], high[axis])
            if first < end:
                least = min(least, reach[min(max(anchor[axis], first), end - 1)])
                settled = end - first == high[axis] - low[axis]
        added[conditions.leaf[c]] += least
        live.condition[count], live.price[count] = c, prices[i]
        count += not settled
    for leaf in range(len(place)):
        place[leaf] = -1
    kept, tree = 0, 0
    for leaf in leaves:
        if added[leaf] < room:
            if conditions.leaf_tree[leaf] == tree:
                live.tree_start[tree] = kept
                tree += 1
            live.leaf[kept], place[leaf] = leaf, kept
            kept += 1
    if tree < len(live.tree_start) - 1:
        return False
    live.tree_start[tree] = kept
    _group(conditions, box, live, count)
    return True


@helper
def _group(conditions: Conditions, box: Box, live: Live, candidates: int) -> None:
    runs, run_start, segment_cell = conditions.runs, conditions.run_start, conditions.segment_cell
    groups, pieces = live.groups, live.pieces
    count = n_pieces = n_groups = axis = 0
    group = first = end = np.int64(-1)
    for i in range(candidates):
        c = live.condition[i]
        owner = live.place[conditions.leaf[c]]
        if owner < 0:
            continue
        if conditions.group[c] != group:
            group, own = np.int64(conditions.group[c]), conditions.axis[c]
            while axis <= own:
                live.axis_groups[axis] = n_groups
                axis += 1
            first = np.int64(conditions.segment_start[group])
            while segment_cell[first + 1] <= box.low[own]:
                first += 1
            end = first + 1
            while segment_cell[end] < box.high[own]:
                end += 1
            groups[n_groups, BEGIN], groups[n_groups, FIRST], groups[n_groups, END] = (
                count,
                first,
                end,
            )
            groups[n_groups, TREE] = conditions.leaf_tree[conditions.leaf[c]]
            n_groups += 1
        live.condition[count], live.price[count], live.owner[count] = c, live.price[i], owner
        live.piece_start[count] = n_pieces
        count += 1
        for run in range(run_start[c], run_start[c + 1]):
            pieces[n_pieces, 0], pieces[n_pieces, 1] = (
                max(runs[run, 2], first),
                min(runs[run, 3], end),
            )
            n_pieces += pieces[n_pieces, 0] < pieces[n_pieces, 1]
    live.piece_start[count], groups[n_groups, BEGIN] = n_pieces, count
    for later in range(axis, len(live.axis_groups)):
        live.axis_groups[later] = n_groups


@helper
def sweep(
    conditions: Conditions,
    box: Box,
    live: Live,
    cost: np.ndarray,
    rate: float,
    room: float,
    span: float,
) -> float:
    """Reprice the conditions at `rate` score per unit of cost. Returns the axes' share.

    No price gap needs to exceed `span`, and capping them there keeps the sums precise.
    """
    net, price, owner, groups = live.net, live.price, live.owner, live.groups
    pieces, piece_start, segment_cell = live.pieces, live.piece_start, conditions.segment_cell
    pay, belief, rising, falling = (
        live.scratch[0],
        live.scratch[1],
        live.scratch[2],
        live.scratch[3],
    )
    total = 0.0
    for axis in range(len(box.low)):
        begin, stop = live.axis_groups[axis], live.axis_groups[axis + 1]
        if begin == stop:
            continue
        low, high = np.uint32(box.low[axis]), np.uint32(box.high[axis])
        for cell in range(low, high):
            belief[cell] = 0.0

        # What each tree can score in each segment, were this axis free of charge.
        for g in range(begin, stop):
            floor = -np.inf
            for c in range(groups[g, BEGIN], groups[g + 1, BEGIN]):
                price[c] += net[owner[c]]
                net[owner[c]], floor = -np.inf, max(floor, price[c] - span)
            for leaf in range(
                live.tree_start[groups[g, TREE]], live.tree_start[groups[g, TREE] + 1]
            ):
                floor = max(floor, net[leaf])
            for s in range(groups[g, FIRST], groups[g, END]):
                pay[s] = floor
            for c in range(groups[g, BEGIN], groups[g + 1, BEGIN]):
                for piece in range(piece_start[c], piece_start[c + 1]):
                    for s in range(pieces[piece, 0], pieces[piece, 1]):
                        pay[s] = max(pay[s], price[c])
            previous = 0.0
            for s in range(groups[g, FIRST], groups[g, END]):
                belief[max(segment_cell[s], low)] += pay[s] - previous
                previous = pay[s]

        running, top, paid = 0.0, -np.inf, cost[box.anchor[axis]]
        for cell in range(low, high):
            running += belief[cell]
            added = cost[cell] - paid
            belief[cell] = running - rate * added if added < room else -np.inf
            if belief[cell] > top:
                top, box.favoured[axis] = belief[cell], cell
            rising[cell] = top
        running = -np.inf
        for cell in range(np.int64(high) - 1, np.int64(low) - 1, -1):
            falling[cell] = running = max(running, belief[cell])
        total += top

        # Each tree is charged an equal share of what its segment falls short of the best cell.
        share = 1 / (stop - begin)
        for g in range(begin, stop):
            shift = np.inf
            for s in range(groups[g, FIRST], groups[g, END]):
                first, end = max(segment_cell[s], low), min(segment_cell[s + 1], high)
                within = min(rising[end - 1], falling[first])
                if first > low and end < high and not first <= box.favoured[axis] < end:
                    within = -np.inf
                    for cell in range(first, end):
                        within = max(within, belief[cell])
                pay[s] += min((top - within) * share, span)
                shift = min(shift, pay[s])
            total -= shift
            for c in range(groups[g, BEGIN], groups[g + 1, BEGIN]):
                least = np.inf
                for piece in range(piece_start[c], piece_start[c + 1]):
                    for s in range(pieces[piece, 0], pieces[piece, 1]):
                        least = min(least, pay[s])
                net[owner[c]], price[c] = price[c] - (least - shift), least - shift
    return total
