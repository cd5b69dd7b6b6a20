"""The guard: how much larger a contrast's variance would be if the null were true.

An arm that happens to miss its rare events shows a low mean and a low variance, which inflates a
t statistic. The guard moves the cells' means to the nearest point that satisfies the null and asks
what variance those means imply: mu(1 - mu) for a yes/no outcome (Farrington and Manning's score
test) and dispersion times mu for an amount. One Lagrange multiplier drives the move, so every
question is a search along one path.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_FLOOR = 1e-9
_LOG_TILT_RANGE = (-16.0, 32.0)
_SEARCH_GRIDS = [np.linspace(0, 1, points) for points in (65, 17, 17, 17)]


@dataclass(frozen=True)
class Guard:
    """Arrays are (contrasts, terms). A term is one non-negative part of one cell's outcome."""

    coefficient: np.ndarray
    units: np.ndarray
    mean: np.ndarray
    dispersion: np.ndarray  # variance over mean
    pace: np.ndarray  # the dispersion that all cells of a part share, which sets how fast it moves
    observed: np.ndarray  # (contrasts,) the variance seen in the data
    binary: bool

    def __getitem__(self, rows: Any) -> "Guard":
        names = ("coefficient", "units", "mean", "dispersion", "pace", "observed")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def inflation_at(self, distance: np.ndarray) -> np.ndarray:
        """The variance factor, at least 1, if the truth lay `distance` below the estimate."""
        gap = np.abs(distance)[:, None]
        return self._search(np.where(distance < 0, -1.0, 1.0), lambda moved, _: moved - gap)

    def inflation_at_bound(self, side: np.ndarray, margin: np.ndarray) -> np.ndarray:
        """The factor at a lower (side +1) or upper bound whose unguarded width is `margin`."""
        return self._search(side, lambda moved, factor: moved - margin[:, None] * np.sqrt(factor))

    def widest_margin(self, margin: np.ndarray) -> np.ndarray:
        """A closed-form ceiling on the guarded width, for screening very many contrasts.

        Moving the contrast by d adds at most d times the steepest term's slope to its variance.
        """
        scale = np.abs(self.coefficient) / self.units
        spread = self.mean * (1 - self.mean if self.binary else self.dispersion)
        start = np.maximum(1, (np.abs(self.coefficient) * scale * spread).sum(1) / self.observed)
        slope = (scale * (1 if self.binary else self.dispersion)).max(1) / self.observed
        half = margin**2 * slope / 2
        return half + np.sqrt(half**2 + margin**2 * start)

    def _search(
        self, side: np.ndarray, excess: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The factor where `excess` last turns positive, so a bound covers every retained null."""
        rows = np.arange(len(side))
        low, high = (np.full(len(side), end) for end in _LOG_TILT_RANGE)
        for steps in _SEARCH_GRIDS:
            grid = low[:, None] + (high - low)[:, None] * steps
            moved, factor = self._tilted(side, np.exp(grid))
            signed = excess(moved, factor)
            last = np.minimum(((signed <= 0) * np.arange(len(steps))).max(1), len(steps) - 2)
            low, high = grid[rows, last], grid[rows, last + 1]
        before, after = signed[rows, last], signed[rows, last + 1]
        span = np.maximum(after - before, 1e-300)
        share = np.clip(-before, 0, span) / span
        return (1 - share) * factor[rows, last] + share * factor[rows, last + 1]

    def _tilted(self, side: np.ndarray, tilt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each tilt moves the contrast, and the variance factor there."""
        coefficient = side[:, None] * self.coefficient
        pull = coefficient * self.pace / self.units
        tilt = tilt[:, None, :]
        if self.binary:
            start = np.clip(self.mean, _FLOOR, 1 - _FLOOR)[..., None]
            a = (pull / np.abs(pull).max(1, keepdims=True).clip(1e-300))[..., None] * tilt
            # The rate is found from its nearer end, where the root does not cancel.
            near = np.where(a < 0, 1 - start, start)
            a = np.abs(a)
            rate = 2 * near / (1 + a + np.sqrt((1 - a) ** 2 + 4 * a * (1 - near)))
            mean = np.where(pull[..., None] < 0, 1 - rate, rate)
            spread = rate * (1 - rate)
        else:
            start = np.maximum(self.mean, _FLOOR * self.mean.max(1, keepdims=True))[..., None]
            # Scaled so that the fastest-rising mean is start * (1 + tilt) and has no pole.
            pull = (pull / (-pull).max(1, keepdims=True).clip(1e-100))[..., None]
            mean = start * (1 + tilt) / (1 + (1 + pull) * tilt)
            spread = self.dispersion[..., None] * mean
        moved = np.einsum("ht,htg->hg", coefficient, start - mean)
        variance = np.einsum("ht,htg->hg", coefficient**2 / self.units, spread)
        return moved, np.maximum(1, variance / self.observed[:, None])
