"""What a benchmark is made of, and how one is timed.

A `bench_*.py` module lists its `CASES`. Run one module directly, or all through `run.py`.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Job = Callable[[], object]

OURS = "liftproof"
TURNS = 8


@dataclass(frozen=True)
class Case:
    """`prepare(rows)` builds the input, untimed, and returns jobs by name.

    Ours is named "liftproof" and the others are peers. A peer that is not installed is left out.
    A job that must time itself, such as a peer in another language, returns `Seconds`.
    """

    name: str
    sizes: tuple[int, ...]
    prepare: Callable[[int], Mapping[str, Job]]


class Seconds(float):
    """A duration that a job measured for itself."""


def command(*arguments: object) -> Job:
    """A job that runs the command line in a fresh process."""
    return _python("-m", "liftproof", *arguments)


def script(code: str, *arguments: object) -> Job:
    """A command's peer: the script that a user would write instead, in a fresh process."""
    return _python("-c", code, *arguments)


def _python(*arguments: object) -> Job:
    line = [sys.executable, *map(str, arguments)]
    # Installed packages have their bytecode, so compiling it is no part of anyone's start-up.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return lambda: subprocess.run(line, check=True, capture_output=True, env=environment)


def cpu_seconds(job: Job) -> float:
    """CPU time of one call, child processes included."""

    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    before = used()
    result = job()
    return float(result) if isinstance(result, Seconds) else used() - before


def best_times(jobs: Mapping[str, Job], first: float) -> dict[str, float]:
    """Each job's best time, given that of our `first` call.

    The jobs take turns, so that a machine whose speed drifts favours none. A call so long that
    imports make no odds is not repeated.
    """
    times = {name: [first if name == OURS else cpu_seconds(job)] for name, job in jobs.items()}
    for _ in range(TURNS):
        for name, job in jobs.items():
            cold, *warm = times[name]
            turn: list[float] = []
            while cold < 15 and sum(warm) < 3 and len(turn) < 5 and sum(turn) < 0.2:
                turn.append(cpu_seconds(job))
            times[name] += turn
    return {name: min(found) for name, found in times.items()}


def main(cases: list[Case]) -> None:
    """Print the best time of each job, for the cases whose name holds the first argument."""
    for case in cases:
        if sys.argv[1:] and sys.argv[1] not in case.name:
            continue
        for rows in case.sizes:
            jobs = case.prepare(rows)
            peers = best_times(jobs, cpu_seconds(jobs[OURS]))
            ours = peers.pop(OURS)
            ratios = "".join(f"; {name} {t:.3g} s ({t / ours:.1f}x)" for name, t in peers.items())
            print(f"{case.name}, {rows:,} rows: {ours:.3g} s{ratios}", flush=True)
