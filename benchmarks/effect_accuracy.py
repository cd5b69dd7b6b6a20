"""Error against the true effect, and the reward of policy trees, beside peers on the same data.

Usage: effect_accuracy.py forest|learners|policy [DRAWS [ROWS]]
"""

import sys
import time

import numpy as np
from bench_curves import POLICIES, greedy_tree, policy_inputs, policytree
from bench_effects import MATCHED, NEW_ROWS, boosted_trees, installed_peers, lightgbm, our_learner
from grf_peer import RSCRIPT, run_grf

from liftproof import curves, effects
from liftproof.datasets import FOREST_DESIGNS, forest_design
from liftproof.wording import text_table

TREES = 500
LIGHTGBM = (15, 0.3, 3), (30, 0.3, 2), (30, 0.2, 3), (60, 0.3, 3), (120, 0.2, 4)


def draws(design, count, rows=4_000, new_rows=2_000):
    for seed in range(count):
        yield forest_design(design, rows, seed), forest_design(design, new_rows, 1_000 + seed)


def rmse(estimate, new):
    return np.sqrt(np.mean((estimate - new.effect) ** 2))


def forest_figures(design, data, new):
    known = None if design in "DE" else data.propensity
    forest = effects.CausalForest(TREES)
    forest.fit(data.X, data.y, data.treatment, control=0, propensity=known)
    theirs = run_grf(data, new.X, TREES, known)
    both = forest.predict(new.X, return_std=True), (theirs["effect"], theirs["stderr"])
    coverage = [np.mean(np.abs(effect - new.effect) < 1.96 * stderr) for effect, stderr in both]
    return [rmse(effect, new) for effect, _ in both] + coverage


def learner_figures(name, fit, model, pairs):
    """The mean error, and the CPU seconds for each data set."""
    fit(name, model, forest_design("A", 200), pairs[0][1].X[:5])
    start = time.process_time()
    errors = [rmse(fit(name, model, data, new.X), new) for data, new in pairs]
    return np.mean(errors), (time.process_time() - start) / len(pairs)


def compare_learners(name, pairs):
    models = {"scikit-learn": boosted_trees()} | {s: lightgbm(*s) for s in LIGHTGBM}
    found = {("liftproof", "default"): learner_figures(name, our_learner, None, pairs)}
    found["liftproof", "scikit-learn"] = learner_figures(name, our_learner, boosted_trees(), pairs)
    peers = {
        (who, label): learner_figures(name, fit, model, pairs)
        for who, fit in installed_peers().items()
        for label, model in models.items()
    }
    best = min((error for error, _ in peers.values()), default=0)
    enough = 1.1 * max(found["liftproof", "default"][0], best)
    matched = min(peers, key=lambda k: (max(peers[k][0], enough), peers[k][1]), default=None)
    rows = [
        (*map(str, key), f"{error:.3f}", f"{seconds:.3f}", "matched" * (key == matched))
        for key, (error, seconds) in (found | peers).items()
    ]
    print(text_table((f"{name}-learner", "model", "RMSE", "seconds", ""), rows, left=2), flush=True)


def policy_figures(kind):
    """The mean training reward of each package's tree."""
    X, rewards = policy_inputs(kind, 10_000)
    trees = (tree.fit(X, rewards) for tree in (curves.PolicyTree(2), greedy_tree()))
    earned = [rewards[np.arange(len(X)), tree.predict(X)].mean() for tree in trees]
    return [kind, *(f"{v:.4f}" for v in (*earned, (policytree(X, rewards) or [np.nan])[-1]))]


def show(header, results):
    means = {name: np.mean(figures, axis=0) for name, figures in results.items()}
    means["mean"] = np.mean(list(means.values()), axis=0)
    print(text_table(header, [[name, *(f"{v:.3f}" for v in row)] for name, row in means.items()]))


if __name__ == "__main__":
    count = int(sys.argv[2]) if sys.argv[2:] else 10
    if sys.argv[1:2] == ["learners"]:
        rows = int(sys.argv[3]) if sys.argv[3:] else 4_000
        pairs = [pair for design in "ABCDE" for pair in draws(design, count, rows, NEW_ROWS)]
        for name in MATCHED:
            compare_learners(name, pairs)
    elif sys.argv[1:2] == ["policy"]:
        header = "rewards", "liftproof", "EconML", "policytree"
        print(text_table(header, list(map(policy_figures, POLICIES))))
    elif RSCRIPT:
        results = {
            d: [forest_figures(d, *pair) for pair in draws(d, count)] for d in FOREST_DESIGNS
        }
        show(("design", "RMSE", "grf", "coverage", "grf"), results)
    else:
        sys.exit("Install R with grf, and put Rscript on PATH or in the RSCRIPT variable.")
