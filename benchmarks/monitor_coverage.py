"""How often the calibration monitor ever raises a false alarm, or ever loses a true offset."""

import numpy as np
from scipy.special import expit

from liftproof.calibration import CalibrationMonitor


def path(rng, batches, size, offset):
    monitor = CalibrationMonitor()
    logits = rng.normal(-2, 1, (batches, size))
    return [monitor.update(rng.random(size) < expit(z + offset), expit(z)) for z in logits]


def covers(step, offset):
    return step.delta_ci is not None and step.delta_ci[0] <= offset <= step.delta_ci[1]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for runs, batches, size in [(500, 24, 200), (200, 24, 2_000)]:
        alarms = np.mean([path(rng, batches, size, 0)[-1].alarm for _ in range(runs)])
        offsets = rng.uniform(-1, 1, runs)
        covered = np.mean([all(covers(s, d) for s in path(rng, batches, size, d)) for d in offsets])
        print(f"{runs} runs of {batches} x {size} rows: alarms {alarms:.1%}, covered {covered:.1%}")
