import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from liftproof import InputError, curves
from liftproof.curves.half_samples import HalfSamples
from liftproof.scores import ipw_scores


def problem(seed, rows=12, arms=3, coarse=False):
    rng = np.random.default_rng(seed)
    effect, cost = rng.normal(0.5, 1, (rows, arms)), rng.random((rows, arms))
    if coarse:  # Free arms, equal costs, ties and collinear arms.
        effect, cost = np.round(effect), np.round(2 * cost) / 2
    return effect, cost, effect + rng.normal(size=(rows, arms))


@pytest.mark.parametrize("ties", ["pool", "row"])
@pytest.mark.parametrize("seed", range(16))
def test_the_path_is_the_linear_programs_optimum(seed, ties):
    effect, cost, scores = problem(seed, coarse=seed % 2)
    weights = np.random.default_rng(seed).uniform(0.5, 2, 12)
    share = weights[:, None] / weights.sum()
    curve = curves.budget_curve(effect, cost, scores, 0, weights=weights, ties=ties)
    limits = np.vstack([(share * cost).ravel(), np.kron(np.eye(12), np.ones(3))])
    for spend in (0, 0.03, 0.2, 0.4, 5):
        optimum = -linprog(-(share * effect).ravel(), limits, [spend, *[1] * 12]).fun
        chances = curve.allocation(spend)
        assert (share * chances * effect).sum() == pytest.approx(optimum)
        assert (share * chances * scores).sum() == pytest.approx(curve.gain(spend).estimate)
        assert (share * chances * cost).sum() <= spend + 1e-12
        assert chances.min() >= 0 and chances.sum(axis=1).max() <= 1 + 1e-12
        whole = np.eye(4)[curve.assignment(spend)][:, 1:]
        assert (share * whole * cost).sum() <= spend + 1e-12
        assert not whole[effect <= 0].any()


def test_known_answers_with_one_arm():
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=(3, 400_000)), rng.integers(0, 2, 400_000)
    effect = np.maximum(x[0], 0)
    y = effect * treated + x[1] + np.minimum(x[2], 0) + rng.normal(size=400_000)
    scores = ipw_scores(y, treated, propensity=0.5)
    curve = curves.budget_curve(effect, 1, scores, 0)
    found = curve.gain(1), curve.gain(0.2), curve.baseline().gain(0.2), curve.plateau
    assert list(map(float, found)) == pytest.approx([0.399, 0.280, 0.080, 0.5], abs=0.01)
    toc = curves.toc(scores, effect, 0.2, 0)
    assert (float(toc.autoc), float(toc.qini)) == pytest.approx((0.57, 0.141), rel=0.03)
    assert curve.gain(0.2).estimate == pytest.approx(0.2 * (toc.value[0] + scores.mean()))
    small = curves.budget_curve(effect[:1000], 1, scores[:1000])
    assert small.gain(0.2).stderr == pytest.approx(0.045, rel=0.25)


def test_known_answers_with_two_arms():
    rng = np.random.default_rng(0)
    x, arm = rng.random((3, 600_000)), rng.integers(0, 3, 600_000)
    y = x[0] + x[1] * (arm == 1) + 1.5 * x[2] * (arm == 2) + rng.normal(size=600_000)
    effect = np.column_stack([x[1], 1.5 * x[2]])
    curve = curves.budget_curve(effect, [0.2, 0.5], ipw_scores(y, arm, control=0), 0)
    found = curve.gain(0.3), curve.baseline().gain(0.3), curve.only(2).gain(0.3), curve.gain(1)
    assert list(map(float, found)) == pytest.approx([0.794, 0.583, 0.630, 0.861], abs=0.01)
    assert float(curve.integrated_difference(curve.only(2), 0.3)) == pytest.approx(
        0.0355, abs=0.002
    )
    assert (curve.plateau, curve.only(1).plateau) == pytest.approx((0.4, 0.2), abs=0.002)
    assert curve.baseline().knots[0][1] == pytest.approx(0.2)


def test_errors_match_the_spread_across_clustered_experiments():
    def figures(seed):
        rng = np.random.default_rng(seed)
        clusters = np.repeat(np.arange(150), rng.integers(1, 8, 150))
        effect = rng.normal(3, 1, (len(clusters), 2))
        scores = effect + rng.normal(size=(150, 2))[clusters]
        curve = curves.budget_curve(effect, [0.3, 1], scores, 30, clusters=clusters)
        rate = curves.rate(scores[:, 0], effect[:, 0], n_bootstrap=30, clusters=clusters)
        area = curve.integrated_difference(curve.only(2), 0.5)
        return [(e.estimate, e.stderr) for e in (curve.gain(0.2), curve.gain(2), area, rate)]

    found = np.array([figures(seed) for seed in range(250)])
    assert found[..., 1].mean(axis=0) == pytest.approx(found[..., 0].std(axis=0), rel=0.15)


