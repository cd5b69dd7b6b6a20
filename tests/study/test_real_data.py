"""Public experiments, against their published figures."""

import pytest

import liftproof as lp

HILLSTROM = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
EMAIL = {"treatment": "segment", "control": "No E-Mail", "features": HILLSTROM}


@pytest.fixture(scope="module")
def hillstrom(shared):
    return lp.table.read_table(shared / "data/hillstrom.csv.gz")


def effects(study, digits):
    return [
        (round(e.estimate, digits), round(e.stderr, digits)) for e in study.average_effects.values()
    ]


def test_hillstrom_visits(hillstrom):
    study = lp.analyze(hillstrom, outcome="visit", cost=0.03, **EMAIL)
    assert effects(study, 4) == [(0.0766, 0.0034), (0.0452, 0.0032)]
    assert repr(study.policy) == "Give Mens E-Mail to everyone."
    sentences = [claim.sentence() for claim in study.claims.certified()]
    assert "[womens = 1] responds better to Womens E-Mail than [womens = 0]." in sentences


def test_hillstrom_spend_gives_the_mens_email_to_everyone(hillstrom):
    studies = [lp.analyze(hillstrom, outcome="spend", cost=0.1, seed=s, **EMAIL) for s in range(10)]
    assert effects(studies[0], 3) == [(0.770, 0.145), (0.424, 0.130)]
    assert sum(repr(study.policy) == "Give Mens E-Mail to everyone." for study in studies) >= 8


@pytest.mark.parametrize("leak", ["visit", "conversion"])
def test_hillstrom_refuses_what_was_recorded_after_treatment(hillstrom, leak):
    with pytest.raises(lp.InputError, match=f"predicts '{leak}'"):
        lp.analyze(hillstrom, outcome="spend", **EMAIL | {"features": [*HILLSTROM, leak]})


def test_social_pressure_by_household(shared):
    study = lp.analyze(
        shared / "data/social_pressure.csv.gz",
        treatment="treatment",
        control="Control",
        outcome="voted",
        features=["sex", "yob", "p2004", "numberofnames", "p2004_mean"],
        cluster="hh_id",
    )
    published = [(0.0179, 0.0032), (0.0257, 0.0033), (0.0813, 0.0034), (0.0485, 0.0033)]
    assert effects(study, 4) == published
    assert repr(study.policy) == "Give Neighbors to everyone."
    assert sum(study.decision.beaten) == 4


def test_actg175(shared):
    options = {"control": 0, "outcome": "cd420", "features": ["cd40", "cd80", "age", "wtkg"]}
    pooled = lp.analyze(shared / "data/actg175.txt", treatment="treat", **options)
    assert effects(pooled, 2) == [(46.81, 6.76)]
    assert pooled.decision.gain.stderr < 5.5
    by_arm = lp.analyze(shared / "data/actg175.txt", treatment="arms", **options)
    assert effects(by_arm, 1) == [(67.0, 8.9), (35.9, 8.2), (38.2, 8.4)]


def test_nsw_is_too_small_for_targeting(shared):
    features = ["age", "educ", "re74", "re75"]
    study = lp.analyze(
        shared / "data/nsw.csv", treatment="treat", outcome="re78", features=features
    )
    assert effects(study, 1) == [(1794.3, 671.0)]
    assert study.decision.verdict != "rule"
