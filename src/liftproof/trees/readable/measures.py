"""What each kind of tree adds up per row, and how it scores the sums.

Arrays of sums have their lanes first. A measure scores nodes, higher being better, and a split
gains the weighted scores of its children less its own.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftproof.errors import InputError, suggestion
from liftproof.trees.histogram import empty_aligned
from liftproof.trees.lanes import COUNT, TARGET, WEIGHT, lane_count

Measure = Callable[[Any], np.ndarray]
_TINY = 1e-300
_MOST_PER_ROW = 4  # The chi-square that one row can supply, however rare its class.


@dataclass(frozen=True)
class ClassSums:
    """Many nodes at once, along the last axis. `shares` is (classes, nodes)."""

    rows: np.ndarray
    weight: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class NumberSums:
    rows: np.ndarray
    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class ArmSums(NumberSums):
    """Every field is (arms, nodes), the control first."""

    @property
    def effect(self) -> np.ndarray:
        """(treated arms, nodes)"""
        return self.mean[1:] - self.mean[0]


def _entropy(node: ClassSums) -> np.ndarray:
    bits = (node.shares * np.log(node.shares + _TINY)).sum(0)
    return 1 + bits / math.log(max(len(node.shares), 2))


class Task:
    """`stats` has a row of lanes for each training row, as the histogram kernels take them."""

    stats: np.ndarray
    n_targets: int
    outputs: int
    degrees: int  # of freedom, in a split between two children

    def __init__(self, measure: Any, named: Mapping[str, Measure], weights: np.ndarray) -> None:
        if not callable(measure) and str(measure) not in named:
            hint = suggestion(str(measure), named)
            raise InputError(f"There is no measure {measure!r} for this tree. {hint}")
        self.measure = measure if callable(measure) else named[measure]
        self.weights = weights
        # Kish's factor: what a unit of weight is worth in independent rows.
        self.rows_per_weight = float(weights.sum() / np.square(weights).sum())

    def _lanes(self, count: int) -> np.ndarray:
        """Set `stats` up, and return its `count` lanes after the common ones."""
        self.stats = empty_aligned(len(self.weights), lane_count(TARGET + count))
        self.stats[:] = 0.0
        self.stats[:, COUNT], self.stats[:, WEIGHT] = 1.0, self.weights
        return self.stats[:, TARGET : TARGET + count]

    def summary(self, sums: np.ndarray) -> Any:
        raise NotImplementedError

    def value(self, sums: np.ndarray) -> np.ndarray:
        """What a node predicts: (outputs, ...)."""
        return sums[TARGET : TARGET + self.outputs] / sums[WEIGHT]

    def chi_square(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        """How unlike chance each split is. `children` is (lanes, children, splits)."""
        raise NotImplementedError

    def is_pure(self, sums: np.ndarray) -> bool:
        return False

    def size(self, sums: np.ndarray) -> np.ndarray:
        """The rows that count towards the smallest leaf."""
        return sums[COUNT]

    def score(self, sums: np.ndarray) -> np.ndarray:
        return self._measured(self.summary(sums.reshape(len(sums), -1))).reshape(sums.shape[1:])

    def _measured(self, summary: Any) -> np.ndarray:
        scores = np.asarray(self.measure(summary), np.float64)
        if scores.shape != summary.rows.shape[-1:]:
            raise InputError(
                f"The measure gave the shape {scores.shape} for {summary.rows.shape[-1]} nodes. It "
                "must give one score for each; nodes run along the last axis of its input."
            )
        return scores

    def gain(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        after, before = (
            (children[WEIGHT] * self.score(children)).sum(0),
            self._before(children, total),
        )
        return np.where(abs(after - before) > 1e-13 * abs(before), after - before, 0.0)

    def _before(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        return total[WEIGHT] * self.score(total[:, None])

    def fit_elsewhere(self, trained: np.ndarray, held: np.ndarray) -> float:
        """Minus the squared error of a node's value on other rows' sums, up to a constant."""
        value = Task.value(self, trained)
        return float(value @ (2 * held[TARGET : TARGET + self.outputs] - held[WEIGHT] * value))


class Classes(Task):
    def __init__(self, codes: np.ndarray, count: int, weights: np.ndarray, measure: Any) -> None:
        named: dict[str, Measure] = {
            "entropy": _entropy,
            "gini": lambda node: (node.shares**2).sum(0),
            "accuracy": lambda node: node.shares.max(0),
        }
        super().__init__(measure, named, weights)
        self.outputs, self.degrees = count, max(count - 1, 1)
        self.n_targets = count if count > 2 else 1
        self._lanes(count)[np.arange(len(codes)), codes] = weights

    def is_pure(self, sums: np.ndarray) -> bool:
        return bool(np.count_nonzero(self.value(sums)) < 2)

    def summary(self, sums: np.ndarray) -> ClassSums:
        return ClassSums(sums[COUNT], sums[WEIGHT], np.maximum(self.value(sums), 0))

    def chi_square(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        # The likelihood ratio, since Pearson's form takes one row of a rare class for a finding.
        shares, expected = self.summary(children).shares, self.summary(total).shares[:, None, None]
        gaps = (shares * np.log((shares + _TINY) / (expected + _TINY))).sum(0)
        by_child = 2 * self.rows_per_weight * children[WEIGHT] * gaps
        return np.minimum(by_child, _MOST_PER_ROW * children[COUNT]).sum(0)


class Numbers(Task):
    n_targets = outputs = degrees = 1

    def __init__(self, y: np.ndarray, weights: np.ndarray, measure: Any) -> None:
        super().__init__(measure, {"squared_error": lambda node: -node.variance}, weights)
        self.centre = float(np.average(y, weights=weights))
        lanes, centred = self._lanes(2), y - self.centre
        lanes[:, 0] = weights * centred
        lanes[:, 1] = lanes[:, 0] * centred

    def value(self, sums: np.ndarray) -> np.ndarray:
        return super().value(sums) + self.centre

    def summary(self, sums: np.ndarray) -> NumberSums:
        return NumberSums(*_moments(sums, self.centre))

    def chi_square(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        gaps = children[TARGET] / children[WEIGHT] - total[TARGET] / total[WEIGHT]
        return self.rows_per_weight * (children[WEIGHT] * gaps**2 / _noise(children, total)).sum(0)


class Effects(Task):
    """The targets are pseudo-outcomes. After them come rows, weight, sum and squares by arm."""

    def __init__(
        self,
        y: np.ndarray,
        arm: np.ndarray,
        chances: np.ndarray,
        weights: np.ndarray,
        measure: Any,
        cost: np.ndarray,
    ) -> None:
        named: dict[str, Measure] = {
            "effect": lambda node: (node.effect**2).sum(0),
            "policy": lambda node: (node.effect - cost[:, None]).max(0, initial=0),
        }
        super().__init__(measure, named, weights)
        self.arms, rows = chances.shape[1], np.arange(len(y))
        self.n_targets = self.outputs = self.degrees = treated = self.arms - 1
        balanced = weights / chances[rows, arm]
        totals = np.bincount(arm, balanced)
        self.centres = np.bincount(arm, balanced * y) / totals
        self.efficiency = totals**2 / np.bincount(arm, balanced**2) / np.bincount(arm)
        lanes, centred = self._lanes(treated + 4 * self.arms), y - self.centres[arm]
        for k in range(treated):
            lanes[:, k] = balanced * centred * (1.0 * (arm == k + 1) - (arm == 0))
        for at, term in enumerate((1.0, balanced, balanced * centred, balanced * centred**2)):
            lanes[rows, treated + at * self.arms + arm] = term

    def _by_arm(self, sums: np.ndarray) -> np.ndarray:
        first = TARGET + self.n_targets
        return sums[first : first + 4 * self.arms].reshape(4, self.arms, *sums.shape[1:])

    def summary(self, sums: np.ndarray) -> ArmSums:
        centres = self.centres.reshape(-1, *[1] * (sums.ndim - 1))
        return ArmSums(*_moments(self._by_arm(sums), centres))

    def value(self, sums: np.ndarray) -> np.ndarray:
        return self.summary(sums).effect

    def size(self, sums: np.ndarray) -> np.ndarray:
        return self._by_arm(sums)[COUNT].min(0)

    def _before(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        # The node's own effect is not quite the average of its children's, since arms never divide
        # alike, and a large common effect would turn that gap into a gain.
        mean = (self.summary(children).mean * children[WEIGHT]).sum(1) / total[WEIGHT]
        node = self.summary(np.broadcast_to(total[:, None], (len(total), mean.shape[1])))
        return total[WEIGHT] * self._measured(ArmSums(node.rows, node.weight, mean, node.variance))

    def chi_square(self, children: np.ndarray, total: np.ndarray) -> np.ndarray:
        nodes = self.summary(children)
        noise = _noise(self._by_arm(children), self._by_arm(total))
        noise /= self.efficiency[:, None, None] * nodes.rows
        precision = 1 / (noise[1:] + noise[0])
        common = (precision * nodes.effect).sum(1, keepdims=True) / precision.sum(1, keepdims=True)
        return (precision * (nodes.effect - common) ** 2).sum((0, 1))

    def fit_elsewhere(self, trained: np.ndarray, held: np.ndarray) -> float:
        value = self.value(trained) - (self.centres[1:] - self.centres[0])
        return float(value @ (2 * held[TARGET : TARGET + self.outputs] - held[WEIGHT] * value))


def _moments(sums: np.ndarray, centre: Any) -> tuple[np.ndarray, ...]:
    rows, weight, total, squares = sums[:4]
    mean = total / weight
    return rows, weight, mean + centre, np.maximum(squares / weight - mean**2, 0)


def _noise(children: np.ndarray, total: np.ndarray) -> np.ndarray:
    """The node's variance, or a child's spread about the node's mean where that is larger.

    So an outlier counts as one row, however far out. The last terms cover rounding error.
    """
    *_, centre, variance = _moments(total[..., None, None], 0.0)
    *_, mean, spread = _moments(children, 0.0)
    return np.maximum(variance, spread + (mean - centre) ** 2) + 1e-12 * centre**2 + 1e-200
