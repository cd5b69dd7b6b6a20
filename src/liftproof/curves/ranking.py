"""A two-arm experiment in the order of a score, and the sums that uplift metrics are made of.

Every metric is a smooth function of five sums over the top rows. Its slope in those sums gives each
row's influence, and so a standard error that needs no resampling and ignores the order of rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from liftproof.curves.inputs import BLOCK_ROWS, cluster_codes, descending
from liftproof.curves.paired import PairedEstimate, Sample, by_cluster
from liftproof.errors import InputError, listing
from liftproof.scores import arm_codes, per_row, propensities

Kind = Literal["gain", "qini", "lift"]
ROWS, TREATED, CONTROL, TREATED_SUM, CONTROL_SUM = range(5)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`weight` evens out unequal chances of treatment. It is None when they are all the same."""

    y: np.ndarray
    treated: np.ndarray
    weight: np.ndarray | None
    clusters: np.ndarray | None

    @classmethod
    def of(
        cls,
        y: Any,
        treatment: Any,
        control: Any = None,
        propensity: Any = None,
        clusters: Any = None,
    ) -> "Experiment":
        arms = arm_codes(treatment, control)
        if len(arms.labels) > 2:
            raise InputError(
                f"Uplift curves compare one arm with the control, but the arms are "
                f"{listing(arms.labels)}. Keep the rows of two arms, or use budget_curve."
            )
        rows, weight = len(arms.codes), None
        if propensity is not None:
            chances = propensities(propensity, arms)
            weight = chances.mean(axis=0)[arms.codes] / chances[np.arange(rows), arms.codes]
        return cls(per_row(y, "y", rows), arms.codes == 1, weight, cluster_codes(clusters, rows))

    @cached_property
    def sample(self) -> Sample:
        names = ("outcomes", "arms", "propensity", "clusters")
        return Sample(
            dict(zip(names, (self.y, self.treated, self.weight, self.clusters), strict=True))
        )

    @cached_property
    def is_binary(self) -> bool:
        return bool(((self.y == 0) | (self.y == 1)).all())

    def terms(self, rows: np.ndarray) -> np.ndarray:
        """What each of `rows` adds to each of the five sums."""
        terms = np.empty((5, len(rows)))
        terms[ROWS] = 1
        terms[TREATED] = self.treated.take(rows)
        np.subtract(1, terms[TREATED], out=terms[CONTROL])
        if self.weight is not None:
            terms[TREATED:TREATED_SUM] *= self.weight.take(rows)
        np.multiply(terms[TREATED:TREATED_SUM], self.y.take(rows), out=terms[TREATED_SUM:])
        return terms

    def ranked_by(self, score: Any, name: str = "score") -> "Ranking":
        return Ranking(self, *descending(per_row(score, name, len(self.y))))

    def estimate(self, value: float, influence: Callable[[], np.ndarray]) -> PairedEstimate:
        return PairedEstimate(value, lambda: by_cluster(influence(), self.clusters), self.sample)

    def head_count(self, k: Any, rows: int) -> int:
        """How many of `rows` rows `k` means: a float is a share, and an integer a count."""
        if isinstance(k, Integral) and not isinstance(k, bool):
            if not 1 <= int(k) <= rows:
                raise InputError(f"k is {k:,}, but there are {rows:,} rows. Give 1 to {rows:,}.")
            return int(k)
        if isinstance(k, bool) or not isinstance(k, Real) or not 0 < float(k) <= 1:
            raise InputError(f"k is {k!r}. Give a share such as 0.3, or a whole number of rows.")
        if (count := math.floor(rows * float(k) + 1e-9)) < 1:
            raise InputError(f"A share of {k} of {rows:,} rows is no row at all. Give a larger k.")
        return count


