"""What the charts of curves share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from liftproof.charts import Chart, Series
from liftproof.estimate import Estimate


def banded(
    label: str,
    x: np.ndarray,
    y: np.ndarray,
    errors: np.ndarray | None,
    level: float | None,
    style: Literal["line", "points"] = "line",
) -> Series:
    """A series with pointwise intervals, if it has `errors` and a `level` is asked for."""
    if errors is None or level is None:
        return Series(label, x, y, style=style)
    margin = Estimate(0.0, 1.0).interval(level)[1] * errors
    return Series(label, x, y, y - margin, y + margin, style)


def overlaid(charts: Sequence[Chart]) -> Chart:
    """The curves of several charts, and the references of the first."""
    curves = [s for chart in charts for s in chart.series if s.style != "reference"]
    references = [s for s in charts[0].series if s.style == "reference"]
    return replace(charts[0], series=(*curves, *references))
