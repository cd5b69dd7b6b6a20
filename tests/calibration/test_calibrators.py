import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from liftproof import InputError
from liftproof import calibration as cal


@pytest.mark.parametrize("n", [300, 80_000])
def test_beta_is_the_maximum_likelihood_fit(n):
    rng = np.random.default_rng(n)
    s, w = rng.random(n), rng.uniform(0.5, 2, n)
    y = rng.random(n) < s**1.3
    ours = cal.BetaCalibrator().fit(s, y, w)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    peer.fit(np.column_stack([np.log(s), -np.log1p(-s)]), y, w)
    assert [ours.a_, ours.b_, ours.c_] == pytest.approx(
        [*peer.coef_[0], *peer.intercept_], abs=1e-8
    )


def test_isotonic_levels_with_ties_and_weights(data):
    s, w = data.s.round(2), np.random.default_rng(0).uniform(0.5, 2, len(data.s))
    expected = IsotonicRegression().fit_transform(s, data.y, sample_weight=w)
    assert cal.IsotonicCalibrator().fit(s, data.y, w).transform(s) == pytest.approx(expected)


@pytest.mark.parametrize("method", cal.METHODS)
@pytest.mark.parametrize("weighted", [False, True])
def test_row_order_changes_nothing(method, weighted, data):
    s, w = data.s.round(1), 1 + data.X[:, 0] ** 2
    first, second = (
        cal.METHODS[method]().fit(s[order], data.y[order], w[order] if weighted else None)
        for order in (slice(None), np.random.default_rng(0).permutation(len(s)))
    )
    assert first.fingerprint() == second.fingerprint()
    assert first.fingerprint() != second.fit(s[1:], data.y[1:]).fingerprint()


@pytest.mark.parametrize(
    ("s", "y", "w", "message"),
    [
        ([0.1, 1.2], [0, 1], None, "1.2 in row 2"),
        ([np.nan, 0.2], [0, 1], None, "missing in row 1"),
        (["a", "b"], [0, 1], None, "numbers only"),
        ([[0.1, 0.2], [0.5, 0.5]], [0, 1], None, "two score columns"),
        ([0.1, 0.2], [0, 2], None, "Code the event"),
        ([0.1, 0.2], [1, 1], None, "Every outcome is 1"),
        ([0.1, 0.2], [0, 1, 1], None, "3 rows"),
        ([0.1, 0.2], [0, 1], [1, 0], "weight is 0"),
        ([], [], None, "no rows"),
    ],
)
def test_bad_rows(s, y, w, message):
    with pytest.raises(InputError, match=message):
        cal.BetaCalibrator().fit(s, y, w)


def test_use_before_fit(data):
    half_fitted = cal.Chain([cal.BetaCalibrator().fit(data.s, data.y), cal.LogitOffset(1)])
    for unfitted in (cal.PlattCalibrator(), half_fitted):
        for use in (unfitted.to_dict, lambda c=unfitted: c.predict_proba([0.5])):
            with pytest.raises(InputError, match="not fitted"):
                use()


@pytest.mark.parametrize("method", ["beta", "beta-ab", "beta-a", "temperature"])
@pytest.mark.parametrize("s", [[0.1, 0.2, 0.4, 0.6, 0.8, 0.9], [0.1, 0.2, 0.5, 0.5, 0.8, 0.9]])
def test_separated_classes_warn(method, s):
    with pytest.warns(UserWarning, match="separate"):
        fitted = cal.METHODS[method]().fit(s, [0, 0, 0, 1, 1, 1])
    assert fitted.transform([0.1, 0.9]) == pytest.approx([0, 1], abs=1e-3)


def test_backward_and_constant_scores(data):
    with pytest.raises(InputError, match="not monotone"):
        cal.PlattCalibrator().fit(1 - data.s, data.y).interval_inverse(0, 0.5)
    for s in (1 - data.s, np.full(len(data.s), 0.3)):
        flat = cal.BetaCalibrator().fit(s, data.y)
        assert flat.transform([0.01, 0.99]) == pytest.approx(data.y.mean())
        with pytest.raises(cal.UnattainableTargetError, match="the range is"):
            flat.interval_inverse(0, 0.01)


def test_offset_reaches_its_mean(data):
    offset = cal.LogitOffset(target_mean=0.02).fit(data.s)
    assert expit(logit(data.s) + offset.delta_).mean() == pytest.approx(0.02, rel=1e-10)
    assert (offset.pre_mean_, offset.post_mean_) == pytest.approx((data.s.mean(), 0.02))
    with pytest.raises(cal.UnattainableTargetError):
        cal.LogitOffset(target_mean=1e-20).fit(data.s)
    with pytest.raises(InputError, match="exactly one"):
        cal.LogitOffset()


def test_comparison_is_out_of_fold(data):
    assert cal.compare(data.s, data.y).scores[1].gain > 0.02
    rng = np.random.default_rng(0)
    s = rng.random(400)
    scores = cal.compare(s, rng.random(400) < s, methods=["isotonic"]).scores
    assert scores[1].gain < 0  # In sample, isotonic regression always gains.


@pytest.mark.parametrize("method", ["isotonic", "linear"])
def test_effects_are_shrunk_to_the_truth(method):
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=40_000)
    truth = 0.2 + predicted / 2
    scores = truth + 3 * rng.standard_t(4, len(truth))
    calibrated = cal.EffectCalibrator(method).fit(predicted, scores).transform(predicted)
    assert np.mean((calibrated - truth) ** 2) < 0.02
    assert abs(calibrated - truth).max() < 1.5
    table = cal.effect_reliability(scores, predicted, calibrated)
    before, after = (((c.low < c.x) & (c.x < c.high)).mean() for c in table.curves)
    assert before < 0.5 < 0.8 < after
    assert table.plot().get_ylabel() == "Observed effect"


def test_reliability_bars_are_wilson_intervals(data):
    from scipy.stats import binomtest

    table = cal.reliability(data.y, data.s, n_bins=1)
    wilson = binomtest(data.y.sum(), len(data.y)).proportion_ci(method="wilson")
    assert (table.curves[0].low[0], table.curves[0].high[0]) == pytest.approx(tuple(wilson))
    assert table.plot(logit_axes=True).get_xscale() == "logit"
    assert "observed" in repr(table)
    assert table.to_dict()["quantity"] == "probability"
