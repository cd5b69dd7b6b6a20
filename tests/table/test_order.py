"""Files long enough to be read by several threads keep their order."""

import duckdb
import numpy as np
import pytest

import liftproof as lp

ROWS = 400_000
QUERY = f"""SELECT range AS n, if(range % 3 = 0, 'Yes', 'No') AS flag,
    if(range % 5 = 0, 'n/a', range::VARCHAR) AS gappy, repeat('x', 80) AS padding
    FROM range({ROWS})"""


@pytest.mark.parametrize("form", ["csv", "parquet", "relation"])
def test_rows_are_read_and_written_in_order(tmp_path, form):
    path, out = tmp_path / f"rows.{'csv' if form == 'csv' else 'parquet'}", tmp_path / "out.parquet"
    with duckdb.connect() as connection:
        connection.execute(f"COPY ({QUERY}) TO '{path}'")
        data = connection.read_parquet(str(path)) if form == "relation" else path
        table = lp.table.read_table(
            data, ["n", "flag", "gappy"], kinds={"flag": "number", "gappy": "number"}
        )
        assert np.array_equal(table["n"].values, np.arange(ROWS))
        assert np.array_equal(table["flag"].values, np.arange(ROWS) % 3 == 0)
        lp.table.write_with_columns(data, out, {"place": np.arange(ROWS)})
        written = connection.sql(f"SELECT n::BIGINT AS n, place FROM '{out}'").fetchnumpy()
    assert np.array_equal(written["n"], np.arange(ROWS))
    assert np.array_equal(written["place"], np.arange(ROWS))


def test_a_refusal_names_the_first_row_on_a_connection_of_the_user(tmp_path):
    cell = "if(range % 100_000 = 99_999, 'some', if(range % 5 = 0, 'n/a', '1'))"
    with duckdb.connect() as connection:
        connection.execute(f"CREATE TABLE trial AS SELECT {cell} AS x FROM range({ROWS})")
        with pytest.raises(lp.InputError, match="data row 100,000, holds 'some'"):
            lp.table.read_table(connection.table("trial"), kinds={"x": "number"})
