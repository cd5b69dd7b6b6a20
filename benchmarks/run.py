"""Time every public feature, beside its peers. This makes the table in docs/performance.md.

    python benchmarks/run.py [PART OF A NAME ...]

Each case and size runs in a fresh process on one thread. Peers that are not installed are left out;
grf, maq and policytree need Rscript on the PATH or in RSCRIPT.
"""

import json
import os
import resource
import subprocess
import sys
from importlib import import_module
from math import log10
from pathlib import Path

from harness import OURS, best_times, cpu_seconds

ONE_THREAD = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
HEADER = (
    "Job",
    "Rows",
    "First call, s",
    "Warm, s",
    "Peak MiB",
    "Growth",
    "Fastest peer, s",
    "Ratio",
)


def measure(module, position, rows):
    """Ours runs before its peers, so that the peak memory is ours and the input's."""
    jobs = import_module(module).CASES[int(position)].prepare(int(rows))
    cold = cpu_seconds(jobs[OURS])
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    peers = best_times(jobs, cold)
    warm = peers.pop(OURS)
    print(json.dumps({"cold": cold, "warm": warm, "peak": peak / 1024, "peers": peers}))


def row(name, rows, found, smaller):
    """Growth is the factor in time for each tenfold of rows, from the size before."""
    growth = peer = ratio = ""
    if smaller:
        growth = f"{(found['warm'] / smaller[1]) ** (1 / log10(rows / smaller[0])):.1f}x"
    if found["peers"]:
        best = min(found["peers"], key=found["peers"].get)
        peer, ratio = (
            f"{best} {found['peers'][best]:.3g}",
            f"{found['peers'][best] / found['warm']:.1f}x",
        )
    times = (f"{found['cold']:.3g}", f"{found['warm']:.3g}", f"{found['peak']:,.0f}")
    return name, f"{rows:,}" if rows else "", *times, growth, peer, ratio


def main(parts):
    environment = os.environ | dict.fromkeys(ONE_THREAD, "1") | {"LIFTPROOF_QUIET": "1"}
    print(f"| {' | '.join(HEADER)} |\n|---{'|---:' * (len(HEADER) - 1)}|")
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        for position, case in enumerate(import_module(path.stem).CASES):
            if parts and not any(part in f"{path.stem} {case.name}" for part in parts):
                continue
            smaller = None
            for rows in case.sizes:
                line = [sys.executable, __file__, "--one", path.stem, str(position), str(rows)]
                found = json.loads(subprocess.check_output(line, env=environment).splitlines()[-1])
                print(f"| {' | '.join(row(case.name, rows, found, smaller))} |", flush=True)
                smaller = rows, found["warm"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(*sys.argv[2:])
    else:
        main(sys.argv[1:])
