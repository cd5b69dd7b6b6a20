"""Compiled kernels on disk, each run in a process of its own."""

import os
import subprocess
import sys

CALLEE = """
from liftproof.compiled import kernel

@kernel
def step(x):
    return x + {}
"""
CALLER = """
import numpy as np
from liftproof.callee import step
from liftproof.compiled import kernel

@kernel
def stepped(x):
    return np.full(2, step(x))
"""
RUN = """
import sys, liftproof
liftproof.__path__.append(sys.argv[1])
from liftproof.caller import stepped
print(stepped(1)[0], sum(stepped.stats.cache_hits.values()))
"""


def test_a_kernel_is_reused_until_one_that_it_calls_changes(tmp_path):
    def result_and_hits():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        line = [sys.executable, "-c", RUN, tmp_path]
        return subprocess.check_output(line, text=True, env=environment).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert [result_and_hits(), result_and_hits()] == [["2", "0"], ["2", "1"]]
    (tmp_path / "callee.py").write_text(CALLEE.format(5))
    assert result_and_hits() == ["6", "0"]
