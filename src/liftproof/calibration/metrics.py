"""How well probabilities agree with 0/1 outcomes. Every mean is weighted."""

import math
from typing import Any, NamedTuple

import numpy as np

from liftproof.calibration import rows
from liftproof.calibration.logistic import fit_logistic, fit_shift, log_likelihood, logit
from liftproof.errors import InputError


class Spiegelhalter(NamedTuple):
    z: float
    pvalue: float


def checked(y: Any, p: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Outcomes, clipped probabilities, and weights that sum to 1."""
    p = rows.clipped_probabilities(p)
    y, w = rows.outcomes(y, len(p)), rows.weights(sample_weight, len(p))
    return y, p, w / w.sum()


def log_loss(y: Any, p: Any, *, sample_weight: Any = None) -> float:
    y, p, w = checked(y, p, sample_weight)
    return -float(w @ log_likelihood(logit(p), y))


def brier_score(y: Any, p: Any, *, sample_weight: Any = None) -> float:
    y, p, w = checked(y, p, sample_weight)
    return float(w @ (y - p) ** 2)


def calibration_intercept(y: Any, p: Any, *, sample_weight: Any = None) -> float:
    """The logit offset that would bring the mean probability to the event rate. Ideally 0."""
    y, p, w = checked(y, p, sample_weight)
    rows.both_classes(y)
    return fit_shift(logit(p), w, float(w @ y))[0]


def calibration_slope(y: Any, p: Any, *, sample_weight: Any = None) -> float:
    """The slope of the outcome on logit(p). Ideally 1, and less for overconfident scores."""
    y, p, w = checked(y, p, sample_weight)
    rows.both_classes(y)
    return fit_logistic([logit(p)], y, w * len(w))[0][1]


def spiegelhalter(y: Any, p: Any, *, sample_weight: Any = None) -> Spiegelhalter:
    """Spiegelhalter's (1986) test that the Brier score is what calibrated scores would give."""
    y, p, w = checked(y, p, sample_weight)
    lever = w * (1 - 2 * p)
    spread = math.sqrt(lever**2 @ (p * (1 - p)))
    z = float(lever @ (y - p)) / spread if spread else 0.0
    return Spiegelhalter(z, math.erfc(abs(z) / math.sqrt(2)))


def expected_calibration_error(
    y: Any, p: Any, *, sample_weight: Any = None, n_bins: int = 15
) -> float:
    """The mean gap between probability and event rate, over bins of equal count."""
    y, p, w = checked(y, p, sample_weight)
    return float(abs(np.bincount(quantile_bins(p, n_bins), w * (p - y))).sum())


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Each value's bin, with no bin empty. A value on an edge goes up, so ties stay together."""
    if n_bins < 1:
        raise InputError(f"n_bins is {n_bins}. Give 1 or more.")
    edges = np.quantile(values, np.linspace(0, 1, min(n_bins, len(values)) + 1)[1:-1])
    bins = np.searchsorted(edges, values, side="right")
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]
