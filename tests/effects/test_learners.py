import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from liftproof import InputError
from liftproof.datasets import forest_design
from liftproof.effects import (
    BoostedRegressor,
    CausalForest,
    DRLearner,
    RLearner,
    SLearner,
    TLearner,
    XLearner,
)
from liftproof.effects.crossfit import Fitter, assign_folds
from liftproof.effects.experiment import Experiment
from liftproof.table import read_table

LEARNERS = [SLearner, TLearner, XLearner, DRLearner, RLearner]
MODELS = [*(learner() for learner in LEARNERS), CausalForest(100)]


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def messy(n=4_000):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n))
    X = pd.DataFrame({"x": x, "region": rng.choice(["n", "s", "w", None], n), "flag": x > 0})
    effect = (2.0 * X.x.isna() + (X.region == "s")).to_numpy()
    treated = rng.integers(0, 2, n)
    return X, treated * effect + np.nan_to_num(x) + rng.normal(size=n), treated, effect


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_several_named_arms(model):
    data = forest_design("M", 6_000)
    arms = np.array(["none", "mail", "call"])[data.treatment]
    model = clone(model).fit(read_table(data.X), data.y, arms, control="none")
    assert model.arms_ == ("call", "mail")
    assert rmse(model.predict(data.X), data.effect[:, ::-1]) < 0.25


@pytest.mark.parametrize(
    "model",
    [*MODELS, *(learner(make_pipeline(StandardScaler(), Ridge())) for learner in LEARNERS[1:])],
    ids=lambda model: repr(model)[:20],
)
def test_raw_columns_need_no_encoding(model):
    X, y, treated, effect = messy()
    model = clone(model).fit(X, y, treated, sample_weight=np.full(len(y), 2))
    assert rmse(model.predict(X[["flag", "region", "x"]]), effect) < 0.25
    assert np.isfinite(model.predict({"x": None, "region": "new", "flag": None})).all()
    assert model.feature_names_in_.tolist() == ["x", "region", "flag"]
    with pytest.raises(InputError, match="region"):
        model.predict(X[["x", "flag"]])


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_unequal_shares_create_no_effect(model, known):
    rng = np.random.default_rng(1)
    rich = rng.random(8_000) < 0.5
    chance = np.where(rich, 0.5, 0.1)
    X, y, treated = np.c_[rich, rng.random(8_000)], rng.normal(5 * rich), rng.random(8_000) < chance
    model = clone(model).fit(X, y, treated, propensity=chance if known else None)
    assert abs(model.predict(X).mean()) < 0.1


@pytest.mark.parametrize("learner", LEARNERS)
def test_classifiers_give_chances_and_refuse_amounts(learner):
    rng = np.random.default_rng(2)
    X, treated = rng.normal(size=(6_000, 2)), rng.integers(0, 2, 6_000)
    y = rng.random(6_000) < 0.3 + 0.2 * treated
    model = learner(LogisticRegression()).fit(X, y, treated)
    assert rmse(model.predict(X), 0.2) < 0.05
    with pytest.raises(InputError, match="Give a regressor"):
        model.fit(X, y * 9.5, treated)


@pytest.mark.parametrize("learner", LEARNERS)
def test_reruns_and_threads_agree(learner):
    data = forest_design("M", 900)
    for base in None, DecisionTreeRegressor(max_features=2):
        models = (learner(base, n_jobs=threads) for threads in (1, 3))
        one, three = (m.fit(data.X, data.y, data.treatment, control=0) for m in models)
        np.testing.assert_array_equal(one.predict(data.X), three.predict(data.X))


@pytest.mark.parametrize("rows", [4_000, 25_000])
def test_the_s_learner_finds_effects_that_vary_where_the_mean_outcome_does_not(rows):
    data = forest_design("A", rows)
    assert rmse(SLearner().fit(data.X, data.y, data.treatment).predict(data.X), data.effect) < 0.35


