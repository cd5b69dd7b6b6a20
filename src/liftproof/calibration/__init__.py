"""Calibrators, their exact inverses, and a monitor that may be read at any time."""

from liftproof.calibration.base import Calibrator, from_dict, from_json
from liftproof.calibration.chain import Chain, LogitOffset
from liftproof.calibration.comparison import METHODS, Comparison, compare
from liftproof.calibration.effects import EffectCalibrator
from liftproof.calibration.inverse import UnattainableTargetError
from liftproof.calibration.isotonic import CenteredIsotonicCalibrator, IsotonicCalibrator
from liftproof.calibration.metrics import (
    brier_score,
    calibration_intercept,
    calibration_slope,
    expected_calibration_error,
    log_loss,
    spiegelhalter,
)
from liftproof.calibration.monitor import CalibrationMonitor, MonitorStep
from liftproof.calibration.parametric import BetaCalibrator, PlattCalibrator, TemperatureCalibrator
from liftproof.calibration.reliability import Reliability, effect_reliability, reliability
from liftproof.calibration.wrappers import CalibratedModel, CalibratedScorecard, calibrate_scorecard
from liftproof.lazy import lazy_names

__all__ = [
    "METHODS",
    "BetaCalibrator",
    "CalibratedClassifier",
    "CalibratedModel",
    "CalibratedScorecard",
    "CalibrationMonitor",
    "Calibrator",
    "CenteredIsotonicCalibrator",
    "Chain",
    "Comparison",
    "EffectCalibrator",
    "IsotonicCalibrator",
    "LogitOffset",
    "MonitorStep",
    "PlattCalibrator",
    "Reliability",
    "TemperatureCalibrator",
    "UnattainableTargetError",
    "brier_score",
    "calibrate_scorecard",
    "calibration_intercept",
    "calibration_slope",
    "compare",
    "effect_reliability",
    "expected_calibration_error",
    "from_dict",
    "from_json",
    "log_loss",
    "reliability",
    "spiegelhalter",
]

# The one name that needs scikit-learn.
__getattr__, __dir__ = lazy_names(globals(), {"CalibratedClassifier": "classifier"})
