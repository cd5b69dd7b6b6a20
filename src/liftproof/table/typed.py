"""Raw cells to typed SQL expressions. Each column is typed from all of its values."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from liftproof.errors import InputError
from liftproof.table import spellings
from liftproof.table.arrays import PROBLEMS
from liftproof.table.columns import MAX_LEVELS, Column, Feature, Kind, Table
from liftproof.table.engine import Relation, literals
from liftproof.table.ids import INEXACT_ID, MISSING_ID, SHORT
from liftproof.table.inference import (
    Cells,
    TypedColumn,
    all_finite,
    looked_up,
    plain_number,
    type_text,
)
from liftproof.table.labels import (
    MISSING_LABELS,
    Wanted,
    check_label_limits,
    code_labels,
    label_of,
    locate,
)
from liftproof.table.sources import Source, TextSource

_FIRST_ROWS = 10_000
_FLOATS = ("float", "double", "decimal")


@dataclass(frozen=True)
class TypedSource:
    """SQL for each column over `source.relation`, giving the values that `Column` describes."""

    source: Source
    columns: tuple[TypedColumn, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.source.notes, *(note for column in self.columns for note in column.notes))

    @property
    def relation(self) -> Relation:
        """The typed columns, named v0, v1, ... and NULL where missing."""
        values = (f"{column.sql} AS v{j}" for j, column in enumerate(self.columns))
        return self.source.relation.project(", ".join(values))

    def fetch(self, relation: Relation | None = None) -> Table:
        """Bring `self.relation`, or some of its rows, into memory."""
        if not self.columns:
            return Table((), self.notes)
        arrays = (self.relation if relation is None else relation).fetchnumpy()
        columns = (
            Column(column.feature, np.ma.filled(arrays[f"v{j}"], np.nan))
            for j, column in enumerate(self.columns)
        )
        return Table(tuple(columns), self.notes)


def type_columns(source: Source, wanted: Sequence[Wanted]) -> TypedSource:
    positions = locate([column.name for column in wanted], source.names)
    if isinstance(source, TextSource):
        as_text = locate(source.file.text, source.names)
        wanted = [
            replace(column, kind="text") if j in as_text and not column.kind else column
            for j, column in zip(positions, wanted, strict=True)
        ]
        source = _staged(source, positions, wanted)
    return TypedSource(source, tuple(map(partial(_type, source), positions, wanted)))


def _staged(source: TextSource, positions: Sequence[int], wanted: Sequence[Wanted]) -> Source:
    """Columns that start as plain numbers are cast while parsing, which halves the work."""
    uses = Counter(positions)
    casts = {
        j: plain_number(Cells(source, source.cells[j], column.name), column.kind)
        for j, column in zip(positions, wanted, strict=True)
        if column.kind in (None, "number") and uses[j] == 1
    }
    plain = all_finite(source.relation.limit(_FIRST_ROWS), casts)
    while True:
        staged = source.staged(positions, {j: casts[j] for j in plain})
        tried, plain = plain, all_finite(staged.relation, {j: source.cells[j] for j in plain})
        if plain == tried:
            return staged


def _type(source: Source, position: int, wanted: Wanted) -> TypedColumn:
    cells = Cells(source, source.cells[position], wanted.name)
    stored = source.relation.project(cells.sql).types[0].id
    held = _held_kind(stored, wanted.name)
    if wanted.kind == "id":
        return _type_ids(cells, stored)
    if held == "text":
        cells = replace(cells, sql=f"{cells.sql}::VARCHAR")
        open_to_reading = wanted.kind or isinstance(source, TextSource)
        if wanted.kind != "text" and open_to_reading and (typed := type_text(cells, wanted.kind)):
            return typed
    if held == "text" or wanted.kind == "text":
        return _type_labels(cells, wanted, stored)
    kind = wanted.kind or held
    value = spellings.days(cells.sql) if held == "date" else f"{cells.sql}::DOUBLE"
    if stored in _FLOATS and not isinstance(source, TextSource):
        cells.refuse(f"isinf({value})", PROBLEMS["infinite"])
        value = f"CASE WHEN isfinite({value}) THEN {value} END"
    if (kind == "date") != (held == "date"):
        cells.refuse(f"{value} IS NOT NULL", PROBLEMS[kind])
    if kind == "boolean" and held != "boolean":
        cells.refuse(f"{value} NOT IN (0, 1)", PROBLEMS[kind])
    return TypedColumn(Feature(wanted.name, kind), value)


def _held_kind(stored: str, name: str) -> Kind:
    if stored in _FLOATS or stored.endswith(("int", "integer")):
        return "number"
    if stored == "date" or stored.startswith("timestamp"):
        return "date"
    if stored in ("list", "array", "struct", "map", "union", "interval"):
        raise InputError(f"Column {name!r} holds {stored} values. Convert it to numbers or text.")
    return "boolean" if stored == "boolean" else "text"


def _type_labels(cells: Cells, wanted: Wanted, stored: str) -> TypedColumn:
    text = f"{cells.sql}::VARCHAR"
    grouped = cells.source.relation.filter(f"{text} IS NOT NULL").aggregate(
        f"{text}, count(*)", text
    )
    found = grouped.limit(MAX_LEVELS + 1).fetchall()
    if stored in _FLOATS:
        found = [(raw, count) for raw, count in found if not math.isnan(float(raw))]
    raws = [raw for raw, _ in found]
    labels = [label_of(float(raw)) for raw in raws] if stored in _FLOATS else raws
    by_hand = isinstance(cells.source, TextSource)
    if by_hand:
        labels = [s[2:-1] if s.startswith('="') and s.endswith('"') else s for s in labels]
    feature, codes, notes = code_labels(wanted, labels, [count for _, count in found], by_hand)
    if any("\0" in raw for raw in raws):
        cells.refuse(f"contains({text}, chr(0))", "it has a NUL character. Remove that.")
    return TypedColumn(feature, looked_up(text, raws, codes), tuple(notes))


def _type_ids(cells: Cells, stored: str) -> TypedColumn:
    feature, raw = Feature(cells.name, "id"), cells.sql
    if stored in _FLOATS:
        cells.refuse(f"{raw} IS NULL OR NOT (isfinite({raw}) OR isinf({raw}))", MISSING_ID)
        exact_below = {"float": 2**24, "double": 2**53, "decimal": 1e38}[stored]
        whole, size = f"{raw} = floor({raw})", f"abs({raw}::DOUBLE)"
        short = f"{size} < {SHORT} AND round({size}, 3) = {size}"
        cells.refuse(f"NOT if({whole}, {size} < {exact_below}, {short})", INEXACT_ID)
        raw = f"if({whole}, {raw}::HUGEINT::VARCHAR, {raw}::DOUBLE::VARCHAR)"
    elif stored in ("tinyint", "smallint", "integer", "bigint"):
        cells.refuse(f"{raw} IS NULL", MISSING_ID)
        return TypedColumn(feature, f"{raw}::BIGINT")
    text = f"{raw}::VARCHAR"
    notes: tuple[str, ...] = ()
    if cells.count(f"NOT {_is_integer(text)}") == [0]:
        return TypedColumn(feature, f"{text}::BIGINT")
    if isinstance(cells.source, TextSource):
        cells.refuse(f"lower(trim({text})) IN ({literals((*MISSING_LABELS, 'na'))})", MISSING_ID)
        text, notes = _whole_floats_as_integers(cells, spellings.trimmed(text))
    cells.refuse(f"coalesce({text}, '') = ''", MISSING_ID)
    [(longest,)] = cells.source.relation.aggregate(f"max(length({text}))").fetchall()
    check_label_limits(cells.name, 0, longest)
    integers = cells.count(f"NOT {_is_integer(text)}") == [0]
    return TypedColumn(feature, f"({text})::BIGINT" if integers else text, notes)


def _is_integer(text: str) -> str:
    return f"coalesce(TRY_CAST({text} AS BIGINT)::VARCHAR = {text}, false)"


def _whole_floats_as_integers(cells: Cells, text: str) -> tuple[str, tuple[str, ...]]:
    """Read 1e+05 and 7.0 as integers, in a column that holds nothing but numbers."""
    numeric = rf"regexp_full_match({text}, '-?\d+([.,]\d+)?([eE]\+\d+)?')"
    floating = rf"regexp_matches({text}, '\+|\.0+$')"
    others, floats = cells.count(f"NOT {numeric}", floating)
    if others or not floats:
        return text, ()
    value = f"TRY_CAST(replace({text}, ',', '.') AS DOUBLE)"
    # Spreadsheets shorten long ids to forms like 1.23457E+11, and the lost digits merge them.
    shortened = f"regexp_matches({text}, '[.,].*[+]') AND abs({value}) >= 1e11"
    inexact = f"{value} <> floor({value}) OR abs({value}) >= {2**53} OR ({shortened})"
    cells.refuse(f"{floating} AND ({inexact})", INEXACT_ID)
    note = f"Column {cells.name!r}: ids with an exponent or a final .0 were read as integers."
    return f"CASE WHEN {floating} THEN {value}::BIGINT::VARCHAR ELSE {text} END", (note,)
