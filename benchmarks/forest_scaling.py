"""How a forest's fit grows with rows and shrinks with threads. Run it on an idle machine.

Usage: forest_scaling.py threads|rows
"""

import resource
import sys
import time

from liftproof.datasets import forest_design
from liftproof.effects import CausalForest


def seconds(data, threads, clock):
    forest = CausalForest(200, n_jobs=threads)
    start = clock()
    columns = {name: data.data[name] for name in data.features}
    forest.fit(columns, data.y, data.treatment, propensity=0.5).predict()
    return clock() - start


if __name__ == "__main__":
    seconds(forest_design("C", 1_000), 1, time.process_time)
    if sys.argv[1:] == ["rows"]:
        for rows in 100_000, 1_000_000:
            used = seconds(forest_design("C", rows, p=20), 1, time.process_time)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            print(f"{rows:,} x 20, 200 trees: {used:.1f} CPU s, peak {peak:.2f} GiB (on Linux)")
    else:
        data = forest_design("C", 100_000, p=20)
        one, two = (min(seconds(data, k, time.perf_counter) for _ in range(3)) for k in (1, 2))
        print(f"100,000 x 20, 200 trees: {one:.2f} s, and {one / two:.2f}x faster on two threads")