def test_pooled_ties_ignore_row_order():
    effect, cost, scores = problem(0, 200, coarse=True)
    order = np.argsort(scores[:, 0])
    first = curves.budget_curve(effect, cost, scores, 0)
    second = curves.budget_curve(effect[order], cost[order], scores[order], 0)
    np.testing.assert_allclose(first.knots, second.knots)
    np.testing.assert_allclose(first.allocation(0.1)[order], second.allocation(0.1))
    rates = (
        curves.rate(scores[rows, 0], effect[rows, 0]).estimate for rows in (order, order[::-1])
    )
    assert next(rates) == pytest.approx(next(rates))


def test_a_tie_breaker_orders_tied_units_and_a_round_budget_is_spent_in_full():
    ones = np.ones(200)
    curve = curves.budget_curve(ones, 1, ones, ties="row", tie_breaker=-np.arange(200))
    assert np.flatnonzero(curve.assignment(0.1)).tolist() == list(range(180, 200))


def test_half_samples_are_even_and_do_not_depend_on_threads():
    halves = HalfSamples.of(131, None, None, 2, 0, 1)
    draws = np.array([halves.draw(number) for number in range(2000)])
    assert set(draws.sum(axis=1)) == {65}
    assert np.abs(draws.mean(axis=0) - 65 / 131).max() < 0.05
    assert np.abs(np.corrcoef(draws.T) - np.eye(131)).max() < 0.12
    scores = np.random.default_rng(0).normal(size=50_000)
    assert len({curves.rate(scores, scores[::-1], n_jobs=n).stderr for n in (1, 2)}) == 1


def test_scaling_to_a_population():
    curve = curves.budget_curve(*problem(0, 100))
    large, area = curve.scaled(1000), curve.integrated_difference(curve.baseline(), 0.2)
    assert large.gain(200).interval() == pytest.approx((curve.gain(0.2) * 1000).interval())
    scaled_area = large.integrated_difference(large.baseline(), 200)
    assert scaled_area.interval() == pytest.approx((area * 1e6).interval())
    np.testing.assert_allclose(large.allocation(200), curve.allocation(0.2))


def test_named_arms_are_matched_by_name():
    effect, _, scores = problem(0, 50, 2)
    named = curves.budget_curve(
        pd.DataFrame(effect, columns=["mail", "call"]),
        {"Call": np.full(50, 2.0), "mail": 0.5},
        {"call": scores[:, 1], "mail": scores[:, 0]},
    )
    plain = curves.budget_curve(effect, [0.5, 2], scores)
    assert named.only("call").gain(0.3).plain() == plain.only(2).gain(0.3).plain()


def test_nobody_is_treated_when_no_arm_is_predicted_to_help():
    curve = curves.budget_curve(-np.ones(10), 1, np.arange(10))
    assert (curve.gain(1).interval(), curve.baseline().gain(1).estimate) == ((0, 0), 0)
    assert not curve.allocation(1).any() and not curve.assignment(1).any()
    assert not curve.chart().series[0].y.any()


def test_the_chart_shows_baseline_and_gap():
    curve = curves.budget_curve(*problem(0, 300))
    model, baseline, gap = curve.chart(spend=0.2).series
    assert (model.low <= model.y).all() and baseline.style == "reference"
    assert gap.y[0] - gap.y[1] == pytest.approx(curve.difference(curve.baseline(), 0.2).estimate)
    area = curve.chart(spend=0.2, area=True).series[-1]
    assert area.x[-1] == 0.2 and area.high[-1] - area.low[-1] == pytest.approx(
        abs(np.diff(gap.y)[0])
    )
    toc = curves.toc(*problem(0, 300, 1)[::2])
    legend = toc.plot(toc.plot(label="_a"), label="b").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_a", "random", "b"]


def test_refusals():
    effect, cost, scores = problem(0, 400)
    curve = curves.budget_curve(effect, cost, scores, budget=0.3)
    for call, message in [
        (lambda: curves.budget_curve(effect, -1, scores), "cannot be negative"),
        (lambda: curves.budget_curve(effect, [1, 2], scores), "cost has shape"),
        (lambda: curves.budget_curve(effect * np.nan, 1, scores), "effect is missing"),
        (lambda: curves.budget_curve(effect, 1, scores[1:]), "scores has shape"),
        (lambda: curves.budget_curve(effect, 1, scores, clusters=[1, 2] * 200), "at least 4"),
        (lambda: curves.budget_curve(effect, 1, scores, weights=[0] * 400), "above 0"),
        (lambda: curve.gain(0.4), "beyond the curve's budget"),
        (lambda: curve.gain(-1), "0 or more"),
        (lambda: curve.difference(curves.budget_curve(*problem(1, 400)), 0.1), "same rows"),
        (lambda: curve.difference(curves.budget_curve(*problem(0, 30)), 0.1), "same rows"),
        (lambda: curve.difference(curves.budget_curve(effect, 1, scores, 9), 0.1), "n_bootstrap"),
        (lambda: curves.rate(scores[:, 0], effect[:, 0], "area"), "'autoc' or 'qini'"),
        (lambda: curves.toc(scores[:, 0], effect[:, 0], [0.5, 0.2]), "rising"),
        (lambda: curves.rate(scores[:, 0], effect[:, 0], n_bootstrap=0).interval(), "no standard"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
