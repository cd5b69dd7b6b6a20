import numpy as np
import pytest

from liftproof import claims as c
from liftproof.claims.contrasts import Cells, Parts
from liftproof.claims.interweave import effect_contrasts


def rate(events, n):
    return c.ArmSummary.from_samples(np.arange(n) < events)


def only_claim(*arguments, **options):
    return c.Hierarchy(c.effect_hypothesis("all", *arguments, **options), alpha=0.025).test()[0]


def test_binary_worked_example():
    arms = rate(95, 17_000), rate(9, 3_000)
    assert only_claim(*arms).pvalue == pytest.approx(0.01227, abs=1e-5)
    guarded = only_claim(*arms, guard="binary")
    assert guarded.pvalue == pytest.approx(0.03462, abs=1e-5)
    assert guarded.raw_endpoint == pytest.approx(-0.000256, abs=1e-6)


def test_amount_worked_example():
    arms = c.ArmSummary(10_000, 1.3, 400, 700), c.ArmSummary(10_000, 1.0, 600, 650)
    assert only_claim(*arms, 1, "less").pvalue == pytest.approx(0.01343, abs=1e-5)
    guarded = only_claim(*arms, 1, "less", guard="amount")
    assert guarded.pvalue == pytest.approx(0.04767, abs=1e-5)
    assert guarded.raw_endpoint == pytest.approx(1.13677, abs=1e-5)


@pytest.mark.parametrize("parts", [0, 1, 2], ids=["binary", "amount", "signed"])
@pytest.mark.parametrize("side", [1, -1])
def test_a_bound_is_where_the_test_turns_and_never_beats_welch(parts, side):
    rng = np.random.default_rng(parts)
    units = rng.integers(50, 5000, (300, 2)).astype(float)
    mean = rng.poisson(3, (300, 2, max(parts, 1))) / units[..., None]
    mean[:, 1] += 1 / units[:, 1, None]
    dispersion = rng.uniform(1, 30, mean.shape) if parts else 1 - mean
    variance = dispersion * mean / units[..., None]
    split = Parts(mean, variance, dispersion, None if parts else 1.0)
    cells = Cells(mean @ [1, -1][: mean.shape[-1]], variance.sum(-1), units, split)
    contrast = effect_contrasts(cells, 1)
    welch = effect_contrasts(Cells(cells.mean, cells.variance, units), 1).margin(0.01, side)
    margin = contrast.margin(0.01, side)
    assert contrast.pvalue(contrast.estimate - side * margin, side) == pytest.approx(0.01, rel=1e-3)
    assert (margin >= welch * (1 - 1e-9)).all()
    assert (margin <= contrast.guard.widest_margin(welch) * (1 + 1e-6)).all()
