"""A box of cells, and the compiled steps that find what can still matter inside it."""

from typing import NamedTuple

import numpy as np

from liftproof.compiled import helper
from liftproof.recourse.layout import Conditions, Trees

# Where an axis's live conditions, pieces, segments and groups begin, and the levels of its table.
CONDITION, PIECE, SEGMENT, GROUP, LEVELS = range(5)
# A segment's record. A piece's has the same slots, then its condition.
SLOT, OTHER_SLOT, OWNER, LOW, HIGH = range(5)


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
    """The leaves that the box can afford, and their conditions that it does not yet settle.

    A piece is a run of segments that meets a condition. Extremes over runs go through a table whose
    level k speaks for runs of 2**k, so that any run is two slots and a sweep has no nested loop.
    """

    leaf: np.ndarray
    place: np.ndarray  # Of each leaf of the model among the live ones, or -1.
    added: np.ndarray  # To the cost, by each leaf of the model.
    net: np.ndarray  # A live leaf's value less its prices.
    tree_start: np.ndarray
    per_tree: np.ndarray  # The best net value, and room for one more number.
    condition: np.ndarray
    owner: np.ndarray
    price: np.ndarray
    least: np.ndarray
    pieces: np.ndarray
    segments: np.ndarray
    group_tree: np.ndarray
    axes: np.ndarray
    level: np.ndarray  # The floor of the base-2 logarithm.
    tables: np.ndarray  # One over segments and one over cells, each with a level after another.


def empty_box(trees: Trees) -> Box:
    axes, cells = np.empty((4, len(trees.axis_start) - 1), np.int32), trees.axis_start[-1]
    return Box._make([*axes, np.empty(cells), np.empty(cells + 1)])


def empty_live(trees: Trees, conditions: Conditions) -> Live:
    leaves, count, n_trees = len(trees.value), len(conditions.leaf), len(trees.roots)
    sizes, cells = np.diff(conditions.segment_start), np.diff(trees.axis_start).max()
    group_axis = conditions.axis[np.searchsorted(conditions.group, np.arange(len(sizes)))]
    widest = int(np.bincount(group_axis, sizes).max(initial=cells))
    level = np.frexp(np.arange(cells + 1))[1] - 1
    return Live(
        leaf=np.empty(leaves, np.uint32),
        place=np.empty(leaves, np.int32),
        added=np.empty(leaves),
        net=np.empty(leaves),
        tree_start=np.empty(n_trees + 1, np.uint32),
        per_tree=np.empty((2, n_trees)),
        condition=np.empty(count, np.uint32),
        owner=np.empty(count, np.uint32),
        price=np.empty(count),
        least=np.empty(count),
        pieces=np.empty((len(conditions.runs), 3), np.uint32),
        segments=np.empty((sizes.sum(), 5), np.uint32),
        group_tree=np.empty(len(sizes), np.uint32),
        axes=np.empty((len(trees.axis_start), 5), np.uint32),
        level=level.astype(np.int32),
        tables=np.empty((2, (level[-1] + 1) * widest + 1)),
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
    """Keep the conditions of live leaves, and lay out their segments and pieces axis by axis."""
    runs, run_start, edges = conditions.runs, conditions.run_start, conditions.segment_cell
    axes, pieces, segments, level = live.axes, live.pieces, live.segments, live.level
    i = count = n_pieces = n_segments = n_groups = 0
    for axis in range(len(axes)):
        axes[axis, CONDITION], axes[axis, PIECE] = count, n_pieces
        axes[axis, SEGMENT], axes[axis, GROUP] = n_segments, n_groups
        group = first = end = shift = np.int64(-1)
        while i < candidates and conditions.axis[live.condition[i]] == axis:
            c, price = live.condition[i], live.price[i]
            owner, i = live.place[conditions.leaf[c]], i + 1
            if owner < 0:
                continue
            if conditions.group[c] != group:
                group, tree = (
                    np.int64(conditions.group[c]),
                    conditions.leaf_tree[conditions.leaf[c]],
                )
                first = np.int64(conditions.segment_start[group])
                while edges[first + 1] <= box.low[axis]:
                    first += 1
                end, shift = first, n_segments - axes[axis, SEGMENT] - first
                while edges[end] < box.high[axis]:
                    segments[n_segments, OWNER] = tree
                    segments[n_segments, LOW] = max(edges[end], box.low[axis]) - box.low[axis]
                    segments[n_segments, HIGH] = min(edges[end + 1], box.high[axis]) - box.low[axis]
                    n_segments, end = n_segments + 1, end + 1
                live.group_tree[n_groups] = tree
                n_groups += 1
            live.condition[count], live.price[count], live.owner[count] = c, price, owner
            for run in range(run_start[c], run_start[c + 1]):
                low, high = max(runs[run, 2], first), min(runs[run, 3], end)
                if low < high:
                    pieces[n_pieces, SLOT], pieces[n_pieces, OTHER_SLOT] = low + shift, high + shift
                    pieces[n_pieces, OWNER] = count
                    n_pieces += 1
            count += 1
        width, levels = n_segments - axes[axis, SEGMENT], 1
        for piece in range(axes[axis, PIECE], n_pieces):
            low, high = pieces[piece, SLOT], pieces[piece, OTHER_SLOT]
            k = level[high - low]
            pieces[piece, SLOT], pieces[piece, OTHER_SLOT] = (
                k * width + low,
                k * width + high - (1 << k),
            )
            levels = max(levels, k + 1)
        axes[axis, LEVELS] = levels
        for s in range(axes[axis, SEGMENT], n_segments):
            low, high, width = segments[s, LOW], segments[s, HIGH], box.high[axis] - box.low[axis]
            k = level[high - low]
            segments[s, SLOT], segments[s, OTHER_SLOT] = (
                k * width + low,
                k * width + high - (1 << k),
            )
