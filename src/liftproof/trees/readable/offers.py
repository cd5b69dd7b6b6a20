"""The candidate splits of each kind of rule, from a node's histogram.

A threshold pays nothing. Each richer kind is charged, in units of chi-square, for what its further
tries would find in noise.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftproof.trees.binning import MISSING_BIN
from liftproof.trees.derived import Chain, Within
from liftproof.trees.histogram import NODE
from liftproof.trees.lanes import COUNT
from liftproof.trees.readable.measures import Task
from liftproof.trees.readable.menu import Entry, Menu, search_charge
from liftproof.trees.rules import Derived, Split, shortest_bound
from liftproof.trees.scan import adopt, candidate_room, scan

RANGE_QUANTILES = 20
_BINS = np.arange(256)


@dataclass(frozen=True, eq=False)
class Cut:
    """`sides` gives the child of each bin of `column`. Each of `splits` sends one child left."""

    column: int
    sides: np.ndarray
    splits: tuple[Split, ...]


@dataclass(frozen=True, eq=False)
class Offer:
    """`children` is (lanes, children, candidates), and `cut` spells one candidate out."""

    children: np.ndarray
    charge: Any
    cut: Callable[[int], Cut]


@dataclass(frozen=True, eq=False)
class Stall:
    """One entry at one node. `histogram` is (the entry's columns, bins, lanes)."""

    menu: Menu
    task: Task
    entry: Entry
    histogram: np.ndarray
    total: np.ndarray
    min_leaf: int
    most_children: int

    def offers(self) -> Iterator[Offer]:
        if self.entry.kind == "per_category":
            yield from filter(None, map(self._per_category, range(len(self.histogram))))
        elif self.entry.kind in ("threshold", "subset"):
            yield self._scanned()
        else:
            yield getattr(self, f"_{self.entry.kind}")()

    @property
    def counts(self) -> np.ndarray:
        return self.histogram[:, :, COUNT]

    def _two_way(self, left: np.ndarray, charge: Any, cut: Callable[[int], Cut]) -> Offer:
        children = np.empty((len(left), 2, left.shape[1]))
        children[:, 0], children[:, 1] = left, self.total[:, None] - left
        return Offer(children, charge, cut)

    def _scanned(self) -> Offer:
        binner, columns, lanes = self.menu.binner, self.entry.columns, len(self.total)
        is_text = binner.is_text
        found = candidate_room(binner.n_bins[columns], is_text[columns], lanes, self.task.n_targets)
        node = self.histogram, columns, binner.n_bins, is_text, found
        kept = np.arange(scan(*node))
        j, charge = found.key[kept] >> 32, self.entry.charge
        if self.entry.kind == "subset":
            charge = (np.count_nonzero(self.counts, axis=1) - 3.0).clip(0)[j]
        elif self.entry.rule.quantiles:
            on_grid = np.zeros(self.counts.shape, bool)
            np.put_along_axis(on_grid, self._grid(self.entry.rule.quantiles), True, 1)
            kept = kept[on_grid[j, found.key[kept] & 0xFF]]

        def cut(at: int) -> Cut:
            nodes = np.zeros(1, NODE)
            adopt(*node, int(kept[at]), nodes, 0)
            if nodes["cut"][0]:
                return self._up_to(j[kept[at]], int(nodes["cut"][0]), nodes["missing_left"][0])
            left = np.unpackbits(nodes["members"][0], bitorder="little").astype(bool)
            return self._listed(j[kept[at]], left)

        return self._two_way(found.left.take(kept, 1), charge, cut)

    def _grid(self, quantiles: int) -> np.ndarray:
        """(columns, quantiles - 1): the bin in use after which each quantile's cut falls."""
        below = self.counts[:, 1:].cumsum(1)
        marks = below[:, -1:] * (np.arange(1, quantiles) / quantiles)
        return 1 + np.array([np.searchsorted(*pair) for pair in zip(below, marks, strict=True)])

    def _range(self) -> Offer:
        grid = self._grid(self.entry.rule.quantiles or RANGE_QUANTILES)
        fresh = np.ones(grid.shape, bool)
        fresh[:, 1:] = grid[:, 1:] > grid[:, :-1]
        last = self.counts.shape[1] - 1 - (self.counts[:, ::-1] > 0).argmax(1)
        fresh &= grid < last[:, None]
        rising = grid[:, :, None] < grid[:, None, :]
        j, low, high = np.nonzero(fresh[:, :, None] & fresh[:, None, :] & rising)
        charge = search_charge(fresh.sum())
        return self._stretches(j, grid[j, low], grid[j, high], charge, self._between)

    def _near_median(self) -> Offer:
        found = []
        for j, median in enumerate(self._grid(2)[:, 0]):
            centres = self.menu.centres[int(self.entry.columns[j])]
            used = 1 + np.flatnonzero(self.counts[j, 1:])
            if len(used) > 2:
                spread = np.cov(centres[used], aweights=self.counts[j, used], ddof=0) ** 0.5
                near = used[abs(centres[used] - centres[median]) <= spread / 2]
                found += [(j, near[0] - 1, near[-1])] * (0 < len(near) < len(used))
        columns, low, high = np.array(found, int).reshape(-1, 3).T
        return self._stretches(columns, low, high, search_charge(1), self._between)

    def _equals(self) -> Offer:
        binner, columns = self.menu.binner, self.entry.columns
        text, used = binner.is_text[columns], self.counts > 0
        used[:, MISSING_BIN] = used[text, binner.n_bins[columns][text] - 1] = False
        j, b = np.nonzero(used)
        values = np.maximum(used.sum(1), 1)
        charge = np.where(text, 2 * np.log(values / 3).clip(0), search_charge(values))
        return self._stretches(j, b - 1, b, (charge * (values > 2))[j], self._value)

    def _stretches(
        self, j: np.ndarray, low: np.ndarray, high: np.ndarray, charge: Any, cut: Callable[..., Cut]
    ) -> Offer:
        """Candidates that send left the bins after `low` up to `high`, with gaps on either side."""
        below = self.histogram[:, : high.max(initial=0) + 1].cumsum(1)
        inside, has_gaps = below[j, high] - below[j, low], self.counts[j, MISSING_BIN] > 0
        source = np.concatenate([np.arange(len(j)), np.flatnonzero(has_gaps)])
        left = inside[source]
        left[len(j) :] += self.histogram[j[has_gaps], MISSING_BIN]

        def chosen(at: int) -> Cut:
            k = source[at]
            gaps_left = at >= len(j) if has_gaps[k] else 2 * left[at, COUNT] > self.total[COUNT]
            return cut(j[k], int(low[k]), int(high[k]), bool(gaps_left))

        return self._two_way(left.T, np.broadcast_to(charge, len(j))[source], chosen)

    def _per_category(self, j: int) -> Offer | None:
        """A child for each large level. The last takes the small ones, and any never seen."""
        column, sums = int(self.entry.columns[j]), self.histogram[j]
        used = np.flatnonzero(self.counts[j])
        large = used[self.task.size(sums[used].T) >= self.min_leaf]
        large = large[large != self.menu.binner.n_bins[column] - 1]
        most = min(self.most_children, self.entry.rule.max_children or self.most_children)
        own = large[np.argsort(-sums[large, COUNT], kind="stable")][: most - 1]
        if self.task.size(self.total - sums[own].sum(0)) < self.min_leaf:
            own = own[:-1]
        if not len(own):
            return None

        def cut(_: int) -> Cut:
            sides = np.full(256, len(own), np.uint8)
            sides[own] = np.arange(len(own))
            return Cut(column, sides, tuple(self.menu.binner.split(column, [b]) for b in own))

        children = np.vstack([sums[own], self.total - sums[own].sum(0)])
        per_child = self.task.degrees + 3 * math.sqrt(self.task.degrees)
        return Offer(children.T[:, :, None], (len(own) - 1) * per_child, cut)

    def _listed(self, j: int, left: np.ndarray) -> Cut:
        column = int(self.entry.columns[j])
        split = self.menu.binner.split(column, np.flatnonzero(left).tolist())
        return Cut(column, (~left).astype(np.uint8), (split,))

    def _value(self, j: int, low: int, high: int, gaps_left: bool) -> Cut:
        binner, column = self.menu.binner, int(self.entry.columns[j])
        if binner.is_text[column]:
            return self._listed(j, _sides(low, high, gaps_left) == 0)
        if binner.n_bins[column] <= 3:
            return (
                self._up_to(j, high, gaps_left) if low == 0 else self._up_to(j, low, not gaps_left)
            )
        value = self.menu.centres[column][high]
        split = Within.split(
            binner.features[column], np.nextafter(value, -np.inf), value, gaps_left
        )
        return Cut(column, _sides(low, high, gaps_left), (split,))

    def _between(self, j: int, low: int, high: int, gaps_left: bool) -> Cut:
        if not self.counts[j, 1 : low + 1].any():
            return self._up_to(j, high, gaps_left)
        if not self.counts[j, high + 1 :].any():
            return self._up_to(j, low, not gaps_left)
        binner, column = self.menu.binner, int(self.entry.columns[j])
        low, high = self._roundest(j, low), self._roundest(j, high)
        ends = binner.edges[column, low], binner.edges[column, high]
        split = Within.split(binner.features[column], *ends, gaps_left)
        return Cut(column, _sides(low, high, gaps_left), (split,))

    def _up_to(self, j: int, last: int, gaps_left: bool) -> Cut:
        binner, column = self.menu.binner, int(self.entry.columns[j])
        last, feature = self._roundest(j, last), binner.features[column]
        split = binner.split(column, last, gaps_left)
        if isinstance(feature, Chain) and not feature.name:
            split = feature.steps[0][0]
        elif isinstance(feature, Derived):
            split = replace(split, derived=feature)
        return Cut(column, _sides(0, last, gaps_left), (split,))

    def _roundest(self, j: int, last: int) -> int:
        """Of the cuts that part the node's rows as the one after bin `last` does, the plainest."""
        used = 1 + np.flatnonzero(self.counts[j, 1:])
        at = int(np.searchsorted(used, last, "right"))
        if not 0 < at < len(used):
            return last
        first, stop, edges = used[at - 1], used[at], self.menu.binner.edges[self.entry.columns[j]]

        def plainness(b: int) -> tuple[int, float]:
            digits = repr(shortest_bound(edges[b])[0]).replace(".", "").strip("-0")
            return len(digits), abs(2 * b + 1 - first - stop)

        return min(range(first, stop), key=plainness)


def _sides(low: int, high: int, gaps_left: bool) -> np.ndarray:
    sides = ((low >= _BINS) | (high < _BINS)).astype(np.uint8)
    sides[MISSING_BIN] = not gaps_left
    return sides
