"""Readable trees beside scikit-learn's. Run with "accuracy" for the held-out scores instead."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, command, cpu_seconds, main
from sklearn.tree import DecisionTreeClassifier

from liftproof.trees import ReadableTreeClassifier, Rule, UpliftTree

HILLSTROM = Path(__file__).resolve().parents[2] / "shared/data/hillstrom.csv.gz"
TITANIC_KINDS = ["equals", "per_category", "range", Rule("threshold", quantiles=20)]


def wide(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 20))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.standard_normal(rows) > 0


def pair():
    return {
        "liftproof": ReadableTreeClassifier(6, rules="threshold"),
        "scikit-learn": DecisionTreeClassifier(criterion="entropy", max_depth=6),
    }


def threshold_jobs(rows):
    X, y = wide(rows)
    return {name: lambda tree=tree: tree.fit(X, y) for name, tree in pair().items()}


def hillstrom_jobs(rows):
    data = pd.read_csv(HILLSTROM, nrows=rows)
    X, peer = data.iloc[:, :8], DecisionTreeClassifier(criterion="entropy", max_depth=3)
    return {
        "liftproof": lambda: ReadableTreeClassifier(3, rules=TITANIC_KINDS).fit(X, data.visit),
        "scikit-learn": lambda: peer.fit(pd.get_dummies(X), data.visit),
    }


def pair_search_jobs(rows):
    X, y = wide(rows)
    tree = ReadableTreeClassifier(rules="threshold,compare,sum,product")
    return {"liftproof": lambda: tree.fit(X, y)}


def uplift_jobs(rows):
    X, y = wide(rows)
    arm = np.arange(rows) % 2
    return {"liftproof": lambda: UpliftTree(4).fit(X, y * arm, arm)}


def command_jobs(rows):
    X, y = wide(rows)
    folder = tempfile.TemporaryDirectory()
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(f"{folder.name}/rows.parquet")
    return {"liftproof": lambda: command("tree", f"{folder.name}/rows.parquet", "--target", "y")()}


def accuracy(rows=1_000_000):
    """One fit of each, since scikit-learn's is slow."""
    train, test = wide(rows), wide(200_000, 1)
    pair()["liftproof"].fit(*wide(1000))
    for name, tree in pair().items():
        seconds = cpu_seconds(lambda tree=tree: tree.fit(*train))
        print(f"{name}, {rows:,} rows: {seconds:.3g} s, held-out accuracy {tree.score(*test):.4f}")


CASES = [
    Case("readable tree, thresholds to depth 6", (2_000, 50_000, 1_000_000), threshold_jobs),
    Case("readable tree, Hillstrom, four kinds", (20_000,) * HILLSTROM.exists(), hillstrom_jobs),
    Case("readable tree, 760 formulas", (20_000,), pair_search_jobs),
    Case("uplift tree of depth 4", (200_000,), uplift_jobs),
    Case("liftproof tree", (100_000,), command_jobs),
]

if __name__ == "__main__":
    accuracy() if sys.argv[1:] == ["accuracy"] else main(CASES)
