from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression


class Scorecard:
    def __init__(self, model, rounded=False):
        self.model, self.rounded = model, rounded

    def predict_proba(self, X):
        return self.model.predict_proba(X)

    def score(self, X):
        points = 500 - 30 * logit(self.predict_proba(X)[:, 1])
        return points.round() if self.rounded else points

    def table(self, style):
        return self.model.coef_.tolist()


@pytest.fixture(scope="session")
def data():
    """Overconfident scores `s`, and a model fitted to other rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    z = X @ [1.0, -0.7, 0.3] - 0.8
    y = (rng.random(len(z)) < expit(z)).astype(int)
    model = LogisticRegression(C=0.01).fit(X[:1000], y[:1000])
    s = expit(1.7 * z + 0.4)
    return SimpleNamespace(X=X[1000:], y=y[1000:], s=s[1000:], model=model, Scorecard=Scorecard)
