"""The logistic function, and the maximum-likelihood fits that are built on it."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

RIDGE = 1e-6
_CHUNK = 2**14  # Rows whose temporaries stay in the processor's cache.


def chunks(length: int, size: int = _CHUNK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def sigmoid(z: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-z))


def logit(p: np.ndarray) -> np.ndarray:
    return np.log(p / (1 - p))


def log_likelihood(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's y ln p + (1 - y) ln(1 - p), where z is the logit of p."""
    return y * z - np.maximum(z, 0) - np.log(1 + np.exp(-abs(z)))


def fit_logistic(
    columns: Sequence[np.ndarray], y: np.ndarray, w: np.ndarray, quiet: bool = False
) -> tuple[list[float], bool]:
    """The intercept and slopes of a weighted logistic regression, and whether they converged.

    Where the classes separate there is no maximum, and a small ridge keeps the slopes finite.
    """
    total = w.sum()
    w = w / total
    design, basis = _whitened(columns, w)
    rate = min(max(float(w @ y), 1e-12), 1 - 1e-12)
    start = math.log(rate / (1 - rate)) * (design @ w)
    if len(y) > 4 * _CHUNK:
        # A thinned fit lands so near the answer that three passes over all rows finish it.
        thin = slice(None, None, len(y) // _CHUNK)
        near, found = _newton(design[:, thin].copy(), y[thin], w[thin] / w[thin].sum(), start)
        start = near if found else start
    beta, converged = _newton(design, y, w, start)
    if not converged:
        if not quiet:
            warnings.warn(
                "The scores separate the two outcomes, so the calibrated probabilities are "
                "extreme. Calibrate on more rows, which the model was not trained on.",
                stacklevel=4,
            )
        beta, converged = _newton(design, y, w, start, RIDGE / total * basis.T @ basis)
    return (basis @ beta).tolist(), converged


def _whitened(columns: Sequence[np.ndarray], w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal design without redundant directions, and the way back from its basis."""
    centred = np.ones((len(columns) + 1, len(w)))
    uncentre = np.eye(len(centred))
    for j, column in enumerate(columns, 1):
        uncentre[0, j] = -(w @ column)
        np.add(column, uncentre[0, j], out=centred[j])
    gram = sum((centred[:, rows] * w[rows]) @ centred[:, rows].T for rows in chunks(len(w)))
    spread, axes = np.linalg.eigh(gram)
    kept = spread > 1e-13 * spread[-1]
    axes = axes[:, kept] / np.sqrt(spread[kept])
    return axes.T @ centred, uncentre @ axes


def _newton(
    design: np.ndarray,
    y: np.ndarray,
    w: np.ndarray,
    beta: np.ndarray,
    penalty: np.ndarray | None = None,
) -> tuple[np.ndarray, bool]:
    ridge = np.zeros((len(beta), len(beta))) if penalty is None else penalty

    def measure(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, hessian = beta @ ridge @ beta / 2, ridge @ beta, ridge.copy()
        for rows in chunks(len(y)):
            x = design[:, rows]
            z = beta @ x
            p = sigmoid(z)
            loss -= w[rows] @ log_likelihood(z, y[rows])
            gradient += x @ (w[rows] * (p - y[rows]))
            hessian += (x * (w[rows] * p * (1 - p))) @ x.T
        return loss, gradient, hessian

    loss, gradient, hessian = measure(beta)
    for _ in range(200):
        curvature, axes = np.linalg.eigh(hessian)
        # Along a direction that separates the classes, the curvature dies away.
        if curvature[0] <= (1e-13 if penalty is None else 0):
            break
        step = axes @ (gradient @ axes / curvature)
        if abs(step).max() < 1e-6 * (1 + abs(beta).max()):
            return beta - step, True
        for _ in range(60):
            trial = measure(beta - step)
            if trial[0] <= loss + 1e-14:
                break
            step /= 2
        beta, (loss, gradient, hessian) = beta - step, trial
    return beta, False


def fit_scale(z: np.ndarray, y: np.ndarray, w: np.ndarray, least: float) -> tuple[float, bool]:
    """The u in [least, 1e6] at which sigmoid(u z) fits best, and whether it lies inside."""

    def score(u: float) -> tuple[float, float]:
        value = slope = 0.0
        for rows in chunks(len(z)):
            p, wz = sigmoid(u * z[rows]), w[rows] * z[rows]
            value += wz @ (p - y[rows])
            slope += (wz * z[rows]) @ (p * (1 - p))
        return value, slope

    return _rising_root(score, least, 1e6, 1.0)


def fit_shift(z: np.ndarray, w: np.ndarray, mean: float) -> tuple[float, bool]:
    """The d in [-40, 40] that gives sigmoid(z + d) this mean, and whether it lies inside."""

    def excess(d: float) -> tuple[float, float]:
        value = slope = 0.0
        for rows in chunks(len(z)):
            p = sigmoid(z[rows] + d)
            value += w[rows] @ (p - mean)
            slope += w[rows] @ (p * (1 - p))
        return value, slope

    return _rising_root(excess, -40.0, 40.0, 0.0)


def _rising_root(
    function: Callable[[float], tuple[float, float]], low: float, high: float, x: float
) -> tuple[float, bool]:
    """Newton's method inside a bracket. Without a root, the end where the function is smaller."""
    value, slope = function(x)
    if value >= 0 and function(low)[0] >= 0:
        return low, False
    if value <= 0 and function(high)[0] <= 0:
        return high, False
    stride = high - low
    for _ in range(200):
        low, high = (x, high) if value < 0 else (low, x)
        step = value / slope if slope > 0 else math.inf
        if abs(step) <= 1e-8 * max(abs(x), 1e-3):
            return float(x - step), True
        if not low < x - step < high or abs(step) > stride:
            step = x - (low + high) / 2
        x, stride = x - step, abs(step)
        value, slope = function(x)
    return float(x), True
