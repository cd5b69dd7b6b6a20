"""What a budget buys: the cost-aware Qini curve of one arm or many."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from liftproof.charts import Chart, Charted, Series
from liftproof.curves.drawing import banded
from liftproof.curves.half_samples import HalfSamples
from liftproof.curves.inputs import named_matrix
from liftproof.curves.paired import PairedEstimate, Sample
from liftproof.curves.path import Steps
from liftproof.errors import InputError, listing
from liftproof.scores import MAX_ARMS, finite, per_row
from liftproof.stored import plain
from liftproof.table import match_label
from liftproof.wording import number

_GAIN, _AREA = 0, 1


@dataclass(frozen=True, eq=False, repr=False)
class BudgetCurve(Charted):
    """The gain over treating nobody when each spend is allocated by predicted effect per cost.

    Spends and gains are totals over `population` units, so by default they are per unit.
    """

    arms: tuple[str, ...]
    use_covariates: bool
    ties: str
    budget: float | None
    population: float
    _effect: np.ndarray
    _cost: np.ndarray
    _scores: np.ndarray
    _tie_breaker: np.ndarray | None
    _halves: HalfSamples
    _sample: Sample

    @cached_property
    def steps(self) -> Steps:
        """The solved path, with costs and gains per unit of population."""
        if not self.use_covariates:
            return self._steps_of_average(self._cluster_totals.sum(axis=1))
        arrays = self._effect, self._cost, self._scores, self._weights
        return Steps.of(*arrays, self.ties == "pool", self._tie_breaker)

    @cached_property
    def knots(self) -> tuple[np.ndarray, np.ndarray]:
        """The spend and gain at each corner, from (0, 0) to the plateau or the top budget."""
        spend, gain = (
            np.append(0, np.cumsum(per_step)[self.steps.closes]) * self.population
            for per_step in (self.steps.cost, self.steps.gain)
        )
        last = len(spend) if self.budget is None else np.searchsorted(spend, self.budget) + 1
        return spend[:last], gain[:last]

    @property
    def plateau(self) -> float:
        """The spend at which everyone who is predicted to gain has their best arm."""
        return float(self.steps.cost.sum() * self.population)

    def gain(self, spend: float) -> PairedEstimate:
        return self.gains([spend])[0]

    def gains(self, spends: Sequence[float] | np.ndarray) -> list[PairedEstimate]:
        """`gain` at several spends, for the price of one."""
        return self._estimates(spends, _GAIN)

    def difference(self, other: "BudgetCurve", spend: float) -> PairedEstimate:
        """This curve's gain less that of another on the same rows, with a paired error."""
        self._check_scale(other)
        return self.gain(spend) - other.gain(spend)

    def integrated_difference(
        self, other: "BudgetCurve", spend: float, average: bool = False
    ) -> PairedEstimate:
        """The area between two curves up to `spend`. With `average`, it is divided by `spend`."""
        self._check_scale(other)
        area = self._estimates([spend], _AREA)[0] - other._estimates([spend], _AREA)[0]
        if average and spend == 0:
            return self.difference(other, spend)
        return area * (1 / spend) if average else area

    def allocation(self, spend: float) -> np.ndarray:
        """Each unit's chance of each arm: (units, arms). A row of zeros is the control."""
        steps = self.steps
        shares = steps.shares(self._per_unit([spend])[0])
        chances = np.zeros((len(self._effect) if self.use_covariates else 1, len(self.arms) + 1))
        np.add.at(chances, (steps.unit, steps.arm), shares)
        np.subtract.at(chances, (steps.unit, steps.former), shares)
        return np.broadcast_to(chances[:, 1:], self._effect.shape).copy()

    def assignment(self, spend: float) -> np.ndarray:
        """One arm for each unit, counted from 1, or 0 for the control. It never overspends."""
        steps, whole = self.steps, self.steps.whole_steps(self._per_unit([spend])[0])
        last = np.full(len(self._effect) if self.use_covariates else 1, -1)
        np.maximum.at(last, steps.unit[:whole], np.arange(whole))
        return np.broadcast_to(np.append(steps.arm, 0)[last], len(self._effect)).astype(np.int64)

    def baseline(self) -> "BudgetCurve":
        """The curve without covariates: the best that treating an arbitrary group achieves."""
        return replace(self, use_covariates=False)

    def only(self, *arms: object) -> "BudgetCurve":
        """The curve that may use only some arms, given by name or by number from 1."""
        allowed = np.zeros(len(self.arms), bool)
        for arm in arms:
            by_number = (
                isinstance(arm, int) and str(arm) not in self.arms and 0 < arm <= len(allowed)
            )
            allowed[
                int(str(arm)) - 1 if by_number else self.arms.index(match_label(arm, self.arms))
            ] = True
        return replace(self, _effect=self._effect * allowed)

    def scaled(self, population: float) -> "BudgetCurve":
        """The same curve with spends and gains as totals over `population` units."""
        if not 0 < population < np.inf:
            raise InputError(f"population is {population}. Give a number above 0.")
        budget = None if self.budget is None else self.budget * population / self.population
        return replace(self, population=population, budget=budget)

    def chart(
        self,
        label: str = "model",
        level: float | None = 0.95,
        *,
        versus: "BudgetCurve | Mapping[str, BudgetCurve] | None" = None,
        spend: float | None = None,
        area: bool = False,
    ) -> Chart:
        """This curve with its band, beside others or its baseline.

        With `spend`, the gap to the first other curve is marked there, or the `area` up to there.
        """
        if versus is None:
            versus = {"no covariates": self.baseline()} if self.use_covariates else {}
        others = dict(versus) if isinstance(versus, Mapping) else {"other": versus}
        curves = [self, *others.values()]
        reach = max(1.1 * max(curve.plateau for curve in curves), spend or 0) or self.population
        reach = min([reach, *(curve.budget for curve in curves if curve.budget is not None)])
        series = [self._series(label, reach, level)]
        for name, other in others.items():
            self._check_scale(other)
            line = other._series(name, reach, None)
            series.append(line if other.use_covariates else replace(line, style="reference"))
        if spend is not None and others:
            series.append((self._area if area else self._gap)(curves[1], spend))
        per = "per unit" if self.population == 1 else f"on {number(self.population)} units"
        return Chart("What a budget buys", f"Spend {per}", f"Extra outcome {per}", tuple(series))

    def plot(
        self, ax: Any = None, label: str = "model", level: float | None = 0.95, **options: Any
    ) -> Any:
        return self.chart(label, level, **options).plot(ax)

    def to_dict(self) -> dict[str, Any]:
        spend, gain = self.knots
        return plain(
            {"arms": self.arms, "population": self.population, "spend": spend, "gain": gain}
        )

    def __repr__(self) -> str:
        spend, gain = self.knots
        return (
            f"Budget curve of {len(self._effect):,} units and the arms {listing(self.arms)}; it "
            f"ends at a spend of {number(spend[-1])} with a gain of {number(gain[-1])}"
        )

    @cached_property
    def _weights(self) -> np.ndarray:
        return self._halves.weights / self._halves.weights.sum()

    @cached_property
    def _cluster_totals(self) -> np.ndarray:
        """A column per cluster: its weight, and its weighted effects, scores and per-unit costs."""
        costs = self._cost.T if len(self._cost) > 1 else ()
        columns = (1, *self._effect.T, *self._scores.T, *costs)
        return np.array([np.bincount(self._halves.clusters, self._weights * c) for c in columns])

    def _steps_of_average(self, totals: np.ndarray) -> Steps:
        effect, scores, *cost = (totals[1:] / totals[0]).reshape(-1, 1, len(self.arms))
        return Steps.of(effect, cost[0] if cost else self._cost, scores, np.ones(1))

    def _statistic(self, spends: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from the drawn clusters to the gains and areas at rising `spends`."""
        clusters = self._halves.clusters
        if self.use_covariates:
            mass = np.bincount(clusters, self._weights)
            even = not np.ptp(mass)
            of_step = clusters[self.steps.unit].astype(np.uint32)

            def targeted(drawn: np.ndarray) -> np.ndarray:
                share = np.count_nonzero(drawn) / len(drawn) if even else mass @ drawn
                return self.steps.read(spends, of_step, drawn, 1 / share)

            return targeted

        def untargeted(drawn: np.ndarray) -> np.ndarray:
            steps = self._steps_of_average(self._cluster_totals @ drawn.astype(float))
            return steps.read(spends, steps.unit, np.ones(1, np.uint8), 1.0)

        return untargeted

    def _estimates(self, spends: Any, what: int) -> list[PairedEstimate]:
        rising, positions = np.unique(self._per_unit(spends), return_inverse=True)
        statistic, factor = self._statistic(rising), self.population ** (1 + what)
        values = statistic(self._halves.everyone())[what] * factor
        resampled = cache(lambda: self._halves.noise(statistic))

        def estimate(j: int) -> PairedEstimate:
            def noise() -> np.ndarray | None:
                return None if (found := resampled()) is None else found[:, what, j] * factor

            return PairedEstimate(values[j], noise, self._sample)

        return [estimate(j) for j in positions.tolist()]

    def _per_unit(self, spends: Any) -> np.ndarray:
        spends = finite(spends, "spend")
        if spends.ndim != 1 or not len(spends) or spends.min() < 0:
            raise InputError("A spend must be one number, 0 or more.")
        if self.budget is not None and spends.max() > self.budget:
            raise InputError(
                f"The spend {spends.max():g} is beyond the curve's budget of {self.budget:g}. "
                "Make the curve with a larger budget, or with none."
            )
        return spends / self.population

    def _check_scale(self, other: "BudgetCurve") -> None:
        if other.population != self.population:
            raise InputError("These curves are scaled to different populations. Scale both alike.")

    def _gap(self, other: "BudgetCurve", spend: float) -> Series:
        ends = np.array([self.gain(spend).estimate, other.gain(spend).estimate])
        return Series(f"gap {self.difference(other, spend)!r}", np.full(2, float(spend)), ends)

    def _area(self, other: "BudgetCurve", spend: float) -> Series:
        ours, theirs = (curve._series("", spend, None) for curve in (self, other))
        edge = np.interp(ours.x, theirs.x, theirs.y)
        label = f"area {self.integrated_difference(other, spend)!r}"
        return Series(label, ours.x, edge, np.minimum(ours.y, edge), np.maximum(ours.y, edge))

    def _series(self, label: str, reach: float, level: float | None) -> Series:
        corners = self.knots[0] if len(self.knots[0]) <= 200 else np.zeros(1)
        spends = np.union1d(np.linspace(0, reach, 201), np.minimum(corners, reach))
        points = self.gains(spends)
        has_band = level is not None and self._halves.replicates
        errors = np.array([point.stderr for point in points]) if has_band else None
        return banded(label, spends, np.array([point.estimate for point in points]), errors, level)


def budget_curve(
    effect: Any,
    cost: Any,
    scores: Any,
    n_bootstrap: int = 200,
    use_covariates: bool = True,
    *,
    weights: Any = None,
    clusters: Any = None,
    arms: Sequence[object] | None = None,
    ties: str = "pool",
    tie_breaker: Any = None,
    budget: float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> BudgetCurve:
    """Allocate by predicted `effect` and `cost`, and measure the gain by `scores` alone.

    `effect` and `scores` have a column per arm. `cost` is one number, one per arm, one per unit, or
    one per unit and arm. Steps of equal effect per cost form one straight piece; with `ties="row"`
    they are taken by rising `tie_breaker`, and then in row order.
    """
    effect, named = named_matrix(effect, "effect")
    rows, count = effect.shape
    names = tuple(map(str, (named or range(1, count + 1)) if arms is None else arms))
    if len(set(names)) != count or count > MAX_ARMS:
        raise InputError(
            f"effect has {count} columns. Give one per arm, for up to {MAX_ARMS} arms."
        )
    effect = _in_order(effect, named, names)
    scores = _in_order(*named_matrix(scores, "scores"), names)
    if scores.shape != effect.shape:
        raise InputError(f"scores has shape {scores.shape}, but effect has {effect.shape}.")
    if ties not in ("pool", "row"):
        raise InputError(f"ties is {ties!r}. Give 'pool' or 'row'.")
    if budget is not None and not budget >= 0:
        raise InputError(f"budget is {budget}. Give a spend per unit of 0 or more.")
    halves = HalfSamples.of(rows, weights, clusters, n_bootstrap, random_state, n_jobs)
    breaker = None if tie_breaker is None else per_row(tie_breaker, "tie_breaker", rows)
    arrays = effect, _costs(cost, names, rows), scores, breaker
    return BudgetCurve(
        names, use_covariates, ties, budget, 1, *arrays, halves, halves.sample(scores)
    )


def _in_order(matrix: np.ndarray, named: Sequence[str] | None, arms: Sequence[str]) -> np.ndarray:
    """Columns that are named after the arms are matched by name."""
    if named is None or sorted(named) != sorted(arms):
        return matrix
    return np.ascontiguousarray(matrix[:, [named.index(arm) for arm in arms]])


def _costs(cost: Any, arms: tuple[str, ...], rows: int) -> np.ndarray:
    """One row of costs for all units, or one for each."""
    if isinstance(cost, Mapping):
        by_arm = {match_label(arm, arms): finite(value, "cost") for arm, value in cost.items()}
        if unpriced := [arm for arm in arms if arm not in by_arm]:
            raise InputError(f"cost lacks the arms {listing(unpriced)}. Give 0 for a free arm.")
        if any(value.ndim for value in by_arm.values()):
            by_arm = {
                a: per_row(v, "cost", rows) if v.ndim else np.full(rows, v)
                for a, v in by_arm.items()
            }
        cost = np.transpose([by_arm[arm] for arm in arms])
    elif hasattr(cost, "columns"):
        cost = _in_order(*named_matrix(cost, "cost"), arms)
    given = finite(cost, "cost")
    matrix = given[:, None] if given.shape == (rows,) != (len(arms),) else np.atleast_2d(given)
    if matrix.ndim > 2 or len(matrix) not in (1, rows) or matrix.shape[1] not in (1, len(arms)):
        raise InputError(
            f"cost has shape {given.shape}. Give one number, one for each of the {len(arms)} arms, "
            f"one for each of the {rows:,} units, or one for each unit and arm."
        )
    if matrix.min() < 0:
        raise InputError(f"cost holds {matrix.min():g}. A cost cannot be negative; 0 means free.")
    return np.ascontiguousarray(matrix if matrix.shape[1] > 1 else matrix.repeat(len(arms), axis=1))
