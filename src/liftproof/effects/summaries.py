"""Averages and regressions of per-row effect estimates, with errors that respect clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftproof.errors import InputError, listing, suggestion
from liftproof.estimate import Estimate
from liftproof.scores import arm_rewards
from liftproof.stored import plain_fields
from liftproof.wording import number, text_table

TARGETS = ("all", "treated", "control", "overlap")


@dataclass(frozen=True, repr=False)
class Coefficients:
    """A regression's terms. `pvalues` are one-sided where `alternative` is "greater"."""

    names: tuple[str, ...]
    estimates: tuple[float, ...]
    stderrs: tuple[float, ...]
    pvalues: tuple[float, ...]
    alternative: str

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.names:
            raise InputError(f"There is no term {name!r}. {suggestion(str(name), self.names)}")
        position = self.names.index(name)
        return Estimate(self.estimates[position], self.stderrs[position])

    def __repr__(self) -> str:
        terms = zip(self.names, self.estimates, self.stderrs, self.pvalues, strict=True)
        rows = [(name, number(b), number(se), f"{p:.2g}") for name, b, se, p in terms]
        return text_table(("term", "estimate", "stderr", f"p ({self.alternative})"), rows)

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)


@dataclass(frozen=True, eq=False)
class Residuals:
    """A forest's training rows. `y` is the outcome less a baseline fitted without the row."""

    y: np.ndarray
    arms: np.ndarray
    chances: np.ndarray
    weights: np.ndarray
    units: np.ndarray

    @property
    def centred_arms(self) -> np.ndarray:
        return (self.arms[:, None] == np.arange(1, self.chances.shape[1])) - self.chances[:, 1:]

    def scores(self, effects: np.ndarray) -> np.ndarray:
        untreated = -(self.chances[:, 1:] * effects).sum(axis=1, keepdims=True)
        expected = np.hstack([untreated, untreated + effects])
        rewards = arm_rewards(self.y, self.arms, self.chances, expected)
        return rewards[:, 1:] - rewards[:, :1]

    def average(self, effects: np.ndarray, arm: int, target: str, rows: np.ndarray) -> Estimate:
        """The mean effect where rows count in proportion to h(x), doubly robust.

        `seen` is the unbiased stand-in for h that the row's own arm gives.
        """
        e0, ek = self.chances[:, 0], self.chances[:, arm]
        control, treated = self.arms == 0, self.arms == arm
        if target not in TARGETS:
            raise InputError(f"target is {target!r}. Choose from {listing(TARGETS)}.")
        h, seen = {
            "all": (1.0, 1.0),
            "treated": (ek, treated),
            "control": (e0, control),
            "overlap": (e0 * ek / (e0 + ek), (e0**2 * treated + ek**2 * control) / (e0 + ek) ** 2),
        }[target]
        weights, effect = self.weights * rows, effects[:, arm - 1]
        if any(len(np.unique(self.units[side & (weights > 0)])) < 2 for side in (control, treated)):
            raise InputError("The subset needs at least 2 rows, or clusters, of every arm.")
        terms = weights * (seen * effect + h * (self.scores(effects)[:, arm - 1] - effect))
        total = (weights * seen).sum()
        mean = terms.sum() / total
        by_unit = np.bincount(self.units, terms - weights * seen * mean)
        count = np.count_nonzero(np.bincount(self.units, weights))
        return Estimate(
            float(mean), float(np.sqrt(count / (count - 1) * by_unit @ by_unit) / total)
        )

    def regress(
        self, y: np.ndarray, design: np.ndarray, names: Sequence[str], alternative: str
    ) -> Coefficients:
        """Weighted least squares, with HC3 errors: each unit's residuals as if it were left out."""
        from scipy.special import stdtr

        kept = self.weights > 0
        root, units = (
            np.sqrt(self.weights[kept]),
            np.unique(self.units[kept], return_inverse=True)[1],
        )
        Q, R = np.linalg.qr(design[kept] * root[:, None])
        freedom = units.max() + 1 - len(names)
        if freedom < 1:
            raise InputError(f"{len(names)} terms need more rows or clusters. Use fewer columns.")
        dependent = np.abs(R.diagonal()) <= 1e-9 * np.linalg.norm(R, axis=0)
        if dependent.any():
            raise InputError(
                f"{names[dependent.argmax()]!r} is constant, or follows from the terms before it."
            )
        target, inverse = y[kept] * root, np.linalg.inv(R)
        estimates = inverse @ (Q.T @ target)
        pulls = _left_out_pulls(Q, target - Q @ (Q.T @ target), units) @ inverse.T
        stderrs = np.linalg.norm(pulls, axis=0)
        t = estimates / np.maximum(stderrs, np.finfo(float).tiny ** 0.5)
        p = stdtr(freedom, -t) if alternative == "greater" else 2 * stdtr(freedom, -np.abs(t))
        columns = (tuple(values.tolist()) for values in (estimates, stderrs, p))
        return Coefficients(tuple(names), *columns, alternative)  # type: ignore[call-arg, arg-type]


def _left_out_pulls(Q: np.ndarray, residuals: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(I - Q_u' Q_u)^-1 Q_u' e_u for each unit u, where Q has orthonormal columns."""
    slack = 1 + 1e-12  # A unit that alone decides a term would otherwise divide 0 by 0.
    if units.max() + 1 == len(units):
        return Q * (residuals / (slack - (Q**2).sum(axis=1)))[:, None]
    sums = np.array([[np.bincount(units, a * b) for a in Q.T] for b in (*Q.T, residuals)]).T
    return np.linalg.solve(slack * np.eye(Q.shape[1]) - sums[..., :-1], sums[..., -1:])[..., 0]
