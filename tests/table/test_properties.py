"""However a file is saved or damaged, the reader gives the right answer or an `InputError`."""

import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftproof import InputError
from liftproof.table import File, read_table, write_with_columns

LABELS = st.text("abcé€\"',;|\t\n\\%#=", max_size=6).map(lambda inner: f"q{inner}q")
NUMBERS = st.none() | st.decimals(-(10**7), 10**7, places=3).map(lambda d: d.normalize() + 0)
ROWS = st.lists(st.tuples(LABELS, NUMBERS), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@settings(max_examples=25)
@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    grouped=st.booleans(),
    missing=st.sampled_from(["", "NA", "#N/A"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Results, spring\n\n"]),
)
def test_any_way_of_saving_reads_back(
    folder, rows, separator, decimal, grouped, missing, ending, encoding, title
):
    marks = str.maketrans(".,", ",." if decimal == "," else ".,")
    cells = [
        (s, missing if x is None else format(x, ",f" if grouped else "f").translate(marks))
        for s, x in rows
    ]
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=ending).writerows([("label", "x"), *cells])
    path = folder / "saved.csv"
    path.write_bytes((title + out.getvalue()).encode(encoding))
    expected = [np.nan if x is None else float(x) for _, x in rows]
    table = read_table(File(path, decimal=decimal), ["label", "x"])
    assert table["label"].decoded().tolist() == [label for label, _ in rows] or table.notes
    np.testing.assert_array_equal(table["x"].values, expected)
    # In a comma-separated file, 1.234 alone is taken as it stands.
    if (separator, decimal, grouped) != (",", ",", True):
        with suppress(InputError):
            np.testing.assert_array_equal(read_table(path, ["x"])["x"].values, expected)
    write_with_columns(path, folder / "out.tsv", {"n": np.arange(len(rows))}, near=["label", "x"])
    with (folder / "out.tsv").open(encoding="utf-8", newline="") as written:
        assert [tuple(row[:2]) for row in csv.reader(written, delimiter="\t")][1:] == cells


@pytest.fixture(scope="module")
def originals(folder):
    frame = pd.DataFrame({"x": [1.5, 2, None], "label": ["a", "b,c", "é"], "id": [1, 2, 3]})
    frame.to_excel(folder / "book.xlsx", index=False)
    text = frame.to_csv(index=False).encode()
    return (
        text,
        gzip.compress(text, mtime=0),
        frame.to_parquet(),
        (folder / "book.xlsx").read_bytes(),
    )


@pytest.mark.parametrize("form", range(4), ids=["csv", "gzip", "parquet", "xlsx"])
@settings(max_examples=30)
@given(place=st.floats(0, 1), junk=st.binary(max_size=4), cut=st.booleans())
def test_a_damaged_file_gives_a_sound_table_or_a_refusal(folder, originals, form, place, junk, cut):
    data, at = originals[form], int(place * len(originals[form]))
    (folder / "damaged").write_bytes(data[:at] + junk + (b"" if cut else data[at + len(junk) :]))
    with suppress(InputError):
        table = read_table(folder / "damaged", ["x", "label"])
        assert not np.isinf(table.matrix()).any()
        if form == 1:  # A checksum guards this format.
            np.testing.assert_array_equal(table.matrix(), [[1.5, 0], [2, 1], [np.nan, 2]])


@given(st.lists(st.none() | LABELS | st.sampled_from([" A", "a", "a "]), min_size=1), st.randoms())
def test_levels_do_not_depend_on_row_order(labels, random):
    shuffled = random.sample(labels, len(labels))
    first, second = (read_table({"x": x}, kinds={"x": "text"}) for x in (labels, shuffled))
    assert (first.features, first.notes) == (second.features, second.notes)
