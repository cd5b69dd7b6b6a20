"""One model and its constraints, ready to give the cheapest plan that the real model accepts."""

import copy
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liftproof.recourse.cells import Cells, Prices
from liftproof.recourse.layout import LEFT, lay_out
from liftproof.recourse.search import IMPOSSIBLE, Found, Options, Workspace, cheapest
from liftproof.recourse.subject import Subject
from liftproof.recourse.targets import Goal, Interval, Reading
from liftproof.recourse.walks import score_at, scores_after_moves

RETRIES = 10


class Solution(NamedTuple):
    """`margin` is how far the raw interval was narrowed after the real model refused a plan."""

    found: Found
    reading: Reading | None = None
    margin: float = 0.0


class Solver:
    def __init__(self, subject: Subject, cells: Cells) -> None:
        self.subject, self.cells = subject, cells
        self.trees, self.conditions = lay_out(subject, cells)
        self.space = Workspace(self.trees, self.conditions)
        self.tolerance = 1e-11 * subject.magnitude + 1e-200
        # Compile now, so that no row's time limit pays for it.
        self.search(
            cells.prices(np.zeros(len(subject.features)), 0).cost,
            (-math.inf, math.inf),
            Options(),
            math.inf,
        )

    def for_row(self, x: np.ndarray) -> "Solver":
        """A solver whose linear terms are exact at the values of `x` too."""
        if not self.subject.slopes:
            return self
        stairs, value = self.subject.stairs[0].ensemble, self.trees.value.copy()
        first = len(self.trees.nodes) - stairs.n_nodes
        for slope, root, tree in zip(self.subject.slopes, stairs.roots, stairs.trees, strict=True):
            leaf = self.trees.nodes[first + root + tree.apply(x[None])[0], LEFT]
            value[leaf] = slope.at(x[slope.column])
        solver = copy.copy(self)
        solver.trees = self.trees._replace(value=value)
        return solver

    def search(
        self, cost: np.ndarray, interval: Interval, options: Options, deadline: float
    ) -> Found:
        return cheapest(
            self.trees,
            self.conditions,
            self.space,
            cost,
            interval,
            self.tolerance,
            options,
            deadline,
        )

    def score(self, point: np.ndarray) -> float:
        walk = self.space.stack.walk
        return score_at(self.trees, point, walk.leaves, walk.sums)

    def scores_after_moves(self, x: np.ndarray) -> np.ndarray:
        """The raw score if one column alone moved, for each entry."""
        walk = self.space.stack.walk
        scores_after_moves(self.trees, self.conditions, self.cells.locate(x), walk)
        return walk.after[self.cells.cell]

    def keeps_links(self, plan: np.ndarray) -> bool:
        values = self.subject.values(plan) if self.cells.limits.links else {}
        return all(link.holds(values, values) for link in self.cells.limits.links)

    def solve(
        self, x: np.ndarray, goal: Goal, options: Options, frozen: Sequence[int] = ()
    ) -> Solution:
        deadline = time.monotonic() + options.time_limit
        prices = self.cells.prices(x, options.sparsity_weight, frozen)
        parts = [
            self._accepted(x, goal, prices, interval, options, frozen, deadline)
            for interval in goal.intervals(x)
        ] or [Solution(IMPOSSIBLE)]
        best = min(parts, key=lambda part: part.found.cost)
        bound, nodes = min(p.found.bound for p in parts), sum(p.found.nodes for p in parts)
        return best._replace(found=best.found._replace(bound=bound, nodes=nodes))

    def _accepted(
        self,
        x: np.ndarray,
        goal: Goal,
        prices: Prices,
        interval: Interval,
        options: Options,
        frozen: Sequence[int],
        deadline: float,
    ) -> Solution:
        """Search a hair wider than the target, and step past each plan that the real model refuses.

        The model sums in its own order and precision, so it alone can judge a plan on the edge.
        """
        lo, hi = interval[0] - self.subject.rounding, interval[1] + self.subject.rounding
        step, nodes = max(4 * self.tolerance, self.subject.rounding / 20), 0
        for _ in range(RETRIES):
            found = self.search(prices.cost, (lo, hi), options, deadline)
            if found.plan is not None:
                score = self.score(found.plan)
                found = found._replace(plan=self.cells.row_at(found.plan, prices))
            if found.plan is not None and not self.keeps_links(found.plan):
                from liftproof.recourse.linked import cheapest_linked

                found = cheapest_linked(self, x, (lo, hi), options, frozen, deadline, found)
                score = (
                    math.nan if found.plan is None else self.score(self.cells.locate(found.plan))
                )
                step = max(step, 2e-6)  # The tolerance of the MILP solver.
            nodes += found.nodes
            margin = max([0.0, *(gap for gap in (lo - interval[0], interval[1] - hi) if gap > 0)])
            if found.plan is None:
                return Solution(found._replace(nodes=nodes), None, margin)
            reading = goal.read(x, found.plan, score)
            if reading.meets:
                return Solution(found._replace(nodes=nodes), reading, margin)
            if min(score - lo, hi - score) > 1e-5 * (1 + self.subject.magnitude):
                break  # This is no matter of rounding: the calibrator's inverse is wrong.
            if score - lo < hi - score:
                lo = max(lo, score) + step
            else:
                hi = min(hi, score) - step
            step *= 2
        return Solution(Found(None, math.inf, 0.0, nodes), None, math.inf)
