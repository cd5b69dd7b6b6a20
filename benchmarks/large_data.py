"""`analyze` and `apply` on large Parquet files, beside a bare DuckDB query on the same columns.

Usage: python benchmarks/large_data.py [ROWS ...]. It needs about 120 bytes of temporary disk a row.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Ids are random and in no order, which is the hard case for noticing repeats.
GENERATE = """
COPY (
    SELECT id, tenure, spend, region, if(treated, 'mail', 'none') AS arm,
        round(spend / 50 + 2 * random() + (treated AND tenure < 12)::INT, 2) AS y
    FROM (
        SELECT (hash(range) >> 1)::BIGINT AS id, floor(48 * random())::INT AS tenure,
            round(100 * random(), 2)::DOUBLE AS spend, random() < 0.5 AS treated,
            ['north', 'south', 'east', 'west'][1 + floor(4 * random())::INT] AS region
        FROM range({rows})
    )
) TO 'rows.parquet'
"""
BARE = """
SELECT md5('0:' || id)[:8] < '80000000', tenure < 12, spend < 50, region, arm,
    count(*), sum(y), sum(y * y)
FROM 'rows.parquet' GROUP BY ALL
"""
QUESTION = "--treatment arm --control none --outcome y --features tenure,spend,region --cost 0.5"


def duckdb(sql):
    run = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false'); "
    return ["-c", f"{run} duckdb.execute(sys.argv[1]).fetchall()", sql]


def liftproof(line):
    return ["-m", "liftproof", *line.split()]


def measured(arguments, folder):
    """The CPU seconds, wall seconds and peak GiB of a fresh process."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak


def main(sizes):
    jobs = {
        "bare query": duckdb(BARE),
        "analyze": liftproof(f"analyze rows.parquet {QUESTION} --id id --out study"),
        "apply": liftproof("apply study rows.parquet --out actions.parquet"),
        "analyze, no id, a budget": liftproof(
            f"analyze rows.parquet {QUESTION} --budget 0.1 --out capped"
        ),
        "apply, cap and holdout": liftproof(
            "apply capped rows.parquet --out actions.parquet --holdout 0.1"
        ),
    }
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            measured(duckdb(GENERATE.format(rows=rows)), Path(folder))
            bare = None
            for name, arguments in jobs.items():
                cpu, wall, peak = measured(arguments, folder)
                bare = bare or cpu
                print(
                    f"{rows:,} rows, {name}: {cpu:.1f} CPU s ({cpu / bare:.2f}x), "
                    f"{wall:.1f} s wall, {peak:.2f} GiB",
                    flush=True,
                )


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [10_000_000, 100_000_000])
