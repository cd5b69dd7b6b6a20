"""Exported SQL, run on DuckDB and on a PostgreSQL server of our own. Spark has its own file."""

import csv
import io
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import awkward
import duckdb
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

ROWS, POLICIES = awkward.rows(), awkward.policies()
TYPES = ("bigint", "text", "float8", "real", "text", "numeric(3, 1)", "boolean", "date")


def as_csv():
    stream = io.BytesIO()
    pyarrow.csv.write_csv(ROWS, stream)
    return stream.getvalue()


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_duckdb_gives_the_actions_of_the_same_file(form, tmp_path):
    path = tmp_path / f"rows.{form}"
    pq.write_table(ROWS, path) if form == "parquet" else path.write_bytes(as_csv())
    for policy in POLICIES:
        found = duckdb.sql(f"SELECT {policy.to_sql('duckdb')} FROM '{path}'").fetchall()
        assert [action for (action,) in found] == policy.predict(path).tolist()
    for policy in POLICIES[:12]:
        chosen = duckdb.sql(f"""FROM '{path}' WHERE {policy.to_sql()} = 'no one''s'""")
        assert len(chosen) == (policy.predict(path) == "no one's").sum()


@pytest.fixture(scope="module")
def psql(require):
    """Runs SQL on a server that listens only on a socket in its own folder."""
    programs = require(sorted(Path("/usr/lib/postgresql").glob("*/bin")), "PostgreSQL")[-1]
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    environment = {"PATH": os.defpath, "PGCLIENTENCODING": "UTF8"}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments, given=None):
            line = [programs / program, *arguments]
            done = subprocess.run(
                line, input=given, user=user, cwd=folder, env=environment, capture_output=True
            )
            assert done.returncode == 0, done.stderr.decode()
            return done.stdout.decode()

        run("initdb", "-D", "data", "--no-sync", "--locale=C.UTF-8", "-U", "test", "-A", "trust")
        options = f"-k {folder} -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")
        connect = "-X", "--csv", "-t", "-h", folder, "-U", "test", "-d", "postgres"
        try:
            yield lambda sql, given=None: run("psql", *connect, "-c", sql, given=given)
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")


def test_postgres_gives_the_actions_of_predict(psql):
    names = ['"' + name.replace('"', '""') + '"' for name in ROWS.column_names]
    psql(f"CREATE TABLE people ({', '.join(map(' '.join, zip(names, TYPES, strict=True)))})")
    psql("COPY people FROM STDIN (FORMAT csv, HEADER)", as_csv())
    for policy in POLICIES:
        printed = csv.reader(io.StringIO(psql(f"SELECT {policy.to_sql('postgres')} FROM people")))
        read = str if isinstance(policy.arms[0], str) else json.loads
        assert [read(action) for (action,) in printed] == policy.predict(ROWS).tolist()
