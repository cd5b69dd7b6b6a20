"""Curves and policy trees, beside grf, maq, scikit-uplift, CausalML and EconML.

grf is found through Rscript, on the PATH or in the RSCRIPT variable. maq is the Python binding of
grf-labs/maq; the PyPI package of that name is unrelated.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, Seconds, command, main

from liftproof import curves

FOLDER = tempfile.TemporaryDirectory()
GRF_RATE = """
scores <- rnorm({rows}); priority <- rnorm({rows})
cat(sum(system.time(grf::rank_average_treatment_effect.fit(scores, priority, R = 200))[1:2]))
"""


def rate(rows):
    scores, priority = np.random.default_rng(0).normal(size=(2, rows))
    jobs = {"liftproof": lambda: curves.rate(scores, priority).stderr}
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")

    def run(code):
        line = [rscript, "-e", f"library(grf); {code}"]
        return subprocess.run(line, capture_output=True, text=True)

    if rscript and run("").returncode == 0:
        jobs["grf"] = lambda: Seconds(run(GRF_RATE.format(rows=rows)).stdout)
    return jobs


def path(rows, replicates):
    rng = np.random.default_rng(0)
    effect, scores = rng.normal(size=(2, rows, 5))
    cost, spends = rng.uniform(0.05, 1.05, (rows, 5)), np.linspace(0, 0.5, 200)

    def ours():
        curve = curves.budget_curve(effect, cost, scores, replicates)
        return [gain.stderr for gain in curve.gains(spends)] if replicates else curve.knots

    jobs = {"liftproof": ours}
    with suppress(ImportError):
        from maq import MAQ

        jobs["maq"] = lambda: MAQ(n_bootstrap=replicates, n_threads=1).fit(effect, cost, scores)
    return jobs


def experiment(rows):
    rng = np.random.default_rng(0)
    score, treated = rng.normal(size=rows), rng.integers(0, 2, rows)
    y = (rng.random(rows) < 0.2 + 0.1 * treated * (score > 0)).astype(int)
    return pd.DataFrame({"y": y, "w": treated, "score": score})


def qini(rows):
    frame = experiment(rows)
    y, treated, score = (frame[name].to_numpy() for name in frame)
    jobs = {"liftproof": lambda: curves.qini_coefficient(y, treated, score)}
    with suppress(ImportError):
        from sklift.metrics import qini_auc_score

        jobs["scikit-uplift"] = lambda: qini_auc_score(y, score, treated)
    with suppress(ImportError):
        from causalml.metrics import qini_score

        jobs["CausalML"] = lambda: qini_score(frame)
    return jobs


def policy_tree(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    gain = np.sign(X[:, 0] * X[:, 1]) + 0.2 * X[:, 2] + rng.normal(size=rows)
    rewards = np.column_stack([np.zeros(rows), gain])
    jobs = {"liftproof": lambda: curves.PolicyTree(2).fit(X, rewards)}
    with suppress(ImportError):
        from econml.policy import PolicyTree

        jobs["EconML (greedy)"] = lambda: PolicyTree(max_depth=2, honest=False).fit(X, rewards)
    return jobs


def evaluate(rows, *options):
    file = Path(FOLDER.name) / f"{rows}.csv"
    experiment(rows).assign(rival=lambda f: f.score.round()).to_csv(file, index=False)
    columns = "--treatment", "w", "--outcome", "y", "--score", "score,rival"
    return {"liftproof": command("evaluate", file, *columns, *options)}


CASES = [
    Case("RATE, 200 replicates", (5_000, 100_000), rate),
    Case("Budget path, 5 arms", (5_000, 200_000), lambda rows: path(rows, 0)),
    Case("Budget path, 5 arms, 200 replicates", (5_000, 200_000), lambda rows: path(rows, 200)),
    Case("Qini coefficient", (10_000, 1_000_000), qini),
    Case("Policy tree of depth 2, 20 columns", (10_000, 1_000_000), policy_tree),
    Case("liftproof evaluate, 2 scores", (10_000, 1_000_000), evaluate),
    Case("liftproof evaluate with costs", (10_000, 1_000_000), lambda n: evaluate(n, "--cost", 1)),
]

if __name__ == "__main__":
    main(CASES)
