"""Any table in; typed, named columns out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from liftproof.errors import InputError
from liftproof.table.arrays import as_array, is_bare, open_arrays, read_array
from liftproof.table.columns import MAX_COLUMNS, Feature, Kind, Table
from liftproof.table.file import as_file
from liftproof.table.labels import Wanted, locate

Kinds = Mapping[str, str | Feature]


def read_table(
    data: Any, columns: Sequence[str] | None = None, *, kinds: Kinds | None = None
) -> Table:
    """Read `columns` (by default all) of a path, relation, frame, dict, 2-D array or table.

    `kinds` forces a column to be "number", "text", "boolean", "date" or "id". A fitted `Feature`
    in its place also fixes the levels.
    """
    columns = [columns] if isinstance(columns, str) else columns
    if needs_engine(data):
        from liftproof.table.sources import open_source
        from liftproof.table.typed import read_source

        with open_source(data, list(kinds or ()) if columns is None else columns) as source:
            return read_source(source, wanted_columns(source.names, columns, kinds))
    names, column_at = open_arrays(data)
    wanted = wanted_columns(names, columns, kinds)
    positions = locate([column.name for column in wanted], names)
    read = [read_array(column_at(j), column) for j, column in zip(positions, wanted, strict=True)]
    earlier = data.notes if isinstance(data, Table) else ()
    notes = (*earlier, *(note for _, added in read for note in added))
    table = Table(tuple(column for column, _ in read), notes)
    rows = len(table)
    for column in table.columns:
        if len(column.values) != rows:
            raise InputError(
                f"Column {column.feature.name!r} has {len(column.values):,} rows, but "
                f"{table.names[0]!r} has {rows:,}. Give columns of equal length."
            )
    return table


def encode(data: Any, features: Sequence[Feature]) -> np.ndarray:
    """The (rows, features) float64 matrix of `data`, coded as when `features` were fitted.

    Columns are matched by name, and by position only in a bare array. One row may come as a dict
    or a pandas Series. A level that was never seen gets the code `len(levels)`.
    """
    if not needs_engine(data):
        if is_bare(data):
            return _encode_bare(as_array(data), features)
        data = as_rows(data)
    names = [feature.name for feature in features]
    table = read_table(data, names, kinds=dict(zip(names, features, strict=True)))
    return (table if len(table.columns) == len(names) else table.select(names)).matrix()


def column_names(data: Any, near: Sequence[str] = ()) -> tuple[str, ...]:
    """The names of all columns. `near` are names that help to find a file's header and sheet."""
    if is_spark(data):
        return tuple(data.columns)
    if not needs_engine(data):
        return tuple(open_arrays(data)[0])
    from liftproof.table.sources import open_source

    with open_source(data, near) as source:
        return source.names


def labels_in(data: Any, name: str, near: Sequence[str] = ()) -> tuple[str, ...]:
    """A column's distinct labels, without holding a file's rows in memory."""
    if not needs_engine(data):
        return read_table(data, [name], kinds={name: "text"})[name].feature.levels
    from liftproof.table.sources import open_source
    from liftproof.table.typed import type_columns

    with open_source(data, near) as source:
        return type_columns(source, [Wanted(name, "text")]).columns[0].feature.levels


def needs_engine(data: Any) -> bool:
    return type(data).__name__ == "DuckDBPyRelation" or as_file(data) is not None


def is_spark(data: Any) -> bool:
    return type(data).__module__.startswith("pyspark.sql.") and hasattr(data, "sparkSession")


def wanted_columns(
    names: Sequence[str], columns: Sequence[str] | None, kinds: Kinds | None
) -> list[Wanted]:
    """What to read, from the arguments of `read_table` and the names that the data has."""
    kinds = kinds or {}
    if columns is None:
        columns = list(names)
        for position, name in zip(locate(list(kinds), names), kinds, strict=True):
            columns[position] = name
    check_width(len(columns))
    return [_wanted(str(name), kinds.get(name)) for name in dict.fromkeys(columns)]


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Keep those in use."
        )


def _wanted(name: str, kind: Any) -> Wanted:
    if isinstance(kind, Feature):
        return Wanted(name, kind.kind, kind.levels if kind.kind == "text" else None)
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"The kind of {name!r} is {kind!r}. Choose from {get_args(Kind)}.")
    return Wanted(name, kind)


def as_rows(data: Any) -> Any:
    """A single row as a table of one row. Anything else is left as it is."""
    is_series = hasattr(data, "keys") and getattr(data, "ndim", None) == 1
    if is_series or (isinstance(data, Mapping) and all(map(_is_cell, data.values()))):
        return {name: [value] for name, value in data.items()}
    return data


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _encode_bare(matrix: np.ndarray, features: Sequence[Feature]) -> np.ndarray:
    if matrix.ndim != 2:
        open_arrays(matrix)
    if matrix.shape[1] != len(features):
        raise InputError(
            f"X has {matrix.shape[1]} features, but the model is expecting {len(features)} "
            "features as input. Give the columns that it was fitted on, in the same order."
        )
    if matrix.dtype.kind not in "fiub":
        return encode({f.name: matrix[:, j] for j, f in enumerate(features)}, features)
    # Numbers are taken as already coded, which is what np.asarray(table) gives.
    coded = np.ascontiguousarray(matrix, dtype=np.float64)
    for j, feature in enumerate(features):
        if feature.kind == "text":
            _check_codes(feature, coded[:, j])
        elif feature.kind == "boolean":
            read_array(coded[:, j], Wanted(feature.name, "boolean"))
    if np.isinf(coded).any():
        read_table({feature.name: coded[:, j] for j, feature in enumerate(features)})
    return coded


def _check_codes(feature: Feature, codes: np.ndarray) -> None:
    valid = np.isin(codes[~np.isnan(codes)], np.arange(len(feature.levels) + 1)).all()
    for code, level in enumerate(feature.levels):
        with suppress(ValueError):
            valid &= float(level) == code
    if not valid:
        raise InputError(
            f"Column {feature.name!r} holds labels, which an array of numbers cannot tell from "
            "codes. Give a data frame or a dict with the column names."
        )
