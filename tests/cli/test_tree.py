import json
import subprocess
import sys

import numpy as np
import pytest
from experiments import experiment, run_sql, write_csv

from liftproof.trees import load_tree


@pytest.fixture
def data():
    rows = experiment(1500)
    return rows | {"won": np.where(rows["x"] < rows["z"], "<i>won", "lost")}


@pytest.fixture
def path(data, tmp_path):
    return write_csv(tmp_path / "people.csv", data)


def test_every_form_is_written(cli, data, path, tmp_path):
    files = {end: tmp_path / f"tree.{end}" for end in ("html", "svg", "dot", "json", "sql", "txt")}
    outs = [word for file in files.values() for word in ("--out", file)]
    done = cli(
        "tree", path, "--target", "won", "--rules", "threshold,compare", "--explain", 1, *outs
    )
    assert done.status == 0 and "|- x < z" in done.out and "100.0%" in done.out
    assert "Row 1. Prediction:" in files["txt"].read_text()
    assert load_tree(files["json"]).predict(data).tolist() == data["won"].tolist()
    assert run_sql(files["sql"].read_text(), data) == data["won"].tolist()
    page = files["html"].read_text()
    assert files["svg"].read_text().strip() in page and "<i>won" not in page
    assert files["dot"].read_text().startswith("digraph")


def test_the_command_loads_neither_scikit_learn_nor_sqlglot(path):
    code = (
        "import sys; from liftproof.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'sklearn', 'sqlglot'} & set(sys.modules)"
    )
    line = [sys.executable, "-c", code, "tree", path, "--target", "y", "--prune", "3"]
    subprocess.run(line, check=True, capture_output=True)


def test_a_header_alone_is_refused(cli, tmp_path):
    (tmp_path / "bare.csv").write_text("x,y\n")
    done = cli("tree", tmp_path / "bare.csv", "--target", "y")
    assert done.status == 2 and "bare.csv has no rows" in done.err


def test_r_squared_is_scikit_learns(cli, data, path, tmp_path):
    done = cli("tree", path, "--target", "y", "--json", "--out", tmp_path / "tree.json")
    shown = float(json.loads(done.out)["facts"]["R squared on training rows"])
    assert shown == pytest.approx(load_tree(tmp_path / "tree.json").score(data, data["y"]), 5e-3)


def test_numbers_effects_and_chains(cli, data, path, tmp_path):
    saved, chain = tmp_path / "tree.json", tmp_path / "chain.json"
    done = cli("tree", path, "--target", "y", "--banned", "won,arm", "--json", "--out", saved)
    assert json.loads(done.out)["nodes"][1]["condition"].startswith("z < ")
    load_tree(saved).chain(1, "low").save(chain)
    assert "is low (z < " in cli("tree", path, "--target", "y", "--rules", chain).out
    arms = [
        "--treatment",
        "arm",
        "--control",
        "none",
        "--cost",
        "1",
        "--features",
        "x,z,city",
        "--simplify",
    ]
    done = cli("tree", path, "--target", "y", *arms, "--max-leaves", 2, "--json")
    assert [node["decision"] for node in json.loads(done.out)["nodes"][1:]] == ["none", "mail"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target wn", "Did you mean 'won'"),
        ("--target won --features x,won", "cannot be a feature"),
        ("--target won --task numbers", "must hold numbers"),
        ("--target y --task classes", "continuous"),
        ("--target y --treatment arm", "Name the --features"),
        ("--target y --out tree.png", "Cannot tell what to write"),
        ("--target y --explain 0", "from 1 to 1,500"),
        ("--target y --cost 1", "Name the --treatment"),
    ],
)
def test_bad_input_is_named(cli, path, options, message):
    done = cli("tree", path, *options.split())
    assert done.status == 2 and message in done.err


def test_the_input_is_never_overwritten(cli, data, path):
    path = path.rename(path.with_suffix(".txt"))
    assert "also an input" in cli("tree", path, "--target", "y", "--out", path).err


def test_a_cost_by_arm_and_a_feature_that_the_arm_moves(cli, data, tmp_path):
    path = write_csv(tmp_path / "late.csv", data | {"opened": data["x"] + (data["arm"] == "mail")})
    line = ["tree", path, "--target", "y", "--treatment", "arm", "--control", "none", "--json"]
    dear = cli(*line, "--features", "x", "--cost", 0, "--cost", "mail=99")
    assert {node["decision"] for node in json.loads(dear.out)["nodes"]} == {"none"} and not dear.err
    assert "the arm predicts 'opened'" in cli(*line, "--features", "x,opened").err


def test_recourse_takes_a_saved_tree(cli, path, tmp_path):
    cli("tree", path, "--target", "won", "--features", "x,z", "--out", tmp_path / "tree.json")
    assert "1,500 optimal" in cli("recourse", tmp_path / "tree.json", path, "--at-most", 0.5).out
