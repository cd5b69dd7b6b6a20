"""Raw cells to typed SQL expressions. Each column is typed from all of its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from liftproof.errors import InputError
from liftproof.table import guessing, spellings
from liftproof.table.arrays import PROBLEMS, refuse_infinite
from liftproof.table.columns import MAX_LEVELS, Column, Feature, Kind, Table
from liftproof.table.engine import Relation, among, fetch_arrays, totals
from liftproof.table.ids import INEXACT_ID, MISSING_ID, SHORT
from liftproof.table.inference import Cells, TypedColumn, looked_up, type_text
from liftproof.table.labels import (
    MISSING_LABELS,
    Wanted,
    check_label_limits,
    code_labels,
    label_of,
    locate,
)
from liftproof.table.sources import Source, TextSource

_FEW_COLUMNS = 8
_MOST_LABELS_AT_ONCE = 1_000_000
_FLOATS = ("float", "double", "decimal")

Counts = list[tuple[str, int]]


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


def read_source(source: Source, wanted: Sequence[Wanted]) -> Table:
    """Bring columns into memory, where floats can be checked without reading them twice."""
    typed = type_columns(source, wanted, check_floats=False)
    arrays = fetch_arrays(typed.relation) if wanted else {}
    columns = tuple(
        Column(column.feature, arrays[f"v{j}"]) for j, column in enumerate(typed.columns)
    )
    for column in columns:
        if column.feature.kind == "number":
            refuse_infinite(column.feature.name, column.values)
    return Table(columns, typed.notes)


def type_columns(
    source: Source, wanted: Sequence[Wanted], check_floats: bool = True
) -> TypedSource:
    """Unless `check_floats`, columns stored as floats may still hold NaN and infinities."""
    positions = locate([column.name for column in wanted], source.names)
    ready: dict[int, TypedColumn] = {}
    if isinstance(source, TextSource):
        as_text = locate(source.file.text, source.names)
        wanted = [
            column._replace(kind="text") if j in as_text and not column.kind else column
            for j, column in zip(positions, wanted, strict=True)
        ]
        source, ready = guessing.stage(source, positions, wanted)
    types = dict(zip(source.relation.columns, source.relation.types, strict=True))
    names = source.cells if isinstance(source, TextSource) else source.names
    stored = {j: types[names[j]].id for j in positions}
    left = [(j, column) for j, column in zip(positions, wanted, strict=True) if j not in ready]
    # Each query costs time in proportion to the table's width, so columns share them.
    labelled = [j for j, column in left if _may_be_labels(column, stored[j])]
    counts = _count_together(source, labelled) if len(labelled) > _FEW_COLUMNS else {}
    floats = [
        j
        for j, column in left
        if stored[j] in _FLOATS and (check_floats or column.kind in ("boolean", "date"))
    ]
    odd = _anywhere(source, floats, "NOT isfinite({})")
    infinite = _anywhere(source, odd, "isinf({})")

    def typed(j: int, column: Wanted) -> TypedColumn:
        cells = Cells(source, source.cells[j], column.name)
        if column.kind == "id":
            return _type_ids(cells, stored[j])
        if column.kind == "text" or _held_kind(stored[j], column.name) == "text":
            return _type_text(cells, column, stored[j], counts.get(j))
        if j in infinite:
            cells.refuse(f"isinf({cells.sql})", PROBLEMS["infinite"])
        return _type_stored(cells, column.kind, stored[j], has_nan=j in odd)

    columns = (ready.get(j) or typed(j, c) for j, c in zip(positions, wanted, strict=True))
    return TypedSource(source, tuple(columns))


def _may_be_labels(wanted: Wanted, stored: str) -> bool:
    return (_held_kind(stored, wanted.name) == "text" and not wanted.kind) or wanted.kind == "text"


def _anywhere(source: Source, positions: Sequence[int], condition: str) -> list[int]:
    """The columns in which some cell meets `condition`."""
    tests = [f"bool_or({condition.format(source.cells[j])})" for j in positions]
    return [j for j, met in zip(positions, totals(source.relation, tests), strict=True) if met]


def _count_together(source: Source, positions: Sequence[int]) -> dict[int, Counts]:
    """`_count` of many columns in one pass. Nothing, if they hold too many labels for that."""
    texts = ", ".join(f"{source.cells[j]}::VARCHAR" for j in positions)
    cells = source.relation.project(f"unnest({list(positions)}) AS j, unnest([{texts}]) AS t")
    grouped = cells.filter("t IS NOT NULL").aggregate("j, t, count(*)", "j, t")
    found = grouped.limit(_MOST_LABELS_AT_ONCE).fetchall()
    if len(found) == _MOST_LABELS_AT_ONCE:
        return {}
    counts: dict[int, Counts] = {j: [] for j in positions}
    for j, text, count in found:
        counts[j].append((text, count))
    return counts


def _count(cells: Cells) -> Counts:
    """The distinct cells and how often each occurs: all, or more than the limit, besides NaN."""
    present = cells.source.relation.filter(f"{cells.sql} IS NOT NULL")
    return present.aggregate(f"{cells.sql}, count(*)", cells.sql).limit(MAX_LEVELS + 2).fetchall()


def _type_stored(cells: Cells, kind: Kind | None, stored: str, has_nan: bool) -> TypedColumn:
    held = _held_kind(stored, cells.name)
    kind = kind or held
    value = spellings.days(cells.sql) if held == "date" else f"{cells.sql}::DOUBLE"
    if has_nan:
        value = f"CASE WHEN isfinite({value}) THEN {value} END"
    if (kind == "date") != (held == "date"):
        cells.refuse(f"{value} IS NOT NULL", PROBLEMS[kind])
    if kind == "boolean" and held != "boolean":
        cells.refuse(f"{value} NOT IN (0, 1)", PROBLEMS[kind])
    return TypedColumn(Feature(cells.name, kind), value)


def _held_kind(stored: str, name: str) -> Kind:
    if stored in _FLOATS or stored.endswith(("int", "integer")):
        return "number"
    if stored == "date" or stored.startswith("timestamp"):
        return "date"
    if stored in ("list", "array", "struct", "map", "union", "interval"):
        raise InputError(f"Column {name!r} holds {stored} values. Convert it to numbers or text.")
    return "boolean" if stored == "boolean" else "text"


def _type_text(cells: Cells, wanted: Wanted, stored: str, found: Counts | None) -> TypedColumn:
    cells = replace(cells, sql=f"{cells.sql}::VARCHAR")
    if wanted.kind not in (None, "text") and (typed := type_text(cells, wanted.kind)):
        return typed
    found = _count(cells) if found is None else found
    open_to_reading = not wanted.kind and isinstance(cells.source, TextSource)
    if open_to_reading and not spellings.only_labels([raw for raw, _ in found]):
        return type_text(cells, None) or _type_labels(cells, wanted, stored, found)
    return _type_labels(cells, wanted, stored, found)


def _type_labels(cells: Cells, wanted: Wanted, stored: str, found: Counts) -> TypedColumn:
    if stored in _FLOATS:
        found = [(raw, count) for raw, count in found if not math.isnan(float(raw))]
    raws = [raw for raw, _ in found]
    labels = [label_of(float(raw)) for raw in raws] if stored in _FLOATS else raws
    by_hand = isinstance(cells.source, TextSource)
    if by_hand:
        labels = [s[2:-1] if s.startswith('="') and s.endswith('"') else s for s in labels]
    feature, codes, notes = code_labels(wanted, labels, [count for _, count in found], by_hand)
    if any("\0" in raw for raw in raws):
        cells.refuse(f"contains({cells.sql}, chr(0))", "it has a NUL character. Remove that.")
    return TypedColumn(feature, looked_up(cells, dict(zip(raws, codes, strict=True))), tuple(notes))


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
    if isinstance(cells.source, TextSource):
        text = spellings.trimmed(text) if cells.any(spellings.is_padded(text)) else text
        absent = among(f"lower({text})", (*MISSING_LABELS, "na"))
        cells.refuse(f"{text} IS NULL OR {absent}", MISSING_ID)
        text, notes = _without_thousands(cells, text) or _whole_floats_as_integers(cells, text)
    if not cells.any(f"NOT {spellings.is_integer(text)}"):
        return TypedColumn(feature, f"({text})::BIGINT", notes)
    cells.refuse(f"coalesce({text}, '') = ''", MISSING_ID)
    [longest] = totals(cells.source.relation, [f"max(length({text}))"])
    check_label_limits(cells.name, 0, longest)
    return TypedColumn(feature, text, notes)


def _without_thousands(cells: Cells, text: str) -> tuple[str, tuple[str, ...]] | None:
    """Among 999 and 1.001, the id 1.000 is a thousand. As a float it would be the same as 1."""
    grouped = rf"regexp_full_match({text}, '0|[1-9]\d?\d?([.,\p{{Zs}}]\d{{3}}){{0,5}}')"
    if cells.any(f"NOT {grouped}") or not cells.any(f"length({text}) > 3"):
        return None
    if not cells.any(f"NOT ends_with({text}, '.000')"):
        return None
    note = f"Column {cells.name!r}: ids with thousands marks were read as integers."
    return rf"regexp_replace({text}, '\D', '', 'g')", (note,)


def _whole_floats_as_integers(cells: Cells, text: str) -> tuple[str, tuple[str, ...]]:
    """Read 1e+05 and 7.0 as integers, in a column that holds nothing but numbers."""
    numeric = rf"regexp_full_match({text}, '-?\d+([.,]\d+)?([eE]\+\d+)?')"
    floating = rf"regexp_matches({text}, '\+|\.0+$')"
    if cells.any(f"NOT {numeric}") or not cells.any(floating):
        return text, ()
    value = f"TRY_CAST(replace({text}, ',', '.') AS DOUBLE)"
    # Spreadsheets shorten long ids to forms like 1.23457E+11, and the lost digits merge them.
    shortened = f"regexp_matches({text}, '[.,].*[+]') AND abs({value}) >= 1e11"
    inexact = f"{value} <> floor({value}) OR abs({value}) >= {2**53} OR ({shortened})"
    cells.refuse(f"{floating} AND ({inexact})", INEXACT_ID)
    note = f"Column {cells.name!r}: ids with an exponent or a final .0 were read as integers."
    return f"CASE WHEN {floating} THEN {value}::BIGINT::VARCHAR ELSE {text} END", (note,)
