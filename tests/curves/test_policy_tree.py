from itertools import combinations

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from liftproof import InputError
from liftproof.curves import PolicyTree


def candidates(frame):
    """Every split of every column, as a mask of the rows that go left."""
    for _, column in frame.items():
        values = sorted(column.dropna().unique())
        if pd.api.types.is_numeric_dtype(column):
            masks = [column <= value for value in values]
        else:
            masks = [
                column.isin(s) for k in range(len(values)) for s in combinations(values, k + 1)
            ]
        yield from (mask.to_numpy() for mask in masks)
        if column.isna().any():
            yield from ((mask | column.isna()).to_numpy() for mask in masks)


def brute_force(masks, rewards, rows, depth, least):
    best = rewards[rows].sum(axis=0).max()
    for mask in masks if depth else ():
        sides = rows & mask, rows & ~mask
        if min(side.sum() for side in sides) >= least:
            best = max(best, sum(brute_force(masks, rewards, s, depth - 1, least) for s in sides))
    return best


def sample(seed, rows=36):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.integers(0, 5, rows).astype(float)})
    if seed % 2:
        frame["b"] = frame["b"].where(rng.random(rows) < 0.8)
        frame["c"] = rng.choice(["x", "it's", "z", "w", None], rows)
    return frame, rng.normal(size=(rows, 2 + seed % 3))


def earned(tree, frame, rewards):
    return rewards[np.arange(len(frame)), tree.predict(frame)].sum()


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("seed", range(12))
def test_equals_brute_force(seed, depth):
    frame, rewards = sample(seed)
    least = 1 if seed < 6 else 5
    tree = PolicyTree(depth, min_node_size=least).fit(frame, rewards)
    best = brute_force(list(candidates(frame)), rewards, np.ones(36, bool), depth, least)
    assert earned(tree, frame, rewards) == pytest.approx(best)
    assert np.unique(tree.apply(frame), return_counts=True)[1].min() >= least


def best_of_two_levels(masks, rewards, least):
    """`brute_force` at depth 2 by matrix products, for inputs on which stops are skipped."""
    masks = np.array([*masks, np.ones(len(rewards))], float)
    lanes = np.column_stack([np.ones(len(rewards)), rewards]).T

    def side(inside):
        low = (inside * lanes[:, None]) @ masks.T
        high = low[..., -1:] - low
        split = low[1:].max(axis=0) + high[1:].max(axis=0)
        split[:, :-1][np.minimum(low[0], high[0])[:, :-1] < least] = -np.inf
        return np.where(low[0, :, -1] >= least, split.max(axis=1), -np.inf)

    return (side(masks) + side(1 - masks)).max()


@pytest.mark.parametrize("least", [1, 40])
@pytest.mark.parametrize("signal", [0, 0.2, 3])
@pytest.mark.parametrize("actions", [2, 3, 5])
def test_skipping_stops_loses_no_tree(actions, signal, least, monkeypatch):
    rng = np.random.default_rng([actions, least, int(10 * signal)])
    frame = pd.DataFrame({f"x{j}": rng.integers(0, 2 + 4 * j, 400) * 1.0 for j in range(12)})
    frame[["x1", "x5"]] = frame[["x1", "x5"]].mask(rng.random((400, 2)) < 0.2)
    for name, levels in {"few": "ab", "more": "abcde", "gaps": [*"abc", None]}.items():
        frame[name] = rng.choice(list(levels), 400)
    frame["constant"] = 1.0
    rewards = rng.standard_t(3, (400, actions))
    rewards[:, -1] += signal * np.where((frame.x9 > 15) ^ frame.more.isin(["a", "d"]), 1, -1)
    tree = PolicyTree(min_node_size=least, n_jobs=1).fit(frame, rewards)
    best = best_of_two_levels(candidates(frame), rewards, least)
    assert earned(tree, frame, rewards) == pytest.approx(best)
    monkeypatch.setattr("liftproof.curves.policy_search._MOST_TABLE_CELLS", 0)
    assert str(PolicyTree(min_node_size=least, n_jobs=3).fit(frame, rewards)) == str(tree)


def test_columns_without_a_split_give_a_leaf():
    assert PolicyTree().fit({"x": np.ones(9)}, np.arange(9) - 3).predict({"x": [0, 1]}).all()


@pytest.mark.parametrize("seed", range(6))
def test_hybrid_is_never_worse_and_sql_gives_the_same_actions(seed):
    frame, rewards = sample(seed, 300)
    exact, hybrid = (PolicyTree(depth).fit(frame, rewards) for depth in (2, 4))
    assert earned(hybrid, frame, rewards) > earned(exact, frame, rewards)
    fresh = sample(seed + 2, 300)[0].assign(a=lambda f: f.a.where(f.a < 1))
    actions = duckdb.from_df(fresh).project(hybrid.to_sql()).fetchall()
    assert [action for (action,) in actions] == hybrid.predict(fresh).tolist()


def test_finds_an_interaction_that_no_single_split_shows():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (8000, 4))
    gain = np.sign(X[:, 1] * X[:, 3])
    rewards = {"none": np.zeros(8000), "mail": gain + rng.normal(size=8000)}
    tree = clone(PolicyTree()).fit(X[:4000], {k: v[:4000] for k, v in rewards.items()})
    assert set(tree.tree_.columns_used) == {"x1", "x3"} and len(tree.binned_) == 4
    assert ((tree.predict(X) == "mail") == (gain > 0)).mean() > 0.97
    value = tree.evaluate(X[4000:], {k: rewards[k][4000:] for k in ("mail", "none")})
    assert value.versus["none"].estimate == pytest.approx(0.5, abs=0.06)
    assert value.versus["mail"].interval()[0] > 0.4
    assert sum(leaf.rows for leaf in value.leaves) == 4000
    assert str(tree).count("mail") == repr(value).count("mail") - 1 == 2


def test_makes_no_needless_split_and_honours_weights():
    x = {"x": np.arange(10), "noise": np.arange(10) % 3}
    assert len(PolicyTree(3).fit(x, np.arange(10) - 4.5).tree_.leaves) == 2
    assert len(PolicyTree().fit(x, np.full(10, 0.1)).tree_.leaves) == 1
    weighted = PolicyTree(0).fit(x, np.arange(10) - 5.5, sample_weight=[1] * 9 + [50])
    assert weighted.predict(x).all()


def test_many_levels_are_grouped_by_their_rewards():
    level = np.random.default_rng(0).integers(0, 40, 2000)
    X = {"shop": level.astype(str)}
    tree = PolicyTree(1).fit(X, np.where(level % 3, 1.0, -1.0))
    assert tree.predict(X).tolist() == (level % 3 > 0).tolist()
    assert tree.binned_ == ("shop",)


@pytest.mark.parametrize("both_ways", [False, True])
def test_huge_penalties_hide_no_small_gain(both_ways):
    group = np.arange(20_000) % 4
    gain = np.array([-1e15, 0.5, -0.5, 1e15 if both_ways else 0.25])[group]
    assert (PolicyTree(2).fit({"x": group}, gain).predict({"x": group}) == (gain > 0)).all()


def test_refusals():
    frame, rewards = sample(0)
    with pytest.raises(InputError, match="35 rows"):
        PolicyTree().fit(frame, rewards[1:])
    with pytest.raises(InputError, match="depth is -1"):
        PolicyTree(-1).fit(frame, rewards)
    with pytest.raises(InputError, match="no column 'b'"):
        PolicyTree().fit(frame, rewards).predict(frame[["a"]])
