import json
import pickle

import numpy as np
import pytest

from liftproof import InputError, curves, stored
from liftproof.curves.inputs import descending

FIGURES = {
    "auuc": curves.auuc,
    "over random": lambda *a, **k: curves.auuc(*a, over_random=True, **k),
    "normalized": lambda *a, **k: curves.auuc(*a, normalize=True, **k),
    "qini area": curves.qini_area,
    "coefficient": curves.qini_coefficient,
    "no harm": lambda *a, **k: curves.qini_coefficient(*a, no_harm=True, **k),
    "top": curves.uplift_at_k,
    "by group": lambda *a, **k: curves.uplift_at_k(*a, by_group=True, **k),
    "gain at": lambda *a, **k: curves.gain_curve(*a, **k).at(0.4),
    "qini at": lambda *a, **k: curves.qini_curve(*a, **k).at(0.4),
    "bins": lambda *a, **k: curves.uplift_bins(*a, 4, **k).weighted_average,
}


def trial(n=1500, seed=0, ties=False):
    rng = np.random.default_rng(seed)
    x, treated = rng.random(n), rng.random(n) < 0.6
    y = rng.random(n) < 0.1 + 0.2 * x + 0.6 * x * treated
    return y.astype(float), treated, np.round(3 * x) if ties else x


@pytest.mark.parametrize("figure", FIGURES.values(), ids=FIGURES)
def test_row_order_moves_neither_figure_nor_error(figure):
    y, treated, score = trial(ties=True)
    order = np.lexsort((y, treated))
    first, second = figure(y, treated, score), figure(y[order], treated[order], score[order])
    assert (first.estimate, first.stderr) == pytest.approx((second.estimate, second.stderr))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("figure", FIGURES.values(), ids=FIGURES)
def test_errors_match_the_spread_across_experiments(figure, ties):
    found = [figure(*trial(seed=seed, ties=ties)) for seed in range(300)]
    spread = np.std([f.estimate for f in found], ddof=1)
    assert np.mean([f.stderr for f in found]) == pytest.approx(spread, rel=0.13)


@pytest.mark.parametrize("ties", [False, True])
def test_counting_and_adding_agree_over_many_blocks(ties):
    y, treated, score = trial(40_000, ties=ties)
    counted, added = (curves.gain_curve(outcome, treated, score) for outcome in (y, 2 * y))
    np.testing.assert_allclose(2 * counted.value, added.value)
    assert counted.area().estimate == pytest.approx(
        np.trapezoid(counted.value, counted.count) / 40_000**2
    )
    top, sorted_top = curves.uplift_at_k(y, treated, score), counted.uplift_at(0.3)
    assert (top.estimate, top.stderr) == pytest.approx((sorted_top.estimate, sorted_top.stderr))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_hindsight_ranking_scores_one_with_no_error(weighted):
    y, treated, score = trial()
    chance = 0.4 + 0.4 * score if weighted else None
    found = curves.qini_coefficient(y, treated, y * (2 * treated - 1), propensity=chance)
    assert (found.estimate, found.stderr) == pytest.approx((1, 0), abs=1e-9)


def test_paired_error_matches_the_spread_of_differences():
    def difference(seed):
        y, treated, score = trial(seed=seed)
        blurred = score + np.random.default_rng(seed + 1000).normal(0, 0.2, len(y))
        return curves.auuc(y, treated, score) - curves.auuc(y, treated, blurred)

    found = [difference(seed) for seed in range(300)]
    spread = np.std([f.estimate for f in found], ddof=1)
    assert np.mean([f.stderr for f in found]) == pytest.approx(spread, rel=0.13)


def test_copies_within_a_cluster_add_no_certainty():
    data = trial()
    copies = [np.repeat(values, 5) for values in data]
    clustered = curves.auuc(*copies, clusters=np.repeat(np.arange(1500), 5))
    assert clustered.stderr == pytest.approx(curves.auuc(*data).stderr, rel=0.01)


def test_propensity_removes_the_bias_of_unequal_shares():
    rng = np.random.default_rng(0)
    region = rng.integers(0, 2, 40_000)
    chance = np.where(region, 0.5, 0.1)
    treated, y = rng.random(40_000) < chance, 10 * region + rng.normal(size=40_000)
    assert curves.auuc(y, treated, region).interval()[0] > 0.3
    low, high = curves.auuc(y, treated, region, propensity=chance).interval()
    assert low < 0 < high


def test_money_stays_money_and_the_curve_ends_at_the_average_effect():
    y, treated, score = trial()
    spend = y * np.linspace(5, 500, len(y))
    labels = np.where(treated, "a mail", "none")
    curve = curves.gain_curve(spend, labels, score, control="none")
    assert curve.value[-1] / len(y) == pytest.approx(spend[treated].mean() - spend[~treated].mean())
    with pytest.raises(InputError, match="outcome of 0 and 1"):
        curves.qini_coefficient(spend, treated, score)


