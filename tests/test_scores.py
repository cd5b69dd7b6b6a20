import numpy as np
import pandas as pd
import pytest

from liftproof import InputError
from liftproof.scores import aipw_scores, arm_codes, ipw_scores, propensities
from liftproof.table import read_table

ARMS = ["mail", "none", "call", "none"]


@pytest.mark.parametrize(
    "treatment", [ARMS, pd.Series(ARMS), pd.Categorical(ARMS), read_table({"w": ARMS})["w"]]
)
def test_the_control_comes_first_whatever_holds_the_labels(treatment):
    codes, labels = arm_codes(treatment, " None")
    assert (codes.tolist(), labels) == ([2, 0, 1, 0], ("none", "call", "mail"))


@pytest.mark.parametrize("treatment", [[1, 0], [1.0, 0.0], [True, False], ["Yes", "no"]])
def test_only_off_and_on_imply_a_control(treatment):
    assert arm_codes(treatment).codes.tolist() == [1, 0]
    assert arm_codes(treatment, 1).codes.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("treatment", "control", "message"),
    [
        (ARMS, None, "which arm is the control.*'call', 'mail', 'none'"),
        ([1, 2], None, "which arm is the control"),
        (ARMS, "non", "no label 'non'.*'call', 'mail', 'none'"),
        ([1, 1], None, "only one arm"),
        ([0, 1, np.nan], None, "missing in row 3"),
        (["a", None, "b"], "a", "missing in row 2"),
        (["a", "b", np.nan], "a", "missing in row 3"),
        (pd.Series(["a", "b", pd.NA], dtype="string"), "a", "missing in row 3"),
        (np.arange(500), 0, "500 different values"),
    ],
)
def test_unclear_arms_are_refused(treatment, control, message):
    with pytest.raises(InputError, match=message):
        arm_codes(treatment, control)


@pytest.mark.parametrize("given", [None, 0.25, [0.75, 0.25], [0.25] * 4, {1: 0.25, 0: 0.75}])
def test_every_form_of_propensity_gives_a_row_of_chances(given):
    np.testing.assert_allclose(propensities(given, arm_codes([0, 1, 0, 0])), [[0.75, 0.25]] * 4)


@pytest.mark.parametrize(
    ("given", "message"),
    [([0.5, 0.5, 1, 0.5], "is 1 in row 3"), ([0.5, 0.4], "add up to 0.9"), ([0.5] * 3, "shape")],
)
def test_impossible_propensities_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        propensities(given, arm_codes([0, 1, 0, 0]))


def test_scores_by_hand():
    y = [5, 1, 7, 3]
    assert ipw_scores(y, ARMS, control="none").mean(axis=0).tolist() == [5, 3]
    scores = aipw_scores([4, 1], [1, 0], [[1, 3], [2, 2]], propensity=0.25)
    np.testing.assert_allclose(scores, [2 + 1 / 0.25, 1 / 0.75])
