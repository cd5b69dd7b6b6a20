import os

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from liftproof import InputError
from liftproof.table import write_with_columns

TEXT = 'id,Spend,note\n007,"$1,200.50",=1+1\n008,NA," two\nlines"\n009,,\n'


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(TEXT)
    return path


@pytest.mark.parametrize(("end", "inner"), [("\n", "\r\n"), ("\r\n", "\n"), ("\r\n", "\r\n")])
def test_line_breaks_in_cells_stay(tmp_path, end, inner):
    (tmp_path / "in.csv").write_bytes(f'Title{end}a;b;c{end}1;"x{inner}y";2{end}'.encode())
    write_with_columns(tmp_path / "in.csv", tmp_path / "out.csv", {"d": [3]})
    assert (tmp_path / "out.csv").read_bytes() == f'a;b;c;d\n1;"x{inner}y";2;3\n'.encode()


def test_values_stay_as_they_were_and_added_labels_are_no_formulas(source, tmp_path):
    added = {"action": ["=cmd()", "-1", "it's"], "p": np.array([0.1, np.nan, -2])}
    write_with_columns(source, tmp_path / "out.csv", added)
    assert (tmp_path / "out.csv").read_text() == (
        'id,Spend,note,action,p\n007,"$1,200.50",=1+1,\'=cmd(),0.1\n'
        '008,NA," two\nlines",-1,\n009,,,it\'s,-2.0\n'
    )
    write_with_columns(source, tmp_path / "out.parquet", added)
    assert pl.read_parquet(tmp_path / "out.parquet").row(0) == (
        "007",
        "$1,200.50",
        "=1+1",
        "=cmd()",
        0.1,
    )


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, "csv", "relation"])
def test_many_rows_keep_their_order(make, tmp_path):
    data = {"n": np.arange(300_000)}
    if make == "csv":
        pl.DataFrame(data).write_csv(data := tmp_path / "in.csv")
    else:
        data = (
            duckdb.sql("SELECT range AS n FROM range(300000)") if make == "relation" else make(data)
        )
    write_with_columns(data, tmp_path / "out.parquet", {"m": np.arange(300_000)})
    written = pl.read_parquet(tmp_path / "out.parquet").cast(pl.Int64)
    assert written["n"].to_list() == written["m"].to_list() == list(range(300_000))


def test_a_semicolon_file_keeps_its_conventions(source, tmp_path):
    source.write_text("Title;x\n\nx;y\n1,5;a\n;\n2,25;b\n")
    write_with_columns(source, tmp_path / "out.csv", {"p": [0.5, 1.5]}, near=["x", "y"])
    assert (tmp_path / "out.csv").read_text() == "x;y;p\n1,5;a;0,5\n2,25;b;1,5\n"


def test_refusals_leave_every_file_as_it_was(source, tmp_path):
    earlier = tmp_path / "out.csv"
    earlier.write_text("earlier")
    os.link(source, tmp_path / "link.csv")
    for data, out, columns, message in [
        (source, source, {"a": [1, 2, 3]}, "also the input"),
        (source, tmp_path / "link.csv", {"a": [1, 2, 3]}, "also the input"),
        (tmp_path, tmp_path / "new.csv", {"a": [1, 2, 3]}, "part of the input"),
        (source, tmp_path / "out.xlsx", {"a": [1, 2, 3]}, "End it in"),
        (source, earlier, {"a": [1, 2]}, "there are 3 rows"),
        (source, earlier, {"spend": [1, 2, 3]}, "already has a column"),
        (source, earlier / "under.csv", {"a": [1, 2, 3]}, "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            write_with_columns(data, out, columns)
    assert (source.read_text(), earlier.read_text()) == (TEXT, "earlier")
    assert len(list(tmp_path.iterdir())) == 3