def test_a_constant_score_is_random_and_a_cut_run_is_shared():
    y, treated, _ = trial()
    constant = np.ones(len(y))
    assert float(curves.qini_coefficient(y, treated, constant)) == 0
    effect = y[treated].mean() - y[~treated].mean()
    assert float(curves.uplift_at_k(y, treated, constant, 7)) == pytest.approx(effect)


def test_a_bin_without_an_arm_is_marked_and_left_out_of_the_average():
    treated = np.ones(60, bool)
    treated[[1, 2, 40]] = False
    table = curves.uplift_bins(np.arange(60.0), treated, -np.arange(60))
    assert np.isnan(table.uplift).sum() == 8
    assert np.isfinite(table.weighted_average.estimate)
    assert repr(table).count("not estimable") == 9


def test_the_maximum_is_labelled_and_has_no_interval():
    best = curves.uplift_max(*trial())
    assert "optimistic" in repr(best)
    with pytest.raises(InputError, match="fresh rows"):
        best.interval()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": [np.nan] * 1500}, "score is missing or infinite in row 1"),
        ({"score": [1, 2]}, "2 rows, not 1,500"),
        ({"treatment": [1] * 1500}, "only one arm"),
        ({"treatment": [0, 1, 2] * 500, "control": 0}, "one arm with the control"),
        ({"treatment": ["a", "b"] * 750}, "which arm is the control"),
        ({"k": 1501}, "there are 1,500 rows"),
        ({"k": 1.5}, "Give a share"),
        ({"k": 1}, "hold no"),
    ],
)
def test_refusals(change, message):
    given = dict(zip(("y", "treatment", "score"), trial(), strict=True))
    with pytest.raises(InputError, match=message):
        curves.uplift_at_k(**given | change)


def test_figures_from_other_rows_do_not_pair():
    with pytest.raises(InputError, match="same rows"):
        curves.auuc(*trial()) - curves.auuc(*trial(seed=1))


def test_comparison_finds_the_better_model_and_agrees_with_the_single_figures():
    y, treated, score = trial(6000)
    noise = np.random.default_rng(5).random(len(y))
    table = curves.compare(y, treated, {"good": score, "noise": noise, "copy": 2 * score})
    verdicts = {(c.first, c.second): c.verdict for c in table.contrasts if c.measure == "AUUC"}
    assert verdicts["good", "noise"] == verdicts["good", "random"] == "good is better"
    assert verdicts["noise", "random"] == verdicts["good", "copy"] == "within noise"
    assert table["good"].qini_coefficient == curves.qini_coefficient(y, treated, score).plain()
    assert json.loads(stored.dumps(table))["models"][0]["uplift_max"]["optimistic"]


def test_useless_models_are_rarely_called_different():
    def any_verdict(seed):
        rng = np.random.default_rng(seed)
        treated = rng.random(600) < 0.5
        table = curves.compare(treated + rng.normal(size=600), treated, rng.random((600, 3)))
        return any(contrast.beyond_noise for contrast in table.contrasts)

    assert np.mean([any_verdict(seed) for seed in range(300)]) < 0.075


def test_too_few_events_give_no_verdict():
    _, treated, score = trial()
    y = np.where(treated & (score > 0.9), 50.0, 0.0)
    assert {c.verdict for c in curves.compare(y, treated, {"a": score}).contrasts} == {
        "too few events to tell"
    }


def test_plots_overlay_and_estimates_survive_pickling():
    data = trial()
    ax = curves.gain_curve(*data).plot(label="$a$")
    curves.qini_curve(*data).plot(ax, level=None)
    assert len({line.get_color() for line in ax.lines}) == 3
    assert len(curves.uplift_bins(*data).plot().collections) == 1
    area = curves.auuc(*data)
    assert pickle.loads(pickle.dumps(area)) == area.plain()


@pytest.mark.parametrize("rows", [0, 1, 7, 20_000])
def test_ranking_equals_a_stable_sort_also_for_keys_that_differ_in_their_last_bit(rows):
    rng = np.random.default_rng(0)
    keys = rng.choice([-np.inf, -1.0, -0.0, 0.0, 5e-324, 1.0, np.inf], rows)
    keys *= 1 + rng.integers(0, 4, rows) * 2.0**-52
    keys = np.where(rng.random(rows) < 0.3, rng.normal(size=rows), keys)
    order, ends = descending(keys)
    np.testing.assert_array_equal(order, np.argsort(-keys, kind="stable"))
    np.testing.assert_array_equal(ends, np.unique(-keys, return_counts=True)[1].cumsum())


@pytest.mark.parametrize("ties", [False, True])
def test_the_area_of_many_rows_is_that_under_the_drawn_curve(ties):
    curve = curves.qini_curve(*trial(40_000, ties=ties))
    assert float(curve.area()) == pytest.approx(np.trapezoid(curve.value, curve.count) / 40_000**2)
