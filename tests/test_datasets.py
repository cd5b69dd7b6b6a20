import numpy as np
import pytest

from liftproof import datasets
from liftproof.scores import ipw_scores


def test_the_gift_box_is_the_published_one():
    box = datasets.gift_box()
    assert box.X[0, :4].tolist() == [91, 1, 38, 1]
    assert (box.y[0], box.y.mean()) == pytest.approx((62.826252, 60.597091), abs=1e-6)
    assert (box.treatment.sum(), box.data["training"].sum()) == (14_992, 14_903)


@pytest.mark.parametrize("name", ["gift_box", "four_groups", "corner", "slope", *"ABCDEM"])
def test_outcomes_follow_the_stated_effects_and_propensities(name):
    n = 100_000
    made = datasets.forest_design(name, n) if len(name) == 1 else getattr(datasets, name)(n)
    scores = ipw_scores(
        made.y - made.y.mean(), made.treatment, control=0, propensity=made.propensity
    )
    for terms in scores - made.effect, (scores - made.effect) * made.effect:
        assert (np.abs(terms.mean(axis=0)) < 4 * terms.std(axis=0) / np.sqrt(n)).all()
