"""Reading tables, beside pandas and a bare DuckDB read, neither of which checks the values."""

import hashlib
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from harness import Case, main

from liftproof.table import id_hashes, read_table

KINDS = {"arm": "text", "id": "id"}
FOLDER = tempfile.TemporaryDirectory()


def columns(rows):
    rng = np.random.default_rng(0)
    numbers = {f"x{j}": rng.normal(size=rows).round(4) for j in range(9)}
    labels = {
        "arm": rng.choice(["control", "mail"], rows),
        "shop": rng.choice(list("abcdef"), rows),
    }
    return {"id": np.arange(rows), **numbers, **labels}


def csv_file(rows):
    path = Path(FOLDER.name) / f"{rows}.csv"
    duckdb.from_df(pd.DataFrame(columns(rows))).write_csv(str(path))
    return {
        "liftproof": lambda: read_table(path, kinds=KINDS),
        "pandas": lambda: pd.read_csv(path),
        "DuckDB": lambda: duckdb.read_csv(str(path)).fetchnumpy(),
    }


def arrays(rows):
    data = columns(rows)
    return {
        "liftproof": lambda: read_table(data, kinds=KINDS),
        "pandas": lambda: pd.DataFrame(data),
    }


def hashes(rows):
    ids = np.arange(rows)
    return {
        "liftproof": lambda: id_hashes(ids, "s1"),
        "hashlib": lambda: [hashlib.md5(f"s1:{i}".encode()).hexdigest()[:8] for i in ids.tolist()],
    }


CASES = [
    Case("Read a CSV file of 12 columns", (64_000, 1_000_000), csv_file),
    Case("Read a dict of 12 arrays", (2_000, 1_000_000), arrays),
    Case("Hash integer ids", (2_000_000,), hashes),
]

if __name__ == "__main__":
    main(CASES)
