"""Every short rule at once, under one simultaneous bound. docs/guarantee.md gives the argument."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import expit, ndtr, ndtri

from liftproof.claims.interweave import effect_contrasts
from liftproof.claims.moments import Moments, Sums
from liftproof.study.allocation import Allocation
from liftproof.study.axes import Axis
from liftproof.study.candidates import Appraiser, Candidate, gain_contrast
from liftproof.study.critical import simulate_maxima
from liftproof.study.decision import affordable, discounted
from liftproof.study.measures import Measures
from liftproof.study.rule_sets import LONGER_PENALTY, Block, Pairs, Singles, partition_of, rule_tree
from liftproof.study.rulebook import blanket
from liftproof.study.source import Partition, Rows

MIN_SHARE = 0.05
MIN_UNITS = 30
MOST_PAIRED = 10
_MOST_PAIR_CELLS = 400_000  # groups times arms, which bounds memory with many arms
_FINALISTS = 32

Gather = Callable[[Sequence[Partition], Measures], list[Moments]]


class Family:
    """Sums for each group and its complement, and the critical values that cover them all."""

    def __init__(
        self,
        axes: Sequence[Axis],
        gather: Gather,
        appraiser: Appraiser,
        sample: Rows,
        allocation: Allocation,
    ) -> None:
        self.appraiser, self.allocation = appraiser, allocation
        design = appraiser.design
        self.measures = appraiser.measures.only("net", "above", "below", "paid")
        self.arms = len(design.arms)
        partitions = [(blanket(design.features),), *((axis.tree,) for axis in axes)]
        self.whole, *by_bin = (m.sums for m in gather(partitions, self.measures))
        trends = gather(partitions[1:], self.measures.only("detrended"))
        singles = [Singles.of(a, sums.rows.sum(1)) for a, sums in zip(axes, by_bin, strict=True)]
        evidence = [
            self._main_effect(s, m.sums, sample) for s, m in zip(singles, trends, strict=True)
        ]
        self.charges = _charges(singles, np.array(evidence))
        pairs = _pairs(singles, evidence, self.arms)
        by_bin += [m.sums for m in gather([partition_of(pair) for pair in pairs], self.measures)]
        self.blocks: list[Block] = [*singles, *pairs]
        penalties = self._collect(by_bin)
        residual = sample.y - sum(self.measures.adjustment.predict(sample.X))
        grid = axes[0].binner if axes else None
        maxima = simulate_maxima(
            self.blocks, penalties, sample, residual, grid, appraiser.question.seed
        )  # type: ignore[arg-type]
        treated = self.arms - 1
        self.critical = np.full(self.arms, maxima.critical(allocation.family_rivals / treated**2))
        self.critical[0] = maxima.critical(allocation.family_gain / treated)

    def blankets(self) -> list[Candidate]:
        k = np.sqrt(2 * self.critical)
        found = [
            self.appraiser.appraise(
                blanket(self.appraiser.design.features, arm),
                Moments(self.whole),
                np.array([arm]),
                ndtr(-k),
                table=self.whole.added(0).added(0),
            )
            for arm in range(self.arms)
        ]
        return [replace(candidate, doubt=k[0] * candidate.stderr) for candidate in found]

    def search(self, base: int, budget: float | None) -> tuple[list[Candidate], float]:
        """The best certified rule to set against the blanket `base`, if any, and a ceiling.

        The ceiling bounds what any of the rules could gain over `base`. Only the truly best rule
        has to be covered for that, so it needs no correction for the size of the family.
        """
        if not len(self.penalty):
            return [], 0.0
        table = self.whole.added(0).added(0)
        cells = self.measures.cells(Moments(self.sums), "net", table=table)
        shares = self.sums.rows.sum(1) / table.rows
        k = np.sqrt(2 * (self.critical[0] + self.penalty.ravel()))
        gain, stderr, guarded, upper = np.zeros((4, self.arms, len(shares)))
        for arm in set(range(self.arms)) - {base}:
            contrast = effect_contrasts(cells, arm, base)
            testable, error = contrast.variance > 0, np.sqrt(contrast.variance)
            widen = contrast.guard.widest_margin if contrast.guard else np.asarray
            z = -ndtri(self.allocation.ceiling / (2 * self.arms))
            gain[arm] = shares * contrast.estimate
            stderr[arm] = np.where(testable, shares * error, np.inf)
            guarded[arm] = np.where(testable, shares * widen(k * error), np.inf)
            reach = widen((z + (z**3 + z) / (4 * contrast.df)) * error)
            upper[arm] = np.where(testable, gain[arm] + shares * reach, np.inf)
        ceiling = float(upper.max(0).reshape(-1, 2).sum(1).max())

        # Each side takes its best arm. Finalists are picked by Welch's bound and by a cautious one.
        gains_by_arm = shares * (cells.mean - cells.mean[:, :1]).T
        spends = shares * self.sums.mean("paid").T
        groups, actions = [], []
        for margin in (k * stderr, guarded):
            fraction = affordable(spends, budget)
            merit = discounted(gain, margin, gains_by_arm, fraction, base)
            merit[base] = 0
            lower = np.where(gain - margin > 0, merit, -np.inf)
            lower[base] = 0
            for by_arm in (merit, lower):
                choice, best = by_arm.argmax(0).reshape(-1, 2), by_arm.max(0).reshape(-1, 2)
                if base == 0:
                    choice = np.where(
                        best == best.max(1, keepdims=True),
                        choice,
                        choice * (choice != choice[:, ::-1]) * (lower.max(0).reshape(-1, 2) > 0),
                    )
                    best = best * (choice != 0)
                score = np.where(choice[:, 0] != choice[:, 1], best.sum(1), 0)
                top = np.argpartition(-score, min(_FINALISTS, len(score) - 1))[:_FINALISTS]
                top = top[score[top] > 0]
                groups.append(top)
                actions.append(choice[top])
        group, action = np.concatenate(groups), np.concatenate(actions)
        if not len(group):
            return [], ceiling

        sides = 2 * group[:, None] + np.arange(2)
        first, piece_shares = sides * self.arms, shares[sides]
        errors = np.sqrt(cells.variance)

        def levels(versus: int) -> np.ndarray:
            """Adding the two sides' bounds is one bound on their sum, at this level."""
            parts = (
                piece_shares
                * np.hypot(errors[sides, action], errors[sides, versus])
                * (action != versus)
            )
            reach = (np.sqrt(2 * (self.critical[versus] + self.penalty[group])) * parts).sum(1)
            return ndtr(-reach / np.hypot(*parts.T).clip(1e-300))

        units = float(self.whole.units.sum())
        over_nobody = gain_contrast(cells, first, piece_shares, action, 0, units)
        certified = over_nobody.estimate > over_nobody.margin(levels(0), 1)
        doubt = np.where(action == base, 0, (k * stderr)[action, sides]).sum(1)
        fraction = affordable(spends[action, sides].sum(1), budget)
        merit = discounted(gain[action, sides].sum(1), doubt, over_nobody.estimate, fraction, base)
        if not certified.any():
            return [], ceiling
        winner = int(np.where(certified, merit, -np.inf).argmax())
        block, at = self.origins[group[winner]]
        candidate = self.appraiser.appraise(
            rule_tree(self.blocks[block].tests(at), *action[winner]),
            Moments(self.sums[sides[winner]]),
            action[winner],
            np.array([levels(versus)[winner] for versus in range(self.arms)]),
            ndtr(-np.sqrt(2 * (self.critical[1] + self.penalty[group[winner]]))),
            table=table,
        )
        return [
            replace(candidate, doubt=np.full(self.arms, doubt[winner]), held_out=False)
        ], ceiling

    def _collect(self, by_bin: Sequence[Sums]) -> list[np.ndarray]:
        """Keep the groups that are large enough on both sides. Returns each block's penalties."""
        whole = self.whole.array[0]
        arrays, origins, penalties = [np.empty((0, 2, *whole.shape))], [np.empty((0, 2), int)], []
        for number, (block, sums) in enumerate(zip(self.blocks, by_bin, strict=True)):
            inside = block.totals(sums.array.reshape(len(sums.array), -1)).reshape(-1, *whole.shape)
            both = replace(sums, array=np.stack([inside, whole - inside], axis=1))
            large = both.rows.sum(2) >= MIN_SHARE * self.whole.rows.sum()
            large &= ((both.units >= MIN_UNITS) & (both.rows >= MIN_UNITS)).all(2)
            kept = large.all(1)
            charge = sum(self.charges[axis.name] for axis in block.axes)
            penalty = charge + block.is_long[:, None] * LONGER_PENALTY
            penalties.append(np.where(kept[:, None], penalty, np.inf))
            arrays.append(both.array[kept])
            origins.append(np.stack([np.full(kept.sum(), number), np.flatnonzero(kept)], axis=1))
        self.sums = replace(self.whole, array=np.concatenate(arrays).reshape(-1, *whole.shape))
        self.origins = np.concatenate(origins)
        self.penalty = np.concatenate([np.empty((0, 2)), *(p[p[:, 0] < np.inf] for p in penalties)])
        return penalties

    def _main_effect(self, single: Singles, detrended: Sums, sample: Rows) -> float:
        """The largest squared z of a group's gap in the outcome, other columns' trends removed.

        Arms are pooled by precision, which makes this gap uncorrelated with every effect.
        """
        whole = detrended.added(0)
        inside = single.totals(detrended.array.reshape(single.axis.size, -1))
        sides = [replace(whole, array=inside.reshape(-1, *whole.array.shape))]
        sides.append(replace(whole, array=whole.array - sides[0].array))
        large = np.all([(side.rows >= MIN_UNITS).all(1) for side in sides], axis=0)
        noise = whole.variance("detrended") * whole.units
        if not large.any() or not noise.all():
            return 0.0
        inner, outer = (side[large] for side in sides)
        precision = 1 / (noise * (1 / inner.units + 1 / outer.units))
        gap = ((inner.mean("detrended") - outer.mean("detrended")) * precision).sum(
            1
        ) / precision.sum(1)
        gap += self._own_trend(single, sample)[large]
        return float((gap**2 * precision.sum(1) - 4 * single.is_long[large]).max())

    def _own_trend(self, single: Singles, sample: Rows) -> np.ndarray:
        """The part of each group's gap that this column's linear term took out."""
        adjustment, axis = self.measures.adjustment, single.axis
        X = sample.X[:5000]
        own = adjustment.columns == axis.column
        trend = adjustment.only(own).predict(X)[0]
        cell = axis.tree.predict(X).astype(np.intp)
        by_bin = np.stack(
            [np.bincount(cell, v, axis.size) for v in (np.ones(len(X)), trend)], axis=1
        )
        inside = single.totals(by_bin)
        outside = by_bin.sum(0) - inside
        return inside[:, 1] / inside[:, 0].clip(1) - outside[:, 1] / outside[:, 0].clip(1)


def _charges(singles: Sequence[Singles], evidence: np.ndarray) -> dict[str, float]:
    """Each column's penalty. One that moves the outcome is likelier to move the effect too."""
    odds = 0.1 + expit((evidence - 8) / 2)
    return {s.axis.name: float(np.log(odds.sum() / o)) for s, o in zip(singles, odds, strict=True)}


def _pairs(singles: Sequence[Singles], evidence: Sequence[float], arms: int) -> list[Pairs]:
    ranked = [singles[j] for j in np.argsort(-np.array(evidence), kind="stable")]
    paired = [single for single in ranked if len(single.sides)][:MOST_PAIRED]
    while (
        sum(len(Pairs(*pair).is_long) for pair in combinations(paired, 2)) * arms > _MOST_PAIR_CELLS
    ):
        paired.pop()
    return [Pairs(*pair) for pair in combinations(sorted(paired, key=lambda s: s.axis.column), 2)]
