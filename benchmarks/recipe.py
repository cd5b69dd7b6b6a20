"""The published recipe, in scikit-learn alone."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor


class TwoBoosters:
    """The recipe's effect model. Text columns arrive as codes, and are declared as categories."""

    def __init__(self, categories=None):
        self.categories = categories

    def fit(self, X, y, treatment):
        settings = {"max_depth": 3, "learning_rate": 0.05, "max_iter": 200, "random_state": 0}
        settings |= {"early_stopping": False, "categorical_features": self.categories}
        self.models_ = [
            HistGradientBoostingRegressor(**settings).fit(X[treatment == arm], y[treatment == arm])
            for arm in (0, 1)
        ]
        return self

    def predict(self, X):
        return self.models_[1].predict(X) - self.models_[0].predict(X)


def distilled(X, y, treated):
    """A tree that imitates two boosted models."""
    effects = TwoBoosters().fit(X, y, treated).predict(X)
    return DecisionTreeRegressor(min_samples_leaf=0.05, random_state=0).fit(X, effects)


def recipe(X, y, treated):
    """That tree from half the rows, and each node's arm summaries on the others."""
    training = np.random.default_rng(0).random(len(y)) < 0.5
    tree = distilled(X[training], y[training], treated[training])
    paths, y, treated = tree.decision_path(X[~training]).T, y[~training], treated[~training]
    return [paths @ (y**power * (treated == arm)) for arm in (0, 1) for power in (0, 1, 2)]
