"""Where a chart's marks go, in percent of its frame. Text is left to HTML, so that it reflows."""

import math
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from liftproof.charts import Chart, Series
from liftproof.wording import number

_MOST_POINTS = 400
_DASHES = ("6 4", "2 3", "10 3 2 3", "14 4", "1 6", "4 2")


@dataclass(frozen=True)
class Scale:
    """A linear axis that ends on round ticks."""

    ticks: tuple[float, ...]

    @classmethod
    def over(cls, values: np.ndarray) -> "Scale":
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        if not high - low > 1e-9 * max(abs(low), abs(high)):
            low, high = low - (abs(low) or 1) * (low != 0), high + (abs(high) or 1)
        power = 10.0 ** math.floor(math.log10((high - low) / 4))
        step = next(m * power for m in (1, 2, 2.5, 5, 10) if (high - low) / (m * power) <= 4)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(tuple(k * step for k in range(first, last + 1)))

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(100 * min(max(share, 0.0), 1.0), 2)

    def labelled(self, factor: float = 1) -> list[tuple[float, str]]:
        return [(self.at(tick), number(factor * tick, 4)) for tick in self.ticks]


@dataclass(frozen=True)
class Mark:
    """One series: SVG points for its line and band, or (x, y, low, high) for each of its dots."""

    label: str
    colour: str
    dashes: str
    line: str
    band: str
    dots: list[tuple[float, ...]]


@dataclass(frozen=True)
class Drawing:
    chart: Chart
    x: Scale
    y: Scale
    marks: list[Mark]

    @classmethod
    def of(cls, chart: Chart) -> "Drawing":
        heights = [v for s in chart.series for v in (s.y, s.low, s.high) if v is not None]
        x = Scale.over(np.concatenate([series.x for series in chart.series]))
        y, dashes = Scale.over(np.concatenate(heights)), cycle(_DASHES)
        marks = [
            _mark(series, colour, next(dashes) if series.style == "reference" else "", x, y)
            for series, colour in zip(chart.series, chart.colours(), strict=True)
        ]
        return cls(chart, x, y, marks)


def _mark(series: Series, colour: str, dashes: str, x: Scale, y: Scale) -> Mark:
    low, high = (series.y if edge is None else edge for edge in (series.low, series.high))
    table = np.column_stack([series.x, series.y, low, high])
    table = table[np.isfinite(table).all(1)]
    if len(table) > _MOST_POINTS:
        table = table[np.linspace(0, len(table) - 1, _MOST_POINTS).astype(int)]
    points = [(x.at(row[0]), *map(y.at, row[1:])) for row in table.tolist()]
    if series.style == "points":
        return Mark(series.label, colour, "", "", "", points)

    def path(column: int, order: int = 1) -> str:
        return " ".join(f"{point[0]},{100 - point[column]:.2f}" for point in points[::order])

    band = "" if series.low is None else f"{path(2)} {path(3, -1)}"
    return Mark(series.label, colour, dashes, path(1), band, [])
