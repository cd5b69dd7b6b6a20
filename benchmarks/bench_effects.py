"""The causal forest beside grf, and the meta-learners beside EconML and CausalML."""

from functools import cache, partial
from importlib.util import find_spec

from grf_peer import RSCRIPT, run_grf
from harness import Case, Seconds, main
from sklearn.linear_model import LogisticRegression

from liftproof import effects
from liftproof.datasets import forest_design

NEW_ROWS = 10_000
SIZES = 4_000, 50_000
FOLDS = 2  # EconML's default, and the quickest.

# LightGBM's trees, rate and depth at each size, from `effect_accuracy.py learners`: the quickest
# with which a peer comes within a tenth of our default's error, or else of the peers' least error.
MATCHED = {
    "S": ((60, 0.3, 3), (60, 0.3, 3)),
    "T": ((30, 0.3, 2), (30, 0.2, 3)),
    "X": ((15, 0.3, 3), (30, 0.2, 3)),
    "DR": ((15, 0.3, 3), (30, 0.3, 2)),
    "R": ((15, 0.3, 3), (30, 0.3, 2)),
}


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


def lightgbm(trees, rate, depth):
    from lightgbm import LGBMRegressor

    quick = {"max_bin": 63, "force_col_wise": True, "n_jobs": 1, "verbose": -1}
    return LGBMRegressor(n_estimators=trees, learning_rate=rate, max_depth=depth, **quick)


def our_learner(name, model, data, new):
    """With no model, every setting is the default."""
    extra = {}
    if model is not None and name not in "ST":
        extra = {"propensity_model": LogisticRegression(), "n_folds": FOLDS}
    learner = getattr(effects, f"{name}Learner")(model, n_jobs=1, **extra)
    return learner.fit(data.X, data.y, data.treatment).predict(new)


def econml_learner(name, model, data, new):
    from econml import dml, dr, metalearners

    chance, folds = LogisticRegression(), {"cv": FOLDS, "random_state": 0}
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


def causalml_learner(name, model, data, new):
    """It is handed a logistic propensity, since its own is a slow grid search."""
    from causalml.inference import meta

    X, folds = data.X, {"n_fold": FOLDS, "random_state": 0} if name == "R" else {}
    learner = getattr(meta, f"Base{name}Regressor")(model, **folds)
    learner.cv_n_jobs = 1  # Its R-learner would otherwise work in processes that go untimed.
    if name in "ST":
        learner.fit(X, data.treatment, data.y)
        return learner.predict(new)[:, 0]
    chance = LogisticRegression().fit(X, data.treatment).predict_proba
    learner.fit(X, data.treatment, data.y, p=chance(X)[:, 1], **{"seed": 0} if name == "DR" else {})
    return learner.predict(new, p=chance(new)[:, 1] if name == "X" else None)[:, 0]


def installed_peers():
    peers = {"EconML": econml_learner, "CausalML": causalml_learner}
    return {name: fit for name, fit in peers.items() if find_spec(name.lower())}


def same_model_jobs(name, rows):
    data, new = forest_design("B", rows), forest_design("B", NEW_ROWS, 1).X
    fits = {"liftproof": our_learner, **installed_peers()}
    return {who: partial(fit, name, boosted_trees(), data, new) for who, fit in fits.items()}


def default_model_jobs(name, rows):
    """One draw of each of five designs."""
    pairs = [(forest_design(d, rows), forest_design(d, NEW_ROWS, 1).X) for d in "ABCDE"]

    def job(fit, model):
        return lambda: [fit(name, model, *pair) for pair in pairs]

    jobs = {"liftproof": job(our_learner, None)}
    for who, fit in installed_peers().items():
        jobs[f"{who} on LightGBM"] = job(fit, lightgbm(*MATCHED[name][SIZES.index(rows)]))
    return jobs


CASES = [
    Case("causal forest: fit", (4_000, 100_000), partial(forest_jobs, "C", False)),
    Case("causal forest: predict 10,000 rows", (4_000, 100_000), partial(forest_jobs, "C", True)),
    Case("causal forest: fit three arms", (4_000,), partial(forest_jobs, "M", False)),
    *(Case(f"{n}-learner, default model", SIZES, partial(default_model_jobs, n)) for n in MATCHED),
    *(Case(f"{n}-learner, same base model", SIZES, partial(same_model_jobs, n)) for n in MATCHED),
]

if __name__ == "__main__":
    main(CASES)
