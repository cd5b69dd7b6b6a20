import numpy as np
import pytest
from sklearn.base import BaseEstimator

from liftproof import InputError, curves


class ByColumn(BaseEstimator):
    """Predicts one column as the effect, and insists on rows that it was not fitted on."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y, treatment, *, control=None, propensity=None):
        self.seen_ = set(np.asarray(X)[:, 0])
        self.arms_ = len(set(treatment)) - 1
        return self

    def predict(self, X):
        assert not self.seen_ & set(np.asarray(X)[:, 0])
        return np.asarray(X)[:, [self.column] * self.arms_].squeeze()


def trial(arms=("none", "mail"), n=3000):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(n, 3)), rng.choice(arms, n)
    return X, (arm != "none") * X[:, 1] + rng.normal(size=n), arm


def test_folds_are_stratified_and_keep_clusters_whole():
    arm, clusters = np.repeat(np.arange(200) < 20, 3), np.repeat(np.arange(200), 3)
    splits = list(curves.WithinCampaign(arm, 5, clusters=clusters).split())
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(600))
    for train, held in splits:
        assert arm[held].sum() == 12 and not set(clusters[train]) & set(clusters[held])
    [(_, held)] = curves.WithinCampaign(arm, validation_share=0.3).split()
    assert (len(held), arm[held].sum()) == (180, 18)


@pytest.mark.parametrize("arms", [("none", "mail"), ("none", "mail", "call")])
@pytest.mark.parametrize("metric", ["auuc", "uplift_at_k"])
def test_a_grid_search_picks_the_model_that_finds_the_effect(arms, metric):
    X, y, arm = trial(arms)
    frame = dict(zip("abc", X.T, strict=True))
    grid = {"column": [0, 1, 2]}
    search = curves.grid_search(ByColumn(), grid, frame, y, arm, control="none", metric=metric)
    assert search.best_params_ == {"column": 1}
    found = curves.validate(ByColumn(1), X, y, arm, control="none", metric=metric)
    assert np.mean([part.estimate for part in found.parts.values()]) == pytest.approx(
        search.best_score_
    )
    other = curves.validate(ByColumn(2), X, y, arm, control="none", metric=metric)
    assert (found.pooled - other.pooled).interval()[0] > 0


def test_campaigns_with_different_shares_pool_without_bias():
    rng = np.random.default_rng(0)
    campaign = rng.integers(0, 3, 30_000)
    treated = rng.random(30_000) < np.array([0.9, 0.2, 0.5])[campaign]
    y = 5.0 * campaign + rng.normal(size=30_000)
    X = np.column_stack([rng.random(30_000), campaign + rng.normal(size=30_000)])
    assert curves.auuc(y, treated, X[:, 1], over_random=True).interval()[0] > 0
    found = curves.validate(ByColumn(1), X, y, treated, campaigns=campaign)
    assert list(found.parts) == ["campaign 0", "campaign 1", "campaign 2"]
    assert abs(found.pooled.estimate) < 2.5 * found.pooled.stderr
    named = curves.validate(ByColumn(1), X, y, treated, campaigns=campaign, hold_out=[0, 2])
    assert named.parts == {name: found.parts[name] for name in ("campaign 0", "campaign 2")}


def test_refusals():
    X, y, arm = trial(n=60)
    campaigns = np.repeat(["spring", "fall"], 30)
    for call, message in [
        (lambda: curves.AcrossCampaigns(campaigns == "fall", campaigns), "no row of the arm"),
        (lambda: curves.AcrossCampaigns(arm, campaigns, "winter"), "'fall', 'spring'"),
        (lambda: curves.AcrossCampaigns(arm, ["one"] * 60), "leave at least one"),
        (lambda: curves.AcrossCampaigns(arm, campaigns, clusters=np.arange(60) % 9), "both sides"),
        (lambda: curves.WithinCampaign([0] + [1] * 59), "no row of the arm '0'"),
        (lambda: curves.validate(ByColumn(), X[:, :0], y, arm, control="none"), "no columns"),
        (lambda: curves.validate(ByColumn(), X[1:], y, arm, control="none"), "59 rows"),
        (lambda: curves.UpliftScorer()(ByColumn(), X, y), "metadata routing"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
