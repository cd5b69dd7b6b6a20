"""The input's rows, untouched and in order, with columns added."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from liftproof import stored
from liftproof.errors import InputError
from liftproof.table.arrays import as_array, as_frame, distinct_values, is_bare, open_arrays
from liftproof.table.columns import Column, Table
from liftproof.table.engine import (
    Connection,
    bound_memory,
    identifier,
    literal,
    literals,
)
from liftproof.table.file import as_file
from liftproof.table.labels import fold_name, is_missing, label_of
from liftproof.table.reading import needs_engine
from liftproof.table.sources import Source, TextSource, open_file, snapshot, typed_source, workspace

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


@dataclass(frozen=True)
class Coded:
    """A column to write, as positions in a few `labels`: a byte a row rather than a pointer."""

    codes: np.ndarray
    labels: Sequence[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape


def write_with_columns(
    data: Any, out: stored.PathLike, columns: Mapping[str, Any], *, near: Sequence[str] = ()
) -> None:
    """Write the rows of `data` and the new `columns` to a CSV, TSV or Parquet file.

    `near` are the names that `data` was read by, so that the same header and sheet are found.
    """
    check_output(data, out)
    if not columns:
        raise InputError("There is no column to add. Give at least one.")
    with workspace(f"write {out}") as (connection, scratch):
        source = _source(data, near, connection, scratch)
        bound_memory(connection, len(source.names))
        if isinstance(source, TextSource):
            source = source.staged(range(len(source.names)), {})
        if taken := [name for name in columns if fold_name(name) in map(fold_name, source.names)]:
            raise InputError(f"The input already has a column {taken[0]!r}. Rename it first.")
        [(rows,)] = source.relation.aggregate("count(*)").fetchall()
        arrays = {name: _values(values) for name, values in columns.items()}
        for name, values in arrays.items():
            if values.shape != (rows,):
                raise InputError(f"{name!r} has shape {values.shape}, but there are {rows:,} rows.")
        separator = _separator(out, source)
        commas = (
            separator == ";" and isinstance(source, TextSource) and source.likely_decimal == ","
        )
        added = _register(connection, "added", arrays, defuse=separator is not None, commas=commas)
        kept = [
            f"nullif({cell}, '')" if isinstance(source, TextSource) else cell
            for cell in source.cells
        ]
        numbered = (f"{cell} AS k{j}" for j, cell in enumerate(kept))
        source.relation.project(", ".join(numbered)).create_view("kept")
        named = [f"k{j} AS {identifier(name)}" for j, name in enumerate(source.names)]
        # Labels are looked up after the join, which so holds only their codes.
        query = f"SELECT {', '.join([*named, *added])} FROM kept POSITIONAL JOIN added"
        copy_to(connection, query, out, separator)


def check_output(data: Any, out: stored.PathLike) -> None:
    """Refuse an output of an unknown format, or one that is an input. Call it before long work."""
    _separator(out, None)
    file = as_file(data)
    if file is None:
        return
    if os.path.exists(out) and any(os.path.samefile(out, path) for path in file.paths()):
        raise InputError(f"The output {out} is also the input. Choose another name for it.")
    if Path(file).is_dir() and Path(out).resolve().is_relative_to(Path(file).resolve()):
        raise InputError(f"The output {out} would become part of the input. Put it elsewhere.")


def copy_to(
    connection: Connection, query: str, out: stored.PathLike, separator: str | None
) -> None:
    """Stream a query into `out`, atomically. Without a `separator` the format is Parquet."""
    options = "FORMAT parquet"
    if separator is not None:
        compression = "gzip" if str(out).lower().endswith(".gz") else "none"
        options = f"FORMAT csv, HEADER, DELIMITER {literal(separator)}, COMPRESSION {compression}"
    with stored.replacing(out) as scratch:
        target = literal(str(scratch.absolute()))
        connection.execute(f"COPY ({query}) TO {target} ({options}, USE_TMP_FILE false)")


def defused(label: str) -> str:
    """`label`, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{label}" if _FORMULA.match(label) and not _SIGNED_NUMBER.fullmatch(label) else label


def _separator(out: stored.PathLike, source: Source | None) -> str | None:
    name = str(out).lower()
    if name.endswith((".parquet", ".pq")):
        return None
    if name.removesuffix(".gz").endswith(".tsv"):
        return "\t"
    if not name.removesuffix(".gz").endswith(".csv"):
        raise InputError(f"Cannot tell the format of {out}. End it in .csv, .tsv or .parquet.")
    return ";" if isinstance(source, TextSource) and source.layouts[0].separator == ";" else ","


def _source(data: Any, near: Sequence[str], connection: Connection, scratch: Path) -> Source:
    if needs_engine(data):
        return open_file(as_file(data) or snapshot(data, scratch), near, connection, scratch)
    if isinstance(data, Mapping | Table | list | tuple | np.ndarray) or is_bare(data):
        names, column_at = open_arrays(data)
        arrays = {name: _values(column_at(j)) for j, name in enumerate(names)}
        selected = ", ".join(_register(connection, "input", arrays))
        return typed_source(connection.sql(f"SELECT {selected} FROM input"))
    connection.register("input", as_frame(data).to_native())
    return typed_source(connection.table("input"))


def _values(values: Any) -> "np.ndarray | Coded":
    if isinstance(values, Coded):
        return values
    return values.decoded() if isinstance(values, Column) else as_array(values)


def _register(
    connection: Connection,
    view: str,
    arrays: "Mapping[str, np.ndarray | Coded]",
    defuse: bool = False,
    commas: bool = False,
) -> list[str]:
    """Make arrays a view, and give the SQL that selects each under its name.

    Text travels as codes, which DuckDB scans without pandas. `commas` are decimal commas.
    """
    numbers, selected = {}, []
    for j, (name, values) in enumerate(arrays.items()):
        if isinstance(values, np.ndarray) and values.dtype.kind not in "fiub":
            distinct, codes = distinct_values(name, values)
            values = Coded(codes, ["" if is_missing(v) else label_of(v) for v in distinct])
        if isinstance(values, Coded):
            sql, floats = _looked_up(f"a{j}", values.labels, defuse)
            values = values.codes
        elif floats := values.dtype.kind == "f":
            values = values.astype(np.float64) if values.itemsize < 4 else values
            sql = f"CASE WHEN NOT isnan(a{j}) THEN a{j} END"
        else:
            sql = f"a{j}"
        sql = f"replace(({sql})::VARCHAR, '.', ',')" if floats and commas else sql
        numbers[f"a{j}"] = np.ascontiguousarray(values)
        selected.append(f"{sql} AS {identifier(defused(name) if defuse else name)}")
    connection.register(view, numbers)
    return selected


def _looked_up(code: str, labels: Sequence[Any], defuse: bool) -> tuple[str, bool]:
    """SQL for the label of a code, and whether the labels are floats."""
    if not labels or isinstance(labels[0], str):
        listed = literals(map(defused, labels) if defuse else labels)
        return f"nullif(([{listed}]::VARCHAR[])[{code} + 1], '')", False
    kind = {"b": "BOOLEAN", "i": "BIGINT", "f": "DOUBLE"}[np.array(labels).dtype.kind]
    return f"([{literals(map(str, labels))}]::{kind}[])[{code} + 1]", kind == "DOUBLE"
