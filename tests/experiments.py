"""Small experiments with known effects, for the tests of studies."""

import duckdb
import numpy as np
import pyarrow as pa

import liftproof as lp

COLUMNS = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z", "city"]}


def experiment(n=4000, seed=0, effect=lambda d: 2.0 * (d["x"] > 0), arms=("none", "mail"), p=None):
    """`effect` gives one effect for all treated arms, or a mapping by arm."""
    rng = np.random.default_rng([seed, 7])
    data = {
        "id": np.arange(n) + seed * 10**6,
        "x": rng.standard_normal(n),
        "z": rng.standard_normal(n),
        "city": rng.choice(["Oslo", "Lyon", "O'Hare"], n),
        "arm": rng.choice(arms, n, p=p),
    }
    effects = effect(data)
    effects = effects if isinstance(effects, dict) else dict.fromkeys(arms[1:], effects)
    lift = sum((data["arm"] == arm) * size for arm, size in effects.items())
    return data | {"y": 5 + data["z"] + rng.standard_normal(n) + lift}


def analyze(data, **options):
    return lp.analyze(data, **{**COLUMNS, "cost": 1.0, **options})


def explore(data, **options):
    return lp.explore(data, **{**COLUMNS, "cost": 1.0, **options})


def take(data, rows):
    return {name: column[rows] for name, column in data.items()}


def run_sql(sql, data):
    """Arrow keeps NaN and NULL apart."""
    with duckdb.connect() as connection:
        connection.register("people", pa.table(data))
        return [action for (action,) in connection.sql(f"SELECT {sql} FROM people").fetchall()]


def write_csv(path, data):
    with duckdb.connect() as connection:
        connection.from_arrow(pa.table(data)).write_csv(str(path))
    return path
