"""The uplift in each slice of a ranking."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from liftproof.charts import Chart, Charted, Series
from liftproof.curves.drawing import banded
from liftproof.curves.ranking import TREATED, Experiment, Ranking, arm_means, curve_slope
from liftproof.errors import InputError, check_whole
from liftproof.estimate import Estimate
from liftproof.stored import plain_fields
from liftproof.wording import number, text_table

MAX_BINS = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class UpliftBins(Charted):
    """One entry per bin, best first. NaN marks a bin with too few rows of an arm.

    `weighted_average` weights the uplift of the estimable bins by their treated rows.
    """

    n_treated: np.ndarray
    n_control: np.ndarray
    mean_treated: np.ndarray
    mean_control: np.ndarray
    uplift: np.ndarray
    stderr: np.ndarray
    weighted_average: Estimate

    def chart(self, label: str = "model", level: float | None = 0.95) -> Chart:
        bins = np.flatnonzero(~np.isnan(self.stderr))
        points = banded(label, bins + 1.0, self.uplift[bins], self.stderr[bins], level, "points")
        ends, average = np.array([0.5, len(self.uplift) + 0.5]), self.weighted_average.estimate
        line = Series("average", ends, np.full(2, average), style="reference")
        return Chart("Uplift by bin", "Bin, best first", "Treated less control", (points, line))

    def plot(self, ax: Any = None, label: str = "model", level: float | None = 0.95) -> Any:
        return self.chart(label, level).plot(ax)

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)

    def __repr__(self) -> str:
        header = ("bin", "treated", "control", "treated mean", "control mean", "uplift")
        columns = (self.n_treated, self.n_control, self.mean_treated, self.mean_control)
        rows = [
            (j + 1, *("" if math.isnan(c[j]) else number(c[j], 4) for c in columns), self._shown(j))
            for j in range(len(self.uplift))
        ]
        return f"{text_table(header, rows)}\nWeighted average: {self.weighted_average!r}"

    def _shown(self, j: int) -> str:
        if math.isnan(self.stderr[j]):
            return "not estimable"
        return repr(Estimate(self.uplift[j], self.stderr[j]))


def uplift_bins(y: Any, treatment: Any, score: Any, bins: int = 10, **design: Any) -> UpliftBins:
    """Cut the ranking into equal bins. Rows tied across an edge are shared between its sides."""
    ranking = Experiment.of(y, treatment, **design).ranked_by(score)
    rows = len(ranking.order)
    bins = check_whole("bins", bins, 1, min(rows, MAX_BINS))
    edges = np.arange(bins + 1) * (rows // bins) + np.minimum(np.arange(bins + 1), rows % bins)
    spans = list(pairwise(edges.tolist()))
    counts, means, errors = map(np.array, zip(*(_bin(ranking, *s) for s in spans), strict=True))
    uplift = means[:, 0] - means[:, 1]
    estimable = np.flatnonzero(~np.isnan(uplift))
    if not len(estimable):
        raise InputError("No bin holds both a treated and a control row. Ask for fewer bins.")
    average = _weighted_average(ranking, [spans[j] for j in estimable], uplift[estimable])
    return UpliftBins(counts[:, 0], counts[:, 1], means[:, 0], means[:, 1], uplift, errors, average)


def _bin(ranking: Ranking, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, float]:
    rows, shares = ranking.shares(start, stop)
    data, members = ranking.experiment, ranking.order[rows]
    counts = np.bincount(~data.treated[members], shares, 2)
    sums = ranking.terms[:, rows] @ shares
    influence = shares * (curve_slope(sums, "lift") @ ranking.terms[:, rows])
    if data.clusters is not None:
        influence = np.bincount(data.clusters[members], influence)
    error = float(np.linalg.norm(influence)) if counts.min() >= 2 else math.nan
    return counts, np.where(counts > 0, arm_means(sums), np.nan), error


def _weighted_average(
    ranking: Ranking, spans: list[tuple[int, int]], uplift: np.ndarray
) -> Estimate:
    sums = np.array([ranking.sums_between(*span) for span in spans])
    treated = sums[:, TREATED].sum()
    average = float(sums[:, TREATED] @ uplift / treated)
    influence = np.zeros(len(ranking.order))
    for span, within in zip(spans, sums, strict=True):
        rows, shares = ranking.shares(*span)
        slope = curve_slope(within, "qini")
        slope[TREATED] -= average
        # Bins keep their size, so a row counts only by how it differs from the others in its bin.
        pull = slope @ ranking.terms[:, rows] - slope @ within / (span[1] - span[0])
        influence[rows] += shares * pull / treated
    return ranking.experiment.estimate(average, lambda: ranking.unranked(influence)).plain()
