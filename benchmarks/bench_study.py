"""`analyze`, beside the published recipe in scikit-learn."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from harness import Case, command, main
from power import TwoBoosters
from sklearn.tree import DecisionTreeRegressor

import liftproof as lp

QUESTION = {"treatment": "treated", "outcome": "outcome", "cost": 3}


def recipe(X, y, treated):
    """Two boosted models, a tree distilled from them, and each node's arm summaries."""
    training = np.random.default_rng(0).random(len(y)) < 0.5
    effects = TwoBoosters().fit(X[training], y[training], treated[training]).predict(X[training])
    tree = DecisionTreeRegressor(min_samples_leaf=0.05, random_state=0).fit(X[training], effects)
    paths, y, treated = tree.decision_path(X[~training]).T, y[~training], treated[~training]
    return [paths @ (y**power * (treated == arm)) for arm in (0, 1) for power in (0, 1, 2)]


def in_memory(rows):
    box = lp.datasets.gift_box(rows, 1)
    return {
        "liftproof": lambda: lp.analyze(box.data, features=box.features, **QUESTION),
        "scikit-learn recipe": lambda: recipe(box.X, box.y, box.treatment),
    }


def awkward(rows):
    """Sixty columns with gaps, a column of 300 labels, five arms and households."""
    rng = np.random.default_rng(2)
    household = np.arange(rows) // 2
    X = rng.standard_normal((rows // 2 + 1, 60))[household]
    X[:, 30:][X[:, :30] > 1] = np.nan
    code, arm = (rng.integers(0, k, rows // 2 + 1)[household] for k in (300, 5))
    y = X[:, 0] + 0.3 * (arm == 1) * (X[:, 1] > 0) + rng.standard_normal(rows)
    features = {f"x{j}": column for j, column in enumerate(X.T)} | {"shop": code.astype(str)}
    data = features | {"arm": arm, "y": y, "household": household}
    options = {"treatment": "arm", "control": 0, "outcome": "y", "cluster": "household"}

    def arm_by_arm():
        for k in range(1, 5):
            pair = np.isin(arm, (0, k))
            recipe(np.column_stack([X, code])[pair], y[pair], (arm[pair] == k).astype(int))

    return {
        "liftproof": lambda: lp.analyze(data, features=list(features), cost=0.1, **options),
        "scikit-learn recipe": arm_by_arm,
    }


def written(rows):
    box, folder = lp.datasets.gift_box(rows, 1), Path(tempfile.mkdtemp())
    duckdb.from_arrow(pa.table(box.data)).write_csv(str(folder / "box.csv"))
    options = [word for name, value in QUESTION.items() for word in (f"--{name}", value)]
    options += ["--features", ",".join(box.features), "--out", folder / "study"]
    return folder, command("analyze", folder / "box.csv", *options)


def applying(rows):
    folder, analyze = written(rows)
    analyze()
    return {
        "liftproof": command(
            "apply", folder / "study", folder / "box.csv", "--out", folder / "out.csv"
        )
    }


CASES = [
    Case("analyze", (10_000, 100_000, 1_000_000), in_memory),
    Case("analyze, 61 columns, 5 arms, clusters", (20_000, 200_000), awkward),
    Case(
        "liftproof analyze, CSV", (10_000, 1_000_000), lambda rows: {"liftproof": written(rows)[1]}
    ),
    Case("liftproof apply, CSV", (10_000, 1_000_000), applying),
    Case("liftproof demo", (30_000,), lambda _: {"liftproof": command("demo")}),
    Case("liftproof --help", (0,), lambda _: {"liftproof": command("--help")}),
]

if __name__ == "__main__":
    main(CASES)
