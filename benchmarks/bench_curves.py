"""Curves and policy trees, beside grf, policytree, maq, scikit-uplift, CausalML and EconML.

R's packages are found through Rscript, on the PATH or in the RSCRIPT variable. maq is the Python
binding of grf-labs/maq; the PyPI package of that name is unrelated.
"""

import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from grf_peer import RSCRIPT
from harness import Case, Seconds, command, main, script

from liftproof import curves

FOLDER = tempfile.TemporaryDirectory()
GRF_RATE = """
scores <- rnorm({rows}); priority <- rnorm({rows})
cat(sum(system.time(rank_average_treatment_effect.fit(scores, priority, R = 200))[1:2]))
"""
POLICYTREE = """
X <- as.matrix(read.table("{folder}/X")); G <- as.matrix(read.table("{folder}/rewards"))
step <- ceiling(nrow(X) / 255)
used <- system.time(tree <- policy_tree(X, G, 2, split.step = step, verbose = FALSE))
cat(sum(used[1:2]), mean(G[cbind(seq_len(nrow(X)), predict(tree, X))]))
"""
# Only the figures: the command also gives their intervals and tests, and uses 500 replicates.
EVALUATE = """
import sys
import pandas as pd
from sklift import metrics

frame = pd.read_csv(sys.argv[1])
y, w, names = frame.y.to_numpy(), frame.w.to_numpy(), ["score", "rival"]
for name in names:
    given = y, frame[name].to_numpy(), w
    print(metrics.uplift_auc_score(*given), metrics.qini_auc_score(*given))
    print(metrics.uplift_at_k(*given, "overall"), metrics.uplift_curve(*given)[1].max())
if sys.argv[2:]:
    from maq import MAQ, get_ipw_scores

    scores, found = get_ipw_scores(y, w), []
    for effect, targeted in *((frame[name].to_numpy(), True) for name in names), (scores, False):
        curve = MAQ(1, target_with_covariates=targeted, n_bootstrap=200, n_threads=1)
        found.append(curve.fit(effect, float(sys.argv[3]), scores))
        print([curve.average_gain(spend) for spend in (0.1, 0.25, 0.5, 1)])
    print([found[a].difference_gain(found[b], 0.25) for a, b in ((0, 1), (0, 2), (1, 2))])
"""


def in_r(package, code=""):
    """The numbers that `code` prints, or None where the package is not installed."""
    if not RSCRIPT:
        return None
    done = subprocess.run(
        [RSCRIPT, "-e", f"library({package})", "-e", code.strip() or "cat()"], capture_output=True
    )
    return None if done.returncode else [float(word) for word in done.stdout.split()]


def rate(rows):
    scores, priority = np.random.default_rng(0).normal(size=(2, rows))
    jobs = {"liftproof": lambda: curves.rate(scores, priority).stderr}
    if in_r("grf") is not None:
        jobs["grf"] = lambda: Seconds(*in_r("grf", GRF_RATE.format(rows=rows)))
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


def metric(ours, sklift, causalml, rows):
    """Our function, scikit-uplift's name and options, and CausalML's name if it has a match."""
    frame = experiment(rows)
    y, treated, score = (frame[name].to_numpy() for name in frame)
    jobs = {"liftproof": lambda: ours(y, treated, score)}
    with suppress(ImportError):
        from sklift import metrics

        jobs["scikit-uplift"] = partial(getattr(metrics, sklift[0]), y, score, treated, **sklift[1])
    if causalml and find_spec("causalml"):
        from causalml import metrics

        jobs["CausalML"] = partial(getattr(metrics, causalml), frame)
    return jobs


METRICS = {
    "Qini coefficient": (curves.qini_coefficient, ("qini_auc_score", {}), "qini_score"),
    "AUUC": (partial(curves.auuc, normalize=True), ("uplift_auc_score", {}), "auuc_score"),
    "Gain curve": (lambda *a: curves.gain_curve(*a).value, ("uplift_curve", {}), "get_cumgain"),
    "Qini curve": (lambda *a: curves.qini_curve(*a).value, ("qini_curve", {}), "get_qini"),
    "Uplift at k": (curves.uplift_at_k, ("uplift_at_k", {"strategy": "overall"}), None),
    "Uplift at k, by group": (
        partial(curves.uplift_at_k, by_group=True),
        ("uplift_at_k", {"strategy": "by_group"}),
        None,
    ),
    "Uplift by bin": (curves.uplift_bins, ("uplift_by_percentile", {"std": True}), None),
}


def policy_inputs(kind, rows):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(rows, 20)), rng.normal(size=rows)
    if kind == "five actions":
        return X, 0.5 * X[:, 3:8] + rng.normal(size=(rows, 5))
    signal = {"an interaction": np.sign(X[:, 0] * X[:, 1]) + 0.2 * X[:, 2], "pure noise": 0}[kind]
    return X, np.column_stack([np.zeros(rows), signal + noise])


def greedy_tree():
    from econml.policy import PolicyTree

    return PolicyTree(max_depth=2, honest=False)


def policytree(X, rewards):
    """Its seconds and mean reward, with about as many cuts a column as ours."""
    for name, values in {"X": X, "rewards": rewards}.items():
        np.savetxt(Path(FOLDER.name, name), values)
    return in_r("policytree", POLICYTREE.format(folder=Path(FOLDER.name).as_posix()))


def policy_tree(kind, rows):
    X, rewards = policy_inputs(kind, rows)
    jobs = {"liftproof": lambda: curves.PolicyTree(2).fit(X, rewards)}
    if find_spec("econml"):
        jobs["EconML (greedy)"] = lambda: greedy_tree().fit(X, rewards)
    if rows <= 10_000 and in_r("policytree") is not None:
        jobs["policytree"] = lambda: Seconds(policytree(X, rewards)[0])
    return jobs


def evaluate(rows, *options):
    file = Path(FOLDER.name) / f"{rows}.csv"
    experiment(rows).assign(rival=lambda f: f.score.round()).to_csv(file, index=False)
    columns = "--treatment", "w", "--outcome", "y", "--score", "score,rival"
    jobs = {"liftproof": command("evaluate", file, *columns, *options)}
    if find_spec("sklift") and find_spec("maq"):
        peer = "pandas, scikit-uplift and maq" if options else "pandas and scikit-uplift"
        jobs[peer] = script(EVALUATE, file, *options)
    return jobs


SIZES = 10_000, 1_000_000
POLICIES = "an interaction", "pure noise", "five actions"
CASES = [
    Case("RATE, 200 replicates", (5_000, 100_000), rate),
    Case("Budget path, 5 arms", (5_000, 200_000), lambda rows: path(rows, 0)),
    Case("Budget path, 5 arms, 200 replicates", (5_000, 200_000), lambda rows: path(rows, 200)),
    *(Case(name, SIZES, partial(metric, *calls)) for name, calls in METRICS.items()),
    *(
        Case(f"Policy tree of depth 2, 20 columns, {k}", SIZES, partial(policy_tree, k))
        for k in POLICIES
    ),
    Case("liftproof evaluate, 2 scores", SIZES, evaluate),
    Case("liftproof evaluate with costs", SIZES, lambda n: evaluate(n, "--cost", 1)),
]

if __name__ == "__main__":
    main(CASES)
