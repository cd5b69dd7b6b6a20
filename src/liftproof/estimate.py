"""A number with its standard error."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from liftproof.errors import InputError
from liftproof.stored import plain
from liftproof.wording import number


def normal_critical(level: float) -> float:
    """How many standard errors a two-sided interval reaches each way."""
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a share between 0 and 1, such as 0.95.")
    return NormalDist().inv_cdf((1 + level) / 2)


@dataclass(frozen=True, repr=False)
class Estimate:
    """An estimate with a pointwise normal interval. `stderr` is None where none was computed."""

    estimate: float
    stderr: float | None

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        if self.stderr is None:
            raise InputError("This estimate has no standard error. Use n_bootstrap of 2 or more.")
        margin = normal_critical(level) * self.stderr
        return self.estimate - margin, self.estimate + margin

    def __float__(self) -> float:
        return float(self.estimate)

    def __repr__(self) -> str:
        if self.stderr is None:
            return number(self.estimate, 4)
        low, high = self.interval()
        return f"{number(self.estimate, 4)} (95% interval {number(low)} to {number(high)})"

    def to_dict(self) -> dict[str, Any]:
        return plain({"estimate": self.estimate, "stderr": self.stderr})
