"""Binning, growing, boosting and imported models, beside the libraries' own."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from harness import Case, main

from liftproof.datasets import corner
from liftproof.table import Feature
from liftproof.trees import Binner, boost, from_model, grow_tree


def binned(data, X):
    binner = Binner.fit(X, [Feature(name) for name in data.features])
    return binner, binner.transform(X, n_jobs=1)


def tree_jobs(rows):
    from sklearn.tree import DecisionTreeRegressor

    data = corner(rows)
    X, peer = data.X, DecisionTreeRegressor(max_depth=6, min_samples_leaf=20)
    return {
        "liftproof": lambda: grow_tree(*binned(data, X), data.y, None, 6, 20).predict(X),
        "scikit-learn": lambda: peer.fit(X, data.y).predict(X),
    }


def boosting_jobs(rows):
    from sklearn.ensemble import HistGradientBoostingRegressor

    data = corner(rows)
    X, peer = data.X, HistGradientBoostingRegressor(max_iter=12, max_depth=3, early_stopping=False)
    jobs = {
        "liftproof": lambda: boost(*binned(data, X), data.y, n_trees=12).margin(X, n_jobs=1),
        "scikit-learn": lambda: peer.fit(X, data.y).predict(X),
    }
    if find_spec("lightgbm"):
        import lightgbm

        settings = {"max_depth": 3, "num_threads": 1, "verbose": -1}
        jobs["LightGBM"] = lambda: lightgbm.train(
            settings, lightgbm.Dataset(X, data.y), 12
        ).predict(X, num_threads=1)
    return jobs


def imported_jobs(library, rows):
    """The raw scores of 200 trees of depth 6, by each library's quickest call."""
    rng = np.random.default_rng(0)
    train, X = rng.standard_normal((5_000, 20)), rng.standard_normal((rows, 20))
    y = train[:, 0] + train[:, 1] * train[:, 2] + rng.standard_normal(5_000) > 0
    if library == "LightGBM":
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(n_estimators=200, max_depth=6, n_jobs=1, verbose=-1).fit(train, y)
        own = partial(model.booster_.predict, X, raw_score=True, num_threads=1)
    elif library == "XGBoost":
        from xgboost import XGBClassifier

        model = XGBClassifier(n_estimators=200, max_depth=6, n_jobs=1).fit(train, y)
        own = partial(model.get_booster().inplace_predict, X, predict_type="margin")
    elif library == "CatBoost":
        from catboost import CatBoostClassifier

        quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
        model = CatBoostClassifier(iterations=200, depth=6, **quiet).fit(train, y.astype(int))
        own = partial(model.predict, X, "RawFormulaVal", thread_count=1)
    else:
        from sklearn.ensemble import HistGradientBoostingClassifier

        model = HistGradientBoostingClassifier(max_iter=200, max_depth=6).fit(train, y)
        own = partial(model.decision_function, X)
    return {"liftproof": partial(from_model(model).margin, X), library: own}


LIBRARIES = [name for name in ("LightGBM", "XGBoost", "CatBoost") if find_spec(name.lower())]
CASES = [
    Case("tree of depth 6: bin, fit and predict", (2_500, 200_000), tree_jobs),
    Case("12 boosted trees: bin, fit and predict", (2_500, 200_000), boosting_jobs),
] + [
    Case(f"margin of a model from {name}", (1, 1_000, 100_000), partial(imported_jobs, name))
    for name in (*LIBRARIES, "scikit-learn")
]

if __name__ == "__main__":
    main(CASES)
