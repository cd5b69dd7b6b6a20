import numpy as np
import pytest
from scipy.special import expit

from liftproof import InputError
from liftproof import calibration as cal


def stream(seed, batches, size, offset=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    z = rng.normal(-1.5, 1, (batches, size))
    return list(zip(rng.random(z.shape) < expit(slope * z + offset), expit(z), strict=True))


def watch(batches):
    monitor = cal.CalibrationMonitor()
    return [monitor.update(y, p) for y, p in batches]


def test_false_alarms_are_rare():
    assert np.mean([watch(stream(seed, 10, 60))[-1].alarm for seed in range(150)]) <= 0.05


@pytest.mark.parametrize(("size", "runs"), [(60, 150), (4000, 20)])
def test_an_offset_between_grid_points_is_covered(size, runs):
    def covered(step):
        return step.delta_ci is not None and step.delta_ci[0] <= 0.4125 <= step.delta_ci[1]

    paths = [watch(stream(seed, 8, size, 0.4125)) for seed in range(runs)]
    assert np.mean([all(map(covered, path)) for path in paths]) >= 0.95


def test_an_interval_narrower_than_the_grid_survives():
    monitor = cal.CalibrationMonitor(delta_ci_grid=(-3, 3, 25))
    low, high = [monitor.update(y, p) for y, p in stream(0, 30, 2000, 0.12)][-1].delta_ci
    assert 0 < low < 0.12 < high < 0.25


def test_drift_raises_an_alarm_that_stays():
    steps = watch(stream(0, 3, 500, 0.8) + stream(1, 20, 500, -0.5))
    assert all(step.alarm for step in steps[2:])
    low, high = steps[2].delta_ci
    assert (steps[2].half_width, steps[2].safe_buffer) == ((high - low) / 2, high)
    with pytest.raises(InputError, match="No constant offset"):
        _ = steps[-1].safe_buffer
    last = watch(stream(0, 6, 500, -0.6, slope=0.4))[-1]
    assert last.e_shape > 20 * last.e_offset


def test_resuming_changes_nothing():
    batches = [([0, 0], [0.1, 0.2]), *stream(0, 6, 9000, 1.0)]
    monitor = cal.CalibrationMonitor()
    for y, p in batches:
        monitor = cal.CalibrationMonitor.from_json(monitor.to_json())
        monitor.update(y, p)
    assert monitor.steps_ == watch(batches)
    assert monitor.steps_[-1].e_global == np.inf
    assert [ax.get_yscale() for ax in monitor.plot()] == ["log", "linear"]
