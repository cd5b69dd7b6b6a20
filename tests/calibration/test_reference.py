"""Agreement with the values that probcal 0.4.0 gives."""

import json

import numpy as np
import pytest

from liftproof import calibration as cal

CLASSES = {
    "platt": cal.PlattCalibrator,
    "temperature": cal.TemperatureCalibrator,
    "beta": cal.BetaCalibrator,
    "isotonic": cal.IsotonicCalibrator,
    "centered_isotonic": cal.CenteredIsotonicCalibrator,
    "offset": cal.LogitOffset,
}


@pytest.fixture
def cases(shared):
    stored = json.loads((shared / "reference/calibration/probcal.json").read_text())["cases"]

    def of_kind(kind):
        chosen = [case for case in stored if case["inputs"]["kind"] == kind]
        assert chosen
        return [(case["name"], case["inputs"], case["expected"]) for case in chosen]

    return of_kind


def close(value):
    return pytest.approx(value, abs=1e-6, rel=0)


def test_calibrators(cases):
    for name, given, expected in cases("calibrator"):
        first = CLASSES[given["method"]](**given["params"])
        chain = cal.Chain([first, *(cal.LogitOffset(**offset) for offset in given["offsets"])])
        chain.fit(given["s"], given["y"], given["w"])
        for key, value in expected["params"].items():
            assert getattr(chain if key == "delta" else first, f"{key}_") == close(value), name
        fitted = chain if given["offsets"] else first
        assert fitted.predict_proba(given["grid"]) == close(expected["predict"]), name
        for query, answer in zip(given["queries"], expected["inverse"], strict=True):
            if answer == "unattainable":
                with pytest.raises(cal.UnattainableTargetError):
                    fitted.interval_inverse(**query)
            else:
                assert fitted.interval_inverse(**query) == close([*map(float, answer)]), name


def test_metrics(cases):
    metrics = {
        "log_loss": cal.log_loss,
        "brier": cal.brier_score,
        "intercept": cal.calibration_intercept,
        "slope": cal.calibration_slope,
        "spiegelhalter_z": lambda *data, **weights: cal.spiegelhalter(*data, **weights).z,
        "ece": cal.expected_calibration_error,
    }
    for name, given, expected in cases("metrics"):
        for key, value in expected.items():
            found = metrics[key](given["y"], given["s"], sample_weight=given["w"])
            assert found == close(value), (name, key)


def test_monitor(cases):
    for name, given, expected in cases("monitor"):
        monitor = cal.CalibrationMonitor(given["alpha"])
        y, p = (np.reshape(given[key], (-1, given["batch_size"])) for key in "yp")
        for k, step in enumerate(map(monitor.update, y, p)):
            for key, values in expected.items():
                wanted = pytest.approx(values[k], rel=1e-6) if key[:2] == "e_" else close(values[k])
                assert getattr(step, key) == wanted, (name, key, k)
