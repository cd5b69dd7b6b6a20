"""Grow a tree best split first, and cut it back by cross-validation."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from liftproof.trees.flat import Branch, FlatTree, Leaf
from liftproof.trees.histogram import empty_aligned, fill_histogram
from liftproof.trees.readable.measures import Task
from liftproof.trees.readable.menu import Entry, Menu
from liftproof.trees.readable.offers import Cut, Offer, Stall

_TIE = 1e-9  # Gains this close count as equal, so that rounding never picks a split.


@dataclass(eq=False)
class Bud:
    """A node while it grows. `held` are rows that only follow the splits."""

    rows: np.ndarray
    held: np.ndarray
    sums: np.ndarray
    level: int = 0
    cut: Cut | None = None
    children: list["Bud"] = field(default_factory=list)
    held_gain: float = 0.0


@dataclass(frozen=True, eq=False)
class Choice:
    worth: float
    cut: Cut
    sums: np.ndarray  # (children, lanes)


@dataclass(frozen=True, eq=False)
class Grower:
    menu: Menu
    task: Task
    max_leaves: int
    max_depth: int
    min_leaf: int

    def grow(self, held: np.ndarray, most_splits: int | None = None) -> list[Bud]:
        """The root, then each node that was split, in order. `held` masks rows to leave out."""
        rows, aside = (np.flatnonzero(mask).astype(np.uint32) for mask in (~held, held))
        root = Bud(rows, aside, self._sums(rows if len(aside) else None))
        waiting: list[tuple[float, int, Bud, Choice]] = []
        order, leaves, arrival = [root], 1, count()

        def consider(bud: Bud) -> None:
            if choice := self._choose(bud, self.max_leaves - leaves + 1):
                rounded = float(f"{choice.worth:.9g}")
                heapq.heappush(waiting, (-rounded, next(arrival), bud, choice))

        consider(root)
        while waiting and leaves < self.max_leaves and len(order) - 1 != most_splits:
            *_, bud, choice = heapq.heappop(waiting)
            if leaves + len(choice.sums) - 1 > self.max_leaves:
                consider(bud)
                continue
            self._divide(bud, choice)
            order.append(bud)
            leaves += len(bud.children) - 1
            for child in bud.children:
                consider(child)
        return order

    def splits_that_hold(self, fold: np.ndarray) -> int:
        """The fewest splits whose held-out fit is within one standard error of the best."""
        gains = [[bud.held_gain for bud in self.grow(fold == k)[1:]] for k in range(fold.max() + 1)]
        fits = np.zeros((len(gains), 1 + max(map(len, gains))))
        for k, found in enumerate(gains):
            fits[k, 1 : 1 + len(found)] = found
        fits = fits.cumsum(1)[:, bool(self.menu.forced) and fits.shape[1] > 1 :]
        shortfall = fits[:, [fits.mean(0).argmax()]] - fits
        close = shortfall.mean(0) <= shortfall.std(0, ddof=1) / len(fits) ** 0.5
        return int(close.argmax()) + bool(self.menu.forced)

    def _sums(self, rows: np.ndarray | None) -> np.ndarray:
        return np.einsum("ik->k", self.task.stats if rows is None else self.task.stats[rows])

    def _choose(self, bud: Bud, most_children: int) -> Choice | None:
        menu, forced = self.menu, bool(self.menu.forced) and bud.level == 0
        entries = menu.forced if forced else [e for e in menu.entries if e.is_open(bud.level)]
        settled = bool(self.task.size(bud.sums) < 2 * self.min_leaf)
        settled = settled or (self.task.is_pure(bud.sums) and not forced)
        if bud.level >= self.max_depth or most_children < 2 or settled or not entries:
            return None
        columns = np.unique(np.concatenate([entry.columns for entry in entries]))
        width = int(menu.binner.n_bins[columns].max())
        histogram = empty_aligned(len(columns), width, len(bud.sums))
        fill_histogram(menu.codes, self.task.stats, bud.rows, columns, histogram)

        def stall(entry: Entry) -> Stall:
            bins = menu.binner.n_bins[entry.columns].max()
            own = np.ascontiguousarray(histogram[np.searchsorted(columns, entry.columns), :bins])
            return Stall(menu, self.task, entry, own, bud.sums, self.min_leaf, most_children)

        with np.errstate(all="ignore"):
            offers = [offer for entry in entries for offer in stall(entry).offers()]
            best = self._best(offers, bud.sums, forced)
        if best is None:
            return None
        worth, cut = best
        member = cut.sides[:width] == np.arange(len(cut.splits) + 1)[:, None]
        by_bin = histogram[np.searchsorted(columns, cut.column)]
        return Choice(worth, cut, np.einsum("cb,bk->ck", member, by_bin))

    def _best(
        self, offers: Sequence[Offer], total: np.ndarray, forced: bool
    ) -> tuple[float, Cut] | None:
        """A charge is taken from a gain at that split's own rate of gain per unit of chi-square."""
        task, top, winner = self.task, -np.inf if forced else 0.0, None
        for offer in offers:
            allowed = task.size(offer.children).min(0) >= self.min_leaf
            if not allowed.any():
                continue
            children = offer.children.compress(allowed, 2)
            gain = task.gain(children, total)
            bar = top + _TIE * abs(top) if winner else top
            # No charge means that only the highest gains can win.
            least = bar if np.any(offer.charge) else max(bar, _just_under(np.fmax.reduce(gain)))
            ahead = np.flatnonzero(gain > least)
            rivals, gain = np.flatnonzero(allowed)[ahead], gain[ahead]
            if not len(rivals):
                continue
            evidence = task.chi_square(children.take(ahead, 2), total)
            charge = offer.charge[rivals] if np.ndim(offer.charge) else offer.charge
            worth = gain - abs(gain) * charge / np.maximum(evidence, _TIE)
            worth = np.where(np.isfinite(worth) & (forced | (evidence > _TIE)), worth, -np.inf)
            if (most := worth.max()) > bar:
                top, winner = most, (offer, rivals[(worth > _just_under(most)).argmax()])
        return None if winner is None else (float(top), winner[0].cut(int(winner[1])))

    def _divide(self, bud: Bud, choice: Choice) -> None:
        cut, codes = choice.cut, self.menu.codes[:, choice.cut.column]
        side, held_side = (cut.sides.take(codes[rows]) for rows in (bud.rows, bud.held))
        bud.cut = cut
        for k, sums in enumerate(choice.sums):
            child = Bud(bud.rows.compress(side == k), bud.held[held_side == k], sums, bud.level + 1)
            bud.children.append(child)
            if len(child.held):
                fit, held = self.task.fit_elsewhere, self._sums(child.held)
                bud.held_gain += fit(sums, held) - fit(bud.sums, held)
        bud.rows = bud.held = np.empty(0, np.uint32)


def _just_under(value: float) -> float:
    return value - _TIE * abs(value) - 1e-300


def flattened(root: Bud, menu: Menu) -> FlatTree:
    """The flat tree whose values are each node's sums."""

    def nested(bud: Bud) -> Leaf | Branch:
        if bud.cut is None:
            return Leaf(bud.sums)
        node = nested(bud.children[-1])
        for at, split in reversed(list(enumerate(bud.cut.splits))):
            child = nested(bud.children[at])
            node = Branch(split, child, node, child.value + node.value, link=at > 0)
        return node

    return FlatTree.build(menu.features, nested(root), menu.binner.incomplete, menu.binner.binary)
