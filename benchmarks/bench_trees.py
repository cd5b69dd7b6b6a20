"""Binning, growing and boosting, beside scikit-learn and LightGBM."""

from importlib.util import find_spec

from harness import Case, main

from liftproof.datasets import corner
from liftproof.table import Feature
from liftproof.trees import Binner, boost, grow_tree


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


CASES = [
    Case("tree of depth 6: bin, fit and predict", (2_500, 200_000), tree_jobs),
    Case("12 boosted trees: bin, fit and predict", (2_500, 200_000), boosting_jobs),
]

if __name__ == "__main__":
    main(CASES)
