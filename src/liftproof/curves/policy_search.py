"""Exhaustive search for the best split of a policy tree, one or two levels ahead.

A column's candidate splits form a walk: each move puts one bin into the left side or takes one out,
and every stop on the way is a candidate. Thresholds, both sides for missing values, and sets of
levels are all walks, so one scan serves them all. Statistics have one lane per action: the row
count, and then each other action's reward above the first action's.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from liftproof.compiled import in_threads, kernel
from liftproof.progress import step
from liftproof.trees.binning import MISSING_BIN, Binner

EXHAUSTIVE_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Search:
    """`codes` has a row per column. A split must gain more than `tolerance` to be made."""

    codes: np.ndarray
    lanes: np.ndarray
    n_bins: np.ndarray
    walks: tuple[np.ndarray, ...]
    min_rows: int
    tolerance: float
    n_jobs: int | None

    @classmethod
    def of(
        cls, binner: Binner, X: np.ndarray, rewards: np.ndarray, min_rows: int, n_jobs: int | None
    ) -> "Search":
        codes = np.ascontiguousarray(binner.transform(X, n_jobs).T)
        lanes = rewards - rewards[:, :1]
        tolerance = 1e-12 * float(np.abs(lanes).sum())
        lanes[:, 0] = 1
        histograms = (_histogram(c, lanes, n) for c, n in zip(codes, binner.n_bins, strict=True))
        walks = tuple(map(_walk, histograms, binner.is_text))
        return cls(codes, lanes, binner.n_bins, walks, min_rows, tolerance, n_jobs)

    def best_split(self, rows: np.ndarray, depth: int) -> tuple[int, np.ndarray] | None:
        """The top split of the best tree of `depth` 1 or 2: its column, and which bins go left."""
        codes, lanes = self.codes, self.lanes
        if len(rows) < len(lanes):
            codes, lanes = codes.take(rows, axis=1), lanes[rows]
        total = lanes.sum(axis=0)
        lefts = [
            np.cumsum(_histogram(column, lanes, bins)[walk[:, 0]] * walk[:, 1:], axis=0)
            for column, bins, walk in zip(codes, self.n_bins, self.walks, strict=True)
        ]
        worth = [np.column_stack([_as_leaf(left), _as_leaf(total - left)]) for left in lefts]
        if depth == 2:
            self._look_ahead(codes, lanes, worth)
        best, found = _as_leaf(total[None])[0] + self.tolerance, None
        for column, (left, sides) in enumerate(zip(lefts, worth, strict=True)):
            legal = np.minimum(left[:, 0], total[0] - left[:, 0]) >= self.min_rows
            rewards = np.where(legal, sides.sum(axis=1), -np.inf)
            if rewards.max(initial=-np.inf) > best:
                margin = self.tolerance / 4  # Among equals the first wins, whatever the rounding.
                best = rewards.max() + margin
                found = column, int(np.argmax(rewards >= rewards.max() - margin))
        if found is None:
            return None
        moves = self.walks[found[0]][: found[1] + 1]
        return found[0], np.bincount(moves[:, 0], moves[:, 1], self.n_bins[found[0]]) > 0

    def _look_ahead(self, codes: np.ndarray, lanes: np.ndarray, worth: list[np.ndarray]) -> None:
        """Raise the worth of each candidate's two sides to that of their own best splits."""
        columns = [j for j, walk in enumerate(self.walks) if len(walk)]

        def work(first: int) -> dict[int, np.ndarray]:
            found = {j: worth[j].copy() for j in columns if j >= first}
            for second in found:
                table = np.zeros((self.n_bins[first], self.n_bins[second], lanes.shape[1]))
                _fill_pair(codes[first], codes[second], lanes, table)
                self._scan(table, first, second, found[first])
                if second != first:
                    self._scan(table.transpose(1, 0, 2).copy(), second, first, found[second])
            advance(len(found))
            return found

        with step("Searching pairs of columns", len(columns) * (len(columns) + 1) // 2) as advance:
            for found in in_threads(work, columns, self.n_jobs):
                for column, sides in found.items():
                    np.maximum(worth[column], sides, out=worth[column])

    def _scan(self, table: np.ndarray, top: int, below: int, worth: np.ndarray) -> None:
        sides = np.zeros((2, *table.shape[1:]))
        sides[1] = table.sum(axis=0)
        walks = self.walks[top], self.walks[below]
        _scan_pair(
            table,
            *walks,
            self.min_rows,
            self.tolerance,
            sides,
            np.empty((2, table.shape[2])),
            worth,
        )


def is_exhaustive(n_bins: int, has_missing: bool) -> bool:
    """Whether every set of a text column's levels is tried. Its last bin holds none of them."""
    return n_bins - 2 + has_missing <= EXHAUSTIVE_LEVELS


def _histogram(codes: np.ndarray, lanes: np.ndarray, n_bins: int) -> np.ndarray:
    table = np.zeros((1, n_bins, lanes.shape[1]))
    _fill_pair(np.zeros_like(codes), codes, lanes, table)
    return table[0]


def _as_leaf(sums: np.ndarray) -> np.ndarray:
    return sums[:, 1:].max(axis=1, initial=0)


def _walk(histogram: np.ndarray, is_text: bool) -> np.ndarray:
    """A (bin, +1 or -1) row for each move."""
    has_missing = bool(histogram[MISSING_BIN, 0])
    if not is_text:
        bins = list(range(1, len(histogram)))
        moves = [(b, 1) for b in bins[:-1]]
        if has_missing:
            moves += [(bins[-1], 1), (MISSING_BIN, 1), *((b, -1) for b in bins[:0:-1])]
    else:
        # The last bin pools rare and unseen levels, and always goes right.
        bins = np.flatnonzero(histogram[:-1, 0]).tolist()
        exhaustive = is_exhaustive(len(histogram), has_missing)
        moves = _every_subset(bins) if exhaustive else _promising_subsets(bins, histogram)
    return np.array(moves, np.int64).reshape(-1, 2)


def _every_subset(bins: list[int]) -> list[tuple[int, int]]:
    """A Gray code, which reaches each subset by changing one member."""
    moves = []
    for count in range(1, 2 ** len(bins)):
        changed = (count & -count).bit_length() - 1
        moves.append((bins[changed], 1 if (count ^ count >> 1) >> changed & 1 else -1))
    return moves


def _promising_subsets(bins: list[int], histogram: np.ndarray) -> list[tuple[int, int]]:
    """Each level alone, and both ends of the levels sorted by one action's edge over another."""
    means = histogram[bins] / histogram[bins, :1]
    means[:, 0] = 0
    moves = [(b, sign) for b in bins for sign in (1, -1)]
    for first, second in combinations(range(means.shape[1]), 2):
        order = np.argsort(means[:, first] - means[:, second], kind="stable")
        moves += [(bins[j], sign) for sign in (1, -1) for j in order]
    return moves


@kernel
def _fill_pair(first: np.ndarray, second: np.ndarray, lanes: np.ndarray, table: np.ndarray) -> None:
    if lanes.shape[1] == 2:  # The usual case, and much quicker without the inner loop.
        for i in range(len(first)):
            table[first[i], second[i], 0] += 1.0
            table[first[i], second[i], 1] += lanes[i, 1]
        return
    for i in range(len(first)):
        a, b = first[i], second[i]
        for lane in range(lanes.shape[1]):
            table[a, b, lane] += lanes[i, lane]


@kernel
def _scan_pair(
    table: np.ndarray,
    top_walk: np.ndarray,
    walk: np.ndarray,
    min_rows: int,
    tolerance: float,
    sides: np.ndarray,
    sums: np.ndarray,
    worth: np.ndarray,
) -> None:
    """For each top split, try every split of the second column on each of its two `sides`."""
    n_lanes = table.shape[2]
    for stop in range(len(top_walk)):
        moved, sign = table[top_walk[stop, 0]], top_walk[stop, 1]
        for b in range(table.shape[1]):
            for lane in range(n_lanes):
                sides[0, b, lane] += sign * moved[b, lane]
                sides[1, b, lane] -= sign * moved[b, lane]
        for side in range(2):
            for lane in range(n_lanes):
                total = 0.0
                for b in range(table.shape[1]):
                    total += sides[side, b, lane]
                sums[0, lane], sums[1, lane] = 0.0, total
            best, count = -np.inf, 0.0
            for move in range(len(walk)):
                at, direction = np.uint64(walk[move, 0]), walk[move, 1]
                count += direction * sides[side, at, 0]
                left, right = 0.0, 0.0
                for lane in range(1, n_lanes):
                    sums[0, lane] += direction * sides[side, at, lane]
                    left, right = (
                        max(left, sums[0, lane]),
                        max(right, sums[1, lane] - sums[0, lane]),
                    )
                if min(count, sums[1, 0] - count) >= min_rows:
                    best = max(best, left + right)
            worth[stop, side] = max(worth[stop, side], best - tolerance)