def test_learners_fit_into_pipelines():
    data = forest_design("C", 500)
    pipeline = make_pipeline(StandardScaler(), TLearner(LinearRegression()))
    pipeline.fit(data.X, data.y, tlearner__treatment=data.treatment)
    arms = [data.treatment == k for k in (0, 1)]
    control, treated = (LinearRegression().fit(data.X[r], data.y[r]).predict(data.X) for r in arms)
    np.testing.assert_allclose(pipeline.predict(data.X), treated - control)


def test_cross_fitting_keeps_clusters_whole_and_rows_unseen():
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(400), 3)
    X, y, treated = rng.random((400, 2))[rows], rng.normal(size=400)[rows], rows < 20
    data = Experiment.read(X, y, treated, None, None, None, rows)
    folds = assign_folds(data, 5, rng)
    assert (folds.reshape(-1, 3) == folds[::3, None]).all()
    assert np.bincount(folds[treated]).tolist() == [12] * 5
    predictions = Fitter.of(DecisionTreeRegressor(), data, 0, 1).cross_fit(y, folds)
    assert not (np.abs(predictions - y) < 1e-12).any()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_bad_input_is_refused(model):
    data = forest_design("C", 100)
    good = {"X": data.X, "y": data.y, "treatment": data.treatment}
    for change, message in [
        ({"treatment": np.arange(100) < 2}, "Arm 'True' has only 2 rows"),
        ({"treatment": data.treatment[1:]}, "treatment has 99 rows, not 100"),
        ({"y": data.y[1:]}, "y has 99 rows, not 100"),
        ({"y": np.r_[data.y[1:], np.nan]}, "y is missing or infinite in row 100"),
        ({"y": ["much"] * 100}, "y must hold numbers"),
        ({"propensity": data.treatment}, "strictly between 0 and 1"),
        ({"sample_weight": -np.ones(100)}, "0 or more"),
        ({"clusters": [1, 2]}, "clusters has 2 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            clone(model).fit(**good | change)
    with pytest.raises(NotFittedError):
        clone(model).predict(data.X)
    with pytest.raises(InputError, match="expecting 10"):
        clone(model).fit(**good).predict(data.X[:, :4])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_smallest_experiments_give_numbers(model):
    rng = np.random.default_rng(0)
    treated = np.arange(10) % 2
    for X in rng.random((10, 30)), np.full((10, 1), np.nan), {"name": list("abcdefghij")}:
        assert np.isfinite(clone(model).fit(X, rng.random(10), treated).predict(X)).all()


def test_a_model_without_weights_is_refused_where_they_matter():
    data = forest_design("C", 100)
    with pytest.raises(InputError, match="KNeighborsRegressor takes no sample_weight"):
        RLearner(KNeighborsRegressor()).fit(data.X, data.y, data.treatment)


def test_the_default_model_fits_lines_and_steps_but_not_noise():
    rng = np.random.default_rng(0)
    X, new, noise = rng.normal(size=(4_000, 8)), rng.normal(size=(999, 8)), rng.normal(size=4_000)
    for truth, limit in [
        (lambda x: 0 * x[:, 0], 0.05),
        (lambda x: 3 * x[:, 0] - x[:, 1], 0.1),
        (lambda x: 2.0 * (x[:, 0] > 0) * (x[:, 1] > 0), 0.3),
    ]:
        model = BoostedRegressor().fit(X, truth(X) + noise)
        assert rmse(model.predict(new), truth(new)) < limit
    assert abs(model.predict(np.full((1, 8), 1e12))) < 10


def test_the_default_model_ignores_a_column_of_idle_levels():
    X, y, _, _ = messy()
    shops = X.assign(shop=[f"s{k}" for k in np.random.default_rng(1).integers(0, 200, len(y))])
    with_shops, without = (BoostedRegressor().fit(rows, y).predict(rows) for rows in (shops, X))
    assert rmse(with_shops, without) < 0.1