@dataclass(frozen=True, eq=False)
class Ranking:
    """`order` lists rows from the best score down. Each run of ties stops at one of `ends`."""

    experiment: Experiment
    order: np.ndarray
    ends: np.ndarray

    @cached_property
    def terms(self) -> np.ndarray:
        return self.experiment.terms(self.order)

    @cached_property
    def sums(self) -> np.ndarray:
        """The five sums at each knot: at 0 rows and at the end of each run."""
        sums = np.zeros((5, len(self.order) + 1))
        np.cumsum(self.terms, axis=1, out=sums[:, 1:])
        return sums if len(self.ends) == len(self.order) else sums[:, np.append(0, self.ends)]

    def shares(self, start: float, stop: float) -> tuple[slice, np.ndarray]:
        """The rows between two ranks and how much each counts. A run that is cut is shared out."""
        knots = self.sums[ROWS]
        first = np.searchsorted(knots, start, "right") - 1
        edges = knots[first : np.searchsorted(knots, stop) + 1]
        lengths = np.diff(edges)
        shares = np.diff(edges.clip(start, stop)) / lengths
        return slice(int(edges[0]), int(edges[-1])), np.repeat(shares, lengths.astype(np.intp))

    def sums_between(self, start: float, stop: float) -> np.ndarray:
        rows, shares = self.shares(start, stop)
        return self.terms[:, rows] @ shares

    def top_influence(self, count: int, slope: np.ndarray) -> np.ndarray:
        """Each ranked row's influence on a function, with this slope, of the top `count` rows."""
        # A row that enters the top pushes out one at the edge, whose worth its neighbours tell.
        reach = min(count, math.ceil(2 * count ** (2 / 3)))
        edge = self.sums_between(count - reach, min(count + reach, len(self.order)))
        rows, shares = self.shares(0, count)
        influence = np.zeros(len(self.order))
        influence[rows] = shares * (slope @ self.terms[:, rows] - slope @ edge / edge[ROWS])
        return influence

    def at(self, count: int, kind: Kind) -> PairedEstimate:
        """The curve's value for the top `count` rows."""
        sums = self.sums_between(0, count)
        return self.experiment.estimate(
            float(curve_value(sums, kind)),
            lambda: self.unranked(self.top_influence(count, curve_slope(sums, kind))),
        )

    def area(self, kind: Kind, over_random: bool) -> float:
        """The trapezoid area under the curve, or between it and the random line, over n squared."""
        # Block by block, the sums of all knots never need to be held at once.
        area, knot, value, carried = 0.0, 0.0, 0.0, np.zeros(5)
        for start in range(0, len(self.order), BLOCK_ROWS):
            sums = self.experiment.terms(self.order[start : start + BLOCK_ROWS])
            sums[ROWS] = np.arange(start + 1, start + 1 + sums.shape[1])
            sums[1:, 0] += carried[1:]
            carried = np.append(0, np.cumsum(sums[1:], axis=1, out=sums[1:])[:, -1])
            first, last = np.searchsorted(self.ends, [start, start + BLOCK_ROWS], "right")
            if last - first < sums.shape[1]:
                sums = sums[:, self.ends[first:last] - start - 1]
            knots, values = np.append(knot, sums[ROWS]), np.append(value, curve_value(sums, kind))
            area += np.diff(knots) @ (values[1:] + values[:-1]) / 2
            knot, value = knots[-1], values[-1]
        return float((area - over_random * knot * value / 2) / knot**2)

    def area_influence(self, kind: Kind, over_random: bool) -> np.ndarray:
        knots, values = self.sums[ROWS], curve_value(self.sums, kind)
        rows = knots[-1]
        slope = curve_slope(self.sums, kind) * _trapezoid_weights(knots, over_random)
        # The knots move too: each widens the trapezoid before it and narrows the one after.
        slope[ROWS, 1:-1] += (values[:-2] - values[2:]) / 2
        slope[ROWS, -1] += (values[-2] + (0 if over_random else values[-1])) / 2
        onward = np.cumsum(slope[:, :0:-1], axis=1)[:, ::-1]
        if len(self.ends) < len(self.order):
            onward = np.repeat(onward, np.diff(self.ends, prepend=0), axis=1)
        return self.unranked(np.einsum("ij,ij->j", onward, self.terms) / rows**2)

    def unranked(self, ranked: np.ndarray) -> np.ndarray:
        values = np.empty(len(ranked))
        values[self.order] = ranked
        return values


def arm_means(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The treated and the control mean. An arm with no rows yet has the mean 0."""
    return _ratio(sums[TREATED_SUM], sums[TREATED]), _ratio(sums[CONTROL_SUM], sums[CONTROL])


def curve_value(sums: np.ndarray, kind: Kind) -> np.ndarray:
    if kind == "qini":
        return sums[TREATED_SUM] - sums[TREATED] * _ratio(sums[CONTROL_SUM], sums[CONTROL])
    lift = np.subtract(*arm_means(sums))
    return lift if kind == "lift" else lift * sums[ROWS]


def curve_slope(sums: np.ndarray, kind: Kind) -> np.ndarray:
    """The derivative of `curve_value` in each of the five sums."""
    treated, control = arm_means(sums)
    per_treated, per_control = _ratio(1.0, sums[TREATED]), _ratio(1.0, sums[CONTROL])
    slope = np.array(
        [0 * treated, -treated * per_treated, control * per_control, per_treated, -per_control]
    )
    if kind != "lift":
        scale = ROWS if kind == "gain" else TREATED
        slope *= sums[scale]
        slope[scale] += treated - control
    return slope


def area_under(sums: np.ndarray, kind: Kind, over_random: bool) -> float:
    knots = sums[ROWS]
    return float(curve_value(sums, kind) @ _trapezoid_weights(knots, over_random) / knots[-1] ** 2)


def _trapezoid_weights(knots: np.ndarray, over_random: bool) -> np.ndarray:
    weights = np.zeros(len(knots))  # The curve is 0 at the first knot.
    np.subtract(knots[2:], knots[:-2], out=weights[1:-1])
    weights[-1] = (0 if over_random else knots[-1]) - knots[-2]
    weights /= 2
    return weights


def _ratio(top: Any, bottom: np.ndarray) -> np.ndarray:
    if bottom.all():
        return top / bottom
    return np.divide(top, bottom, out=np.zeros(np.shape(bottom)), where=bottom > 0)
