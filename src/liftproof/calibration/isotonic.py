"""Calibrators that assume only that the outcome rises with the score."""

from typing import Any, Self

import numpy as np

from liftproof.calibration.base import Calibrator, choice
from liftproof.calibration.rows import Rows


class _Blocks(Calibrator):
    _state = ("block_mean_", "block_first_s_", "block_last_s_", "block_center_s_")

    def _fit(self, rows: Rows) -> None:
        from liftproof.calibration.blocks import pool

        columns = pool(rows.s, rows.y, rows.w, 1).T.copy()
        self.block_mean_, self.block_first_s_, self.block_last_s_, self.block_center_s_, _ = columns

    @classmethod
    def _restore(cls, params: dict[str, Any], state: dict[str, Any], model: Any) -> Self:
        check_blocks(*(state[name] for name in cls._state))
        return super()._restore(params, state, model)


class IsotonicCalibrator(_Blocks):
    """Isotonic regression: steps, or with "linear" a line through the middle of each step."""

    def __init__(self, interpolation: str = "none") -> None:
        self.interpolation = choice("interpolation", interpolation, ("none", "linear"))

    def _map(self, s: np.ndarray) -> np.ndarray:
        if self.interpolation == "none":
            return levels_at(s, self.block_first_s_, self.block_mean_, False)
        return levels_at(s, (self.block_first_s_ + self.block_last_s_) / 2, self.block_mean_, True)


class CenteredIsotonicCalibrator(_Blocks):
    """A line through each isotonic step at its mean score (Oron and Flournoy, 2017)."""

    def _map(self, s: np.ndarray) -> np.ndarray:
        return levels_at(s, self.block_center_s_, self.block_mean_, True)


def levels_at(s: np.ndarray, knots: np.ndarray, levels: np.ndarray, join: bool) -> np.ndarray:
    from liftproof.calibration.blocks import look_up

    return look_up(s, knots, levels, join)


def check_blocks(*columns: list[float]) -> None:
    """Stored blocks reach compiled code, which checks no index."""
    table = np.array(columns, float)
    if table.ndim != 2 or not table.size or not (np.diff(table) >= 0).all():
        raise ValueError("the blocks are not in order")
