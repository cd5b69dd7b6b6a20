"""How much of the best policy's value is certified, beside the published recipe.

    python benchmarks/power.py [RUNS] [ours|recipe] [DESIGN ...]

A run analyzes a simulated experiment and applies its policy to 20,000 fresh rows. Its score is the
policy's true net value over that of the best policy. "Rows saved" is how many times more rows the
recipe needs for the same mean score over the three sizes, interpolated in log n.
"""

import sys

import numpy as np
from recipe import TwoBoosters

import liftproof as lp
from liftproof.datasets import Simulation, corner, gift_box, slope

SIZES = (2_500, 5_000, 10_000)
FRESH_SEED = 999_999


def _with_effect(n, seed, effect_of):
    """The corner design's features and noise under another effect."""
    base = corner(n, seed)
    effect = effect_of(base.X.T)
    outcome = base.y + base.treatment * (effect - base.effect)
    return Simulation({**base.data, "outcome": outcome}, base.features, effect, base.propensity, 3)


def three_features(n, seed):
    return _with_effect(n, seed, lambda x: np.where((x[[0, 3, 4]] > -0.3).all(0), 8.0, 0.0))


def pockets(n, seed):
    def effect(x):
        return np.where((x[0] > 0.3) & (x[3] > 0) | (x[0] < -0.3) & (x[4] < 0), 7.5, 0.0)

    return _with_effect(n, seed, effect)


def categories(n, seed):
    rng = np.random.default_rng([seed, 1])
    region, plan = rng.integers(0, 9, n), rng.integers(0, 3, n)
    base = _with_effect(n, seed, lambda _: np.where(np.isin(region, (1, 4, 5, 7)), 6.0, 0.5))
    text = {"region": np.array(list("ABCDEFGHI"))[region], "plan": np.array(list("xyz"))[plan]}
    data = {**base.data, **text, "outcome": base.y + 3 * plan}
    return Simulation(data, (*text, *base.features[:8]), base.effect, base.propensity, 3)


def rare_conversion(n, seed):
    """About 1% convert, so it is run on ten times the rows."""
    rng = np.random.default_rng([seed, 2])
    x, treated = rng.standard_normal((8, 10 * n)), rng.integers(0, 2, 10 * n)
    effect = np.where(x[1] > 0.25, 0.011, 0.0005)
    converted = rng.random(10 * n) < 0.008 * np.exp(0.5 * x[0]) + treated * effect
    columns = {f"x{j}": column for j, column in enumerate(x)}
    data = {**columns, "treated": treated, "outcome": converted}
    return Simulation(data, tuple(columns), effect, np.full(10 * n, 0.5), 0.004)


TUNED = {"gift_box": gift_box, "corner": corner, "slope": slope}
OTHERS = {f.__name__: f for f in (three_features, pockets, categories, rare_conversion)}


def score(name, n, runs, method):
    """The mean score and its standard error."""
    design = (TUNED | OTHERS)[name]
    fresh = design(2_000 if name == "rare_conversion" else 20_000, FRESH_SEED)
    net = fresh.effect - fresh.cost
    options = {}
    if method == "recipe":
        options = {"method": "tree", "adjust": False}
        options["learner"] = TwoBoosters([0, 1] if name == "categories" else None)
        options["test"] = "welch" if name in TUNED else "guarded"
    scores = []
    for seed in range(runs):
        data = design(n, seed)
        study = lp.analyze(
            data.data,
            treatment="treated",
            outcome="outcome",
            features=data.features,
            cost=data.cost,
            **options,
        )
        scores.append(net @ study.policy.predict(fresh.data) / net.clip(0).sum())
    return np.mean(scores), np.std(scores) / np.sqrt(runs)


def main(runs="100", *chosen):
    methods = [method for method in ("ours", "recipe") if method in chosen] or ["ours", "recipe"]
    designs = [name for name in TUNED | OTHERS if name in chosen] or list(TUNED | OTHERS)
    means = {}
    for name in designs:
        for method in methods:
            larger = (20_000, 40_000) if name in TUNED and method == "recipe" else ()
            sizes = (*SIZES, *(larger if name in TUNED else (20_000,)))
            found = [score(name, n, int(runs) // (1 + (n > 10_000)), method) for n in sizes]
            means[name, method] = [mean for mean, _ in found]
            cells = (f"{n:,}: {m:.2f} ({e:.2f})" for n, (m, e) in zip(sizes, found, strict=True))
            print(f"{name:16}{method:8}", "  ".join(cells), flush=True)
    if all((name, method) in means for name in TUNED for method in ("ours", "recipe")):
        ours, recipe = (np.mean([means[name, m] for name in TUNED], axis=0) for m in methods)
        averages = [recipe[start : start + 3].mean() for start in range(3)]
        print(f"Rows saved: {2 ** np.interp(ours.mean(), averages, range(3)):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
