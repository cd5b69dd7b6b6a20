"""The causal forest beside grf, and the meta-learners beside EconML with the same base model."""

from functools import cache, partial
from importlib.util import find_spec

from grf_peer import RSCRIPT, run_grf
from harness import Case, Seconds, main

from liftproof import effects
from liftproof.datasets import forest_design

NEW_ROWS = 10_000


def forest_inputs(design, rows):
    """With 200 trees or more, grf's centering forest is its usual quarter of the main one."""
    columns, trees = (10, 500) if rows <= 10_000 else (20, 200)
    new = forest_design(design, NEW_ROWS, 1, p=columns).X
    return forest_design(design, rows, p=columns), new, trees


@cache
def grf_seconds(design, rows):
    data, new, trees = forest_inputs(design, rows)
    return run_grf(data, new, trees, data.propensity)["seconds"]


def forest_jobs(design, predicting, rows):
    data, new, trees = forest_inputs(design, rows)
    forest, X = effects.CausalForest(trees, n_jobs=1), data.X

    def fit():  # grf's fit includes the out-of-bag predictions.
        forest.fit(X, data.y, data.treatment, control=0, propensity=data.propensity).predict()

    jobs = {"liftproof": fit}
    if predicting:
        fit()
        jobs["liftproof"] = lambda: forest.predict(new)
    if RSCRIPT:
        jobs["grf"] = lambda: Seconds(grf_seconds(design, rows)[int(predicting)])
    return jobs


def boosted_trees():
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(
        max_iter=60, max_depth=3, early_stopping=False, random_state=0
    )


def our_learner(name, data, new):
    from sklearn.linear_model import LogisticRegression

    extra = {} if name in "ST" else {"propensity_model": LogisticRegression()}
    learner = getattr(effects, f"{name}Learner")(boosted_trees(), **extra)
    return learner.fit(data.X, data.y, data.treatment, control=0).predict(new)


def econml_learner(name, data, new):
    from econml import dml, dr, metalearners
    from sklearn.linear_model import LogisticRegression

    model, chance, folds = boosted_trees(), LogisticRegression(), {"cv": 5, "random_state": 0}
    learner = {
        "S": lambda: metalearners.SLearner(overall_model=model),
        "T": lambda: metalearners.TLearner(models=model),
        "X": lambda: metalearners.XLearner(models=model, propensity_model=chance),
        "DR": lambda: dr.DRLearner(
            model_propensity=chance, model_regression=model, model_final=model, **folds
        ),
        "R": lambda: dml.NonParamDML(
            model_y=model, model_t=chance, model_final=model, discrete_treatment=True, **folds
        ),
    }[name]()
    learner.fit(data.y, data.treatment, X=data.X)
    return learner.effect(new)


def learner_jobs(name, rows):
    data, new = forest_design("B", rows), forest_design("B", NEW_ROWS, 1).X
    jobs = {"liftproof": partial(our_learner, name, data, new)}
    if find_spec("econml"):
        jobs["EconML"] = partial(econml_learner, name, data, new)
    default = getattr(effects, f"{name}Learner")(n_jobs=1)
    jobs["our default model"] = lambda: default.fit(data.X, data.y, data.treatment).predict(new)
    return jobs


CASES = [
    Case("causal forest: fit", (4_000, 100_000), partial(forest_jobs, "C", False)),
    Case("causal forest: predict 10,000 rows", (4_000, 100_000), partial(forest_jobs, "C", True)),
    Case("causal forest: fit three arms", (4_000,), partial(forest_jobs, "M", False)),
    *(
        Case(f"{name}-learner", (4_000, 50_000), partial(learner_jobs, name))
        for name in ("S", "T", "X", "DR", "R")
    ),
]

if __name__ == "__main__":
    main(CASES)
