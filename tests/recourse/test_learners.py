"""Recourse on liftproof's own models."""

import itertools

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestRegressor

import liftproof as lp
from liftproof.recourse import Explainer, Freeze, Grid, Range, Target, check_certificate

RNG, N = np.random.default_rng(0), 4000
X = pd.DataFrame(
    {"a": RNG.normal(size=N), "b": RNG.integers(0, 9, N), "zone": RNG.choice([*"uvw"], N)}
)
ARM = RNG.integers(2, size=N)
Y = ARM * (X.a / 2 + (X.b > 4) - (X.zone == "v")) + X.b / 9 + RNG.normal(size=N) / 2
X.loc[::9, "a"] = np.nan


@pytest.mark.parametrize(
    "base",
    [None, LGBMClassifier(n_estimators=20, verbose=-1), RandomForestRegressor(5, max_depth=5)],
    ids=["default", "classifier", "forest"],
)
def test_t_learner_against_brute_force(base):
    learner = lp.effects.TLearner(base).fit(X, Y > 0.5, ARM)
    limits = [Grid("a", 0.25), Range("a", -5, 5), Range("b", 0, 8)]
    explainer, cost = Explainer(learner, X, limits), np.quantile(learner.predict(X), 0.8)
    cost += 1e-7
    for x in X.head(10).to_dict("records"):
        moves = [x["a"], *([] if np.isnan(x["a"]) else np.arange(-5, 5.1, 0.25))]
        every = pd.DataFrame(itertools.product(moves, range(9), "uvw"), columns=X.columns)
        distance = sum(abs(every[n] - x[n]).fillna(0) / explainer.scales[n] for n in "ab")
        distance += every.zone != x["zone"]
        least = distance.to_numpy()[learner.predict(every) >= cost].min(initial=np.inf)
        result = explainer.explain(x, Target.raw(">=", cost))
        assert result.lower_bound == pytest.approx(least)
        assert result.row is None or learner.predict(result.row)[0] == pytest.approx(
            result.score_raw
        )
    assert check_certificate(explainer.certificate(result), learner, resolve=True) == []


def test_a_linear_term_puts_its_column_on_a_grid():
    learner = lp.effects.TLearner().fit(X, Y, ARM)
    explainer = Explainer(learner, X, [Freeze("b")])
    assert Grid("a", 0.02) in explainer.constraints
    for result in explainer.explain_batch(X[1:9], Target.raw(">=", 1)):
        assert result.status == "optimal"
        assert learner.predict(result.row | result.rounded)[0] >= 1
    assert check_certificate(explainer.certificate(result), learner, resolve=True) == []


def test_policies():
    tree = lp.curves.PolicyTree(2).fit(X, lp.effects.ipw_scores(Y, ARM)[:, None] * [0, 1])
    data = X.assign(arm=ARM, y=Y, noise=RNG.normal(size=N))
    study = lp.analyze(
        data, treatment="arm", control=0, outcome="y", features=[*X, "noise"], cost=0.2
    )
    for model, policy, limits in ((tree, tree, []), (study, study.policy, [Freeze("noise")])):
        results = Explainer(model, data, limits).explain_batch(data[1:9], Target.action())
        after = policy.predict(pd.DataFrame([result.row for result in results]))
        assert (after != policy.predict(data[1:9])).all()
        assert [result.action for result in results] == list(after)
