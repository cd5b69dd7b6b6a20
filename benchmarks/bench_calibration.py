"""Calibrators beside probcal's and scikit-learn's, each from probabilities to probabilities."""

from functools import partial

import numpy as np
import probcal
from harness import Case, main
from scipy.special import expit, logit
from sklearn.calibration import _SigmoidCalibration, _TemperatureScaling
from sklearn.isotonic import IsotonicRegression

from liftproof import calibration


class OnLogits:
    """scikit-learn's parametric calibrators take margins."""

    def __init__(self, inner):
        self.inner = inner()

    def fit(self, s, y):
        self.inner.fit(logit(s), y)
        return self

    def predict_proba(self, s):
        return self.inner.predict(logit(s))


class Isotonic(IsotonicRegression):
    def predict_proba(self, s):
        return self.predict(s)


SCIKIT_LEARN = {
    "Platt": partial(OnLogits, _SigmoidCalibration),
    "Temperature": partial(OnLogits, _TemperatureScaling),
    "Beta": None,
    "Isotonic": partial(Isotonic, out_of_bounds="clip"),
    "CenteredIsotonic": None,
}


def jobs(method, action, rows):
    rng = np.random.default_rng(0)
    z = rng.normal(-1, 1.5, rows)
    s, y = expit(z), (rng.random(rows) < expit(0.7 * z - 0.3)).astype(int)
    makers = {
        "liftproof": getattr(calibration, f"{method}Calibrator"),
        "probcal": getattr(probcal, f"{method}Calibrator"),
        "scikit-learn": SCIKIT_LEARN[method],
    }
    models = {name: make() for name, make in makers.items() if make}
    if action == "fit":
        return {name: partial(model.fit, s, y) for name, model in models.items()}
    return {name: partial(model.fit(s, y).predict_proba, s) for name, model in models.items()}


CASES = [
    Case(f"{method} calibration, {action}", (1_000, 1_000_000), partial(jobs, method, action))
    for method in SCIKIT_LEARN
    for action in ("fit", "predict")
]

if __name__ == "__main__":
    main(CASES)
