"""Readable trees beside scikit-learn's, CausalML's and EconML's.

Run with "accuracy" for the held-out scores instead.
"""

import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, command, cpu_seconds, main, script
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from liftproof.trees import ReadableTreeClassifier, ReadableTreeRegressor, Rule, UpliftTree

DATA = Path(__file__).resolve().parents[2] / "shared/data"
FOUR_KINDS = ["equals", "per_category", "range", Rule("threshold", quantiles=20)]
TREE_SCRIPT = """
import sys
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, export_text

X = pd.read_csv(sys.argv[1])
y = X.pop("y")
tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=8).fit(X, y)
print(export_text(tree, feature_names=list(X)), tree.score(X, y), tree.feature_importances_)
"""


def numbers(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 20))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.standard_normal(rows)


def wide(rows, seed=0):
    X, y = numbers(rows, seed)
    return X, y > 0


def pair():
    return {
        "liftproof": ReadableTreeClassifier(6, rules="threshold"),
        "scikit-learn": DecisionTreeClassifier(criterion="entropy", max_depth=6),
    }


def threshold_jobs(rows):
    X, y = wide(rows)
    return {name: partial(tree.fit, X, y) for name, tree in pair().items()}


def regression_jobs(rows):
    X, y = numbers(rows)
    return {
        "liftproof": lambda: ReadableTreeRegressor(6).fit(X, y),
        "scikit-learn": lambda: DecisionTreeRegressor(max_depth=6).fit(X, y),
    }


def predict_jobs(rows):
    train, X = wide(5_000), wide(rows, 1)[0]
    return {name: partial(tree.fit(*train).predict, X) for name, tree in pair().items()}


def hillstrom_jobs(rows):
    data = pd.read_csv(DATA / "hillstrom.csv.gz", nrows=rows)
    X, peer = data.iloc[:, :8], DecisionTreeClassifier(criterion="entropy", max_depth=3)
    return {
        "liftproof": lambda: ReadableTreeClassifier(3, rules=FOUR_KINDS).fit(X, data.visit),
        "scikit-learn": lambda: peer.fit(pd.get_dummies(X), data.visit),
    }


def titanic_jobs(rows):
    data = pd.read_csv(DATA / "titanic.csv", nrows=rows)
    X = data[["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]]
    peer = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=8)
    return {
        "liftproof": lambda: ReadableTreeClassifier().fit(X, data.Survived),
        "scikit-learn": lambda: peer.fit(pd.get_dummies(X), data.Survived),
    }


def pair_search_jobs(rows):
    """scikit-learn gets the 570 columns from which it can make the same splits."""
    (X, y), (a, b) = wide(rows), np.triu_indices(20, 1)
    tree = ReadableTreeClassifier(rules="threshold,compare,sum,product")
    peer = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=8)

    def widened():
        return np.hstack([X, X[:, a] < X[:, b], X[:, a] + X[:, b], X[:, a] * X[:, b]])

    return {"liftproof": lambda: tree.fit(X, y), "scikit-learn": lambda: peer.fit(widened(), y)}


def uplift_jobs(rows):
    X, y = wide(rows)
    arm = np.arange(rows) % 2
    y = np.where(arm, y, X[:, 4] > 0).astype(int)
    jobs = {"liftproof": lambda: UpliftTree(4).fit(X, y, arm)}
    if find_spec("causalml"):
        from causalml.inference.tree import UpliftTreeClassifier

        sizes = {"min_samples_leaf": 50, "min_samples_treatment": 25}
        causalml = UpliftTreeClassifier(control_name="0", max_depth=4, **sizes)
        jobs["CausalML"] = partial(causalml.fit, X, treatment=arm.astype(str), y=y)
    if find_spec("econml"):
        from econml.grf import CausalForest

        whole = {"max_samples": 1.0, "honest": False, "inference": False, "subforest_size": 1}
        econml = CausalForest(1, max_depth=4, min_samples_leaf=50, n_jobs=1, **whole)
        jobs["EconML"] = partial(econml.fit, X, arm, y)
    return jobs


def command_jobs(rows):
    X, y = wide(rows)
    folder = tempfile.TemporaryDirectory()
    pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y).to_csv(f"{folder.name}/t.csv", index=False)
    return {
        "liftproof": lambda: command("tree", f"{folder.name}/t.csv", "--target", "y")(),
        "pandas + scikit-learn": script(TREE_SCRIPT, f"{folder.name}/t.csv"),
    }


def accuracy(rows=1_000_000):
    """One fit of each, since scikit-learn's is slow."""
    train, test = wide(rows), wide(200_000, 1)
    pair()["liftproof"].fit(*wide(1000))
    for name, tree in pair().items():
        seconds = cpu_seconds(lambda tree=tree: tree.fit(*train))
        print(f"{name}, {rows:,} rows: {seconds:.3g} s, held-out accuracy {tree.score(*test):.4f}")


CASES = [
    Case("readable tree, thresholds to depth 6", (500, 2_000, 50_000, 1_000_000), threshold_jobs),
    Case("readable tree, regression to depth 6", (500, 50_000), regression_jobs),
    Case("readable tree, predict", (1, 1_000, 1_000_000), predict_jobs),
    Case("readable tree, Titanic", (891,) * DATA.exists(), titanic_jobs),
    Case("readable tree, Hillstrom, four kinds", (20_000,) * DATA.exists(), hillstrom_jobs),
    Case("readable tree, 760 formulas", (20_000,), pair_search_jobs),
    Case("uplift tree of depth 4", (2_000, 200_000), uplift_jobs),
    Case("liftproof tree, CSV", (1_000, 200_000), command_jobs),
]

if __name__ == "__main__":
    accuracy() if sys.argv[1:] == ["accuracy"] else main(CASES)
