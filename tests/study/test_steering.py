"""Steering binds the groups and the recommended rule, and many-way splits are tested soundly."""

import json

import numpy as np
import pytest
from experiments import analyze, experiment, explore, run_sql, write_csv
from scipy import stats

import liftproof as lp
from liftproof.trees import ReadableTreeRegressor, UpliftTree


def by_city(data):
    return 2.0 * (data["city"] == "Lyon") + 4.0 * (data["city"] == "Oslo")


def every_rule(study):
    return [study.policy.tree, study.plan.tree, *study.named_rules.values()]


def test_a_many_way_split_is_one_split(tmp_path):
    data = experiment(effect=by_city)
    analyze(data, rules="per_category", out=tmp_path)
    study = lp.load(tmp_path)
    root, *children = study.groups
    assert root.children == tuple(child.name for child in children)
    assert [child.depth for child in children] == [1, 1, 1]
    assert [depth for depth, *_ in study.plan.outline()] == [0, 1, 1, 1]
    assert children[-1].condition.startswith("any other city (")
    assert (sum(study.rows(child.name, data) for child in children) == 1).all()
    [gap] = [claim for claim in study.tree_claims if claim.kind == "heterogeneity"]
    assert gap.rejected and len(gap.children) == 3
    assert np.array_equal(study.policy.predict(data) == "mail", data["city"] != "O'Hare")


@pytest.mark.parametrize(
    ("rules", "effect", "words"),
    [
        ("compare", lambda d: 3.0 * (d["x"] < d["z"]), "where x < z."),
        ("range", lambda d: 3.0 * (abs(d["x"]) < 0.7), " <= x < "),
        ("range", lambda d: 3.0 * (abs(d["x"]) > 0.7), " or x >= "),
        ("product", lambda d: 3.0 * (d["x"] * d["z"] > 0), "where x * z >= "),
    ],
)
def test_derived_rules_are_tested_stored_and_deployed(rules, effect, words, tmp_path):
    data = experiment(effect=effect)
    study = analyze(data, rules=rules, max_leaves=2, out=tmp_path)
    assert words in repr(study.policy) and len(study.groups) == 3
    data["x"][:50] = np.nan
    again = lp.load(tmp_path)
    assert again.plan == study.plan and again.question == study.question
    assert run_sql(again.policy.to_sql(), data) == study.policy.predict(data).tolist()
    assert study.confirm(experiment(seed=1, effect=effect)).decision.verdict == "rule"


@pytest.mark.parametrize(
    "options",
    [
        {"banned": "X"},
        {"banned": ["x"], "rules": "threshold,sum"},
        {"banned": "x", "learner": UpliftTree()},
        {"banned": "x", "learner": "t"},
        {"learner": UpliftTree(banned="x")},
        {"rules": "per_category"},
        {"banned": ["x", "z", "city"]},
    ],
)
def test_no_rule_uses_a_barred_column(options):
    study = analyze(experiment(), **options)
    assert not any("x" in tree.columns_used for tree in every_rule(study))


def test_the_policy_keeps_the_first_split_and_the_limits():
    data = experiment(8000, effect=lambda d: 4.0 * (d["x"] > 0) * (d["city"] != "Oslo"))
    assert len(analyze(data).policy.tree.leaves) == 3
    for limit in ({"max_leaves": 2}, {"max_depth": 1}, {"learner": UpliftTree(max_leaves=2)}):
        assert max(len(tree.leaves) for tree in every_rule(analyze(data, **limit))) == 2
    forced = analyze(data, first_split="city = Oslo")
    assert forced.policy.tree.split(0).levels == ("Oslo",)
    assert forced.allocation.family_gain == 0


def test_missing_values_take_one_branch_whatever_the_learner_says():
    data = experiment()
    data["x"][::10] = np.nan
    study = analyze(data, learner=UpliftTree(2, missing="every"))
    leaves = [group for group in study.groups if not group.children]
    assert (sum(study.rows(leaf.name, data) for leaf in leaves) == 1).all()


@pytest.mark.parametrize("side", [True, False])
def test_a_thin_child_joins_the_last_one(side):
    data = experiment(effect=by_city)
    data["training"] = np.arange(4000) < 2000
    data["city"] = data["city"].astype(object)
    data["city"][:8] = data["city"][2000 : 2000 + 60 * side] = "Rome"
    data["city"][8 : 8 + 60 * (not side)] = "Rome"
    data["arm"][:8] = ["none", "mail"] * 4
    learner = UpliftTree(1, rules="per_category", min_samples_leaf=2)
    study = analyze(data, learner=learner, split="training")
    assert len(study.plan.outline()) == 5 - side
    assert len(study.groups[0].children) == 3
    assert min(min(group.rows) for group in study.groups) > 100


def test_many_way_splits_rarely_certify_a_gap_that_is_not_there():
    runs, false = 100, 0
    for seed in range(runs):
        data = experiment(1200, seed, effect=lambda d: 3.0)
        data["city"] = np.random.default_rng(seed).choice(list("abcde"), 1200)
        options = {"method": "tree", "heterogeneity_stake": 1, "adjust": False, "alpha": 0.2}
        study = analyze(data, rules="per_category", first_split="city", max_depth=1, **options)
        [gap] = [claim for claim in study.tree_claims if claim.kind == "heterogeneity"]
        assert len(gap.children) == 5 and gap.level == pytest.approx(0.2)
        false += gap.rejected
    assert 0 < false <= stats.binom.isf(0.05, runs, 0.2)


def test_a_steered_plan_ignores_evaluation_outcomes():
    data = experiment() | {"training": np.arange(4000) % 2 == 0}
    options = {"rules": "range,compare,per_category,threshold", "split": "training"}
    scrambled = data | {"y": np.where(data["training"], data["y"], data["y"][::-1])}
    assert explore(data, **options) == explore(scrambled, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banned": "cty"}, "Did you mean 'city'"),
        ({"rules": "rnge"}, "Did you mean 'range'"),
        ({"max_leaves": 3, "learner": "forest"}, "a tree of their own"),
        ({"learner": ReadableTreeRegressor()}, "Give an UpliftTree"),
        ({"banned": "x", "first_split": "x"}, "banned"),
    ],
)
def test_contradictions_are_refused(options, message):
    with pytest.raises(lp.InputError, match=message):
        analyze(experiment(), **options)


def test_the_command_line_steers(cli, tmp_path):
    path = write_csv(tmp_path / "trial.csv", experiment(effect=by_city))
    question = [
        "--treatment",
        "arm",
        "--control",
        "none",
        "--outcome",
        "y",
        "--features",
        "x,z,city",
        "--cost",
        "1",
    ]
    steering = [
        "--rules",
        "per_category@0",
        "--rules",
        "threshold",
        "--banned",
        "z",
        "--first-split",
        "city",
    ]
    done = cli("analyze", path, *question, *steering, "--max-leaves", 3, "--json")
    assert [len(group["children"]) for group in json.loads(done.out)["groups"]] == [3, 0, 0, 0]
