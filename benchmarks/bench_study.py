"""Studies, beside the published recipe in scikit-learn. A command's peer is a script."""

import pickle
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from harness import Case, command, main, script
from recipe import distilled, recipe

import liftproof as lp

FOLDER = tempfile.TemporaryDirectory()
QUESTION = {"treatment": "treated", "outcome": "outcome", "cost": 3}
ANALYZING = f"""
import sys, pandas
sys.path.append({str(Path(__file__).parent)!r})
from recipe import recipe
data = pandas.read_csv(sys.argv[1])
print(recipe(data[sys.argv[2:]].to_numpy(), data.outcome.to_numpy(), data.treated.to_numpy()))
"""
APPLYING = """
import pickle, sys, pandas
data, tree = pandas.read_csv(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))
action = (tree.predict(data[sys.argv[4:]].to_numpy()) > 3).astype(int)
data.assign(action=action).to_csv(sys.argv[3], index=False)
"""


def in_memory(rows):
    box = lp.datasets.gift_box(rows, 1)
    return {
        "liftproof": lambda: lp.analyze(box.data, features=box.features, **QUESTION),
        "scikit-learn recipe": lambda: recipe(box.X, box.y, box.treatment),
    }


def in_two_steps(rows):
    box = lp.datasets.gift_box(rows, 1)
    return in_memory(rows) | {
        "liftproof": lambda: lp.explore(box.data, features=box.features, **QUESTION).certify(
            box.data
        )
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


def small_study():
    """A study, the recipe's tree for the same rows, and the folder that holds both."""
    box, folder = lp.datasets.gift_box(), Path(tempfile.mkdtemp(dir=FOLDER.name))
    tree = distilled(box.X, box.y, box.treatment)
    (folder / "tree.pickle").write_bytes(pickle.dumps(tree))
    return lp.analyze(box.data, features=box.features, out=folder, **QUESTION), tree, folder


def predicting(rows):
    (study, tree, _), box = small_study(), lp.datasets.gift_box(rows, 1)
    X = box.X
    return {
        "liftproof": lambda: study.policy.predict(box.data),
        "scikit-learn": lambda: tree.predict(X) > 3,
    }


def reporting(_):
    folder = small_study()[2]
    return {"liftproof": lambda: lp.load(folder).to_html()}


def written(rows):
    """A CSV file, its features, and the options that ask the question of it."""
    box, file = lp.datasets.gift_box(rows, 1), Path(FOLDER.name) / f"{rows}.csv"
    duckdb.from_arrow(pa.table(box.data)).write_csv(str(file))
    options = [word for name, value in QUESTION.items() for word in (f"--{name}", value)]
    return file, box.features, [*options, "--features", ",".join(box.features)]


def analyze_command(rows):
    file, features, options = written(rows)
    return {
        "liftproof": command("analyze", file, *options),
        "script": script(ANALYZING, file, *features),
    }


def explore_command(rows):
    file, _, options = written(rows)
    return {"liftproof": command("explore", file, *options)}


def certify_command(rows):
    (file, _, options), folder = written(rows), Path(FOLDER.name) / f"explored-{rows}"
    command("explore", file, *options, "--out", folder)()

    def certify():
        (folder / "study.json").unlink(missing_ok=True)
        command("certify", folder, file)()

    return {"liftproof": certify}


def apply_command(rows):
    (file, features, _), folder = written(rows), small_study()[2]
    return {
        "liftproof": command("apply", folder, file, "--out", folder / "out.csv"),
        "script": script(APPLYING, file, folder / "tree.pickle", folder / "out.csv", *features),
    }


def alone(*arguments):
    return lambda _: {"liftproof": command(*arguments)}


CASES = [
    Case("analyze", (10_000, 100_000, 1_000_000), in_memory),
    Case("analyze, 61 columns, 5 arms, clusters", (20_000, 200_000), awkward),
    Case("explore, then certify", (10_000, 1_000_000), in_two_steps),
    Case("policy.predict", (10_000, 1_000_000), predicting),
    Case("Load a study and make its report", (30_000,), reporting),
    Case("liftproof analyze", (10_000, 1_000_000), analyze_command),
    Case("liftproof explore", (10_000, 1_000_000), explore_command),
    Case("liftproof certify", (10_000, 1_000_000), certify_command),
    Case("liftproof apply", (10_000, 1_000_000), apply_command),
    Case("liftproof sql", (0,), lambda _: {"liftproof": command("sql", small_study()[2])}),
    Case("liftproof size", (0,), alone("size", "--baseline", 0.02, "--effect", 0.005)),
    Case("liftproof demo", (30_000,), alone("demo")),
    Case("liftproof --help", (0,), alone("--help")),
]

if __name__ == "__main__":
    main(CASES)
