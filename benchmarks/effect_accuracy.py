"""Error against the true effect, beside grf and EconML on the same data.

Usage: effect_accuracy.py forest|learners [DRAWS]
"""

import sys

import numpy as np
from bench_effects import econml_learner, our_learner
from grf_peer import RSCRIPT, run_grf

from liftproof import effects
from liftproof.datasets import FOREST_DESIGNS, forest_design
from liftproof.wording import text_table

TREES = 500


def draws(design, count):
    for seed in range(count):
        yield forest_design(design, 4_000, seed), forest_design(design, 2_000, 1_000 + seed)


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


def learner_figures(name, data, new):
    default = getattr(effects, f"{name}Learner")().fit(data.X, data.y, data.treatment)
    found = (
        our_learner(name, data, new.X),
        econml_learner(name, data, new.X),
        default.predict(new.X),
    )
    return [rmse(estimate, new) for estimate in found]


def show(header, results):
    means = {name: np.mean(figures, axis=0) for name, figures in results.items()}
    means["mean"] = np.mean(list(means.values()), axis=0)
    print(text_table(header, [[name, *(f"{v:.3f}" for v in row)] for name, row in means.items()]))


if __name__ == "__main__":
    count = int(sys.argv[2]) if sys.argv[2:] else 10
    if sys.argv[1:2] == ["learners"]:
        pairs = [pair for design in "ABCDE" for pair in draws(design, count)]
        names = ("S", "T", "X", "DR", "R")
        results = {name: [learner_figures(name, *pair) for pair in pairs] for name in names}
        show(("learner", "RMSE", "EconML", "our default model"), results)
    elif RSCRIPT:
        results = {
            d: [forest_figures(d, *pair) for pair in draws(d, count)] for d in FOREST_DESIGNS
        }
        show(("design", "RMSE", "grf", "coverage", "grf"), results)
    else:
        sys.exit("Install R with grf, and put Rscript on PATH or in the RSCRIPT variable.")
