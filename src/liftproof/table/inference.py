"""Whether a column of text holds numbers, truth values or dates, and which way to read them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from liftproof.errors import listing
from liftproof.table import spellings
from liftproof.table.arrays import PROBLEMS
from liftproof.table.columns import Feature, Kind, bad_cell
from liftproof.table.engine import Relation, enum_of, literal, totals
from liftproof.table.file import File, setting
from liftproof.table.sources import Source, TextSource

STRAY_SHARE = 0.1
_FEW_VALUES = 5_000
_CODE_WIDTH = 4


@dataclass(frozen=True)
class TypedColumn:
    feature: Feature
    sql: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cells:
    """One column of a source, and questions about its cells."""

    source: Source
    sql: str
    name: str

    def any(self, condition: str) -> bool:
        return bool(self.source.relation.filter(condition).project("1").limit(1).fetchall())

    def first(self, condition: str) -> tuple[int, Any]:
        """The row and the value of the first cell that meets `condition`."""
        # Rows are numbered before the condition, which may be a join that reorders them.
        numbered = self.source.relation.project("row_number() OVER () - 1 AS liftproof_row, *")
        found = f"min(liftproof_row), arg_min_null({self.sql}::VARCHAR, liftproof_row)"
        [(row, value)] = numbered.filter(condition).aggregate(found).fetchall()
        return row, value or None

    def refuse(self, condition: str, problem: str) -> None:
        """Refuse the first cell that meets `condition`, if there is one."""
        if self.any(condition):
            raise bad_cell(self.name, *self.first(condition), problem)

    @property
    def file(self) -> File:
        return self.source.file if isinstance(self.source, TextSource) else File("")

    @property
    def likely_decimal(self) -> str | None:
        return self.source.likely_decimal if isinstance(self.source, TextSource) else None

    @property
    def comma_separated(self) -> bool:
        return not isinstance(self.source, TextSource) or self.source.comma_separated

    @property
    def point_is_decimal(self) -> bool:
        return not isinstance(self.source, TextSource) or self.source.point_is_decimal


def type_text(cells: Cells, kind: Kind | None) -> TypedColumn | None:
    """The column as numbers, truth values or dates. None means that it holds labels."""
    if kind == "number" and not isinstance(cells.source, TextSource):
        value = spellings.bare_number(cells.sql, ".", zeros=True)
        if not cells.any(f"NOT isfinite({value})"):
            return TypedColumn(Feature(cells.name), value)
    survey = _Survey(cells)
    column = survey.truths(kind) or survey.numbers(kind) or survey.dates(kind)
    if column is None:
        return None
    # Reading each distinct cell once is far quicker than reading every row.
    distinct = cells.source.relation.aggregate(f"{cells.sql}, {column.sql}", cells.sql)
    pairs = distinct.limit(_FEW_VALUES + 1).fetchall()
    if len(pairs) <= _FEW_VALUES:
        readable = {raw: value for raw, value in pairs if value is not None}
        column = replace(column, sql=looked_up(cells, readable))
    return replace(column, notes=(*survey.missing_notes(), *column.notes))


def looked_up(cells: Cells, values: Mapping[str, float]) -> str:
    """SQL that maps each cell to its value. Any other text, and NaN, becomes NULL."""
    keys = sorted(
        (k for k, value in values.items() if not math.isnan(value)), key=values.__getitem__
    )
    if not keys:
        return "NULL::DOUBLE"
    position = f"enum_code(TRY_CAST({cells.sql} AS {enum_of(keys, cells.source.connection)}))"
    if all(values[key] == place for place, key in enumerate(keys)):
        return f"{position}::DOUBLE"
    return f"('{[values[key] for key in keys]}'::DOUBLE[])[{position}::INTEGER + 1]"


def missing_notes(name: str, words: Sequence[str]) -> tuple[str, ...]:
    return (f"Column {name!r}: read {listing(words, 5)} as missing.",) if words else ()


def number_note(name: str, text: str, value: float) -> str:
    return f"Column {name!r}: read values such as {text!r} as {value:.15g}."


def _zero_led(text: str) -> str:
    return rf"regexp_full_match({text}, '0\d+')"


class _Survey:
    """Readings of a column, tried on its distinct values `t` with their counts `n`."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.text = spellings.trimmed(cells.sql)
        grouped = cells.source.relation.aggregate(f"{cells.sql} AS raw, count(*) AS n", cells.sql)
        self.every: Relation = grouped.project(f"{spellings.trimmed('raw')} AS t, n")
        self.present = self.every.filter(f"NOT {spellings.is_missing('t')}")
        self.total, self.truthful, self.words, self.zero_led, self.absent = self._rows(
            self.every,
            f"NOT {spellings.is_missing('t')}",
            f"{spellings.truth('t')} IS NOT NULL",
            f"{spellings.truth('t')} IS NOT NULL AND length(t) > 1",
            _zero_led("t"),
            f"t <> '' AND {spellings.is_missing('t')}",
        )

    def missing_notes(self) -> tuple[str, ...]:
        if not self.absent:
            return ()
        found = self._values(self.every.filter(f"t <> '' AND {spellings.is_missing('t')}"))
        return missing_notes(self.cells.name, found)

    def truths(self, kind: Kind | None) -> TypedColumn | None:
        if kind is None:
            # Yes, No and None may be three answers, and F alone may be a sex.
            if not self.total or self.truthful < self.total or "none" in self._spelt(self.every):
                return None
            if not self.words and self._spelt(self.present) not in ({"y", "n"}, {"t", "f"}):
                return None
        elif kind == "date" or (kind == "number" and 2 * self.truthful <= self.total):
            return None
        digit = f"TRY_CAST(replace({self.text}, ',', '.') AS DOUBLE)"
        zero_or_one = f"CASE WHEN {digit} IN (0, 1) THEN {digit} END"
        value = f"coalesce({spellings.truth(self.text)}, {zero_or_one})"
        if self.truthful < self.total:
            self._refuse_strays(value, PROBLEMS["boolean"])
        return TypedColumn(Feature(self.cells.name, kind or "boolean"), value)

    def numbers(self, kind: Kind | None) -> TypedColumn | None:
        if kind == "date" or (kind is None and self.zero_led and self._are_codes()):
            return None
        marks = [self.cells.file.decimal] if self.cells.file.decimal else [".", ","]
        counts = self._rows(self.present, *(f"isfinite({spellings.number('t', m)})" for m in marks))
        best = [mark for mark, count in zip(marks, counts, strict=True) if count == max(counts)]
        mark = best[0] if len(best) == 1 else self.cells.likely_decimal or "."
        if kind is None and not self._nearly_all(spellings.number("t", mark), max(counts)):
            return None
        value = spellings.number(self.text, mark)
        if max(counts) < self.total:
            self._refuse_strays(value, PROBLEMS["number"] + self._text_hint(kind))
        if kind is None and self.zero_led:
            problem = "few numbers here have a leading zero. Remove it."
            self.cells.refuse(_zero_led(self.text), problem + self._text_hint(kind))
        if len(best) > 1 and self.cells.likely_decimal is None:
            self._refuse_two_readings("," if self.cells.point_is_decimal else ".,")
        elif not self.cells.file.decimal:
            self._check_thousands("." if mark == "," else ",")
        return TypedColumn(Feature(self.cells.name), value, self._number_notes(mark))

    def dates(self, kind: Kind | None) -> TypedColumn | None:
        orders = [self.cells.file.dates] if self.cells.file.dates else ["dmy", "mdy"]
        counts = self._rows(self.present, *(f"isfinite({spellings.date('t', o)})" for o in orders))
        order = orders[counts.index(max(counts))]
        if kind is None and not self._nearly_all(spellings.date("t", order), max(counts)):
            return None
        value = spellings.date(self.text, order)
        if max(counts) < self.total:
            self._refuse_strays(value, PROBLEMS["date"] + self._text_hint(kind))
        if len(orders) > 1 and counts[0] == counts[1]:
            self.cells.refuse(
                f"{value} <> {spellings.date(self.text, 'mdy')}",
                "the day or the month may come first. Say which, 'dmy' or 'mdy', as in "
                f"{setting('dates', 'dmy')}.",
            )
        return TypedColumn(Feature(self.cells.name, "date"), value)

    def _nearly_all(self, value: str, readable: int) -> bool:
        """Whether the unreadable cells are strays: few rows, or a few words among many values."""
        strays = self.total - readable
        if not strays or not readable:
            return not strays
        if strays <= max(1, STRAY_SHARE * self.total) and readable > strays:
            return True
        [(distinct, good)] = self.present.aggregate(f"count(*), count({value})").fetchall()
        return distinct - good <= 3 and good > 20

    def _text_hint(self, kind: Kind | None) -> str:
        return (
            "" if kind else f" If the column holds labels, use {setting('text', self.cells.name)}."
        )

    def _refuse_strays(self, value: str, problem: str) -> None:
        unread = f"NOT coalesce(isfinite({value}), false)"
        self.cells.refuse(f"{unread} AND NOT {spellings.is_missing(self.text)}", problem)

    def _are_codes(self) -> bool:
        """Whether leading zeros are the column's habit, or pad long codes to one width."""
        shortest, longest = totals(self.present, ["min(length(t))", "max(length(t))"])
        return self.zero_led > STRAY_SHARE * self.total or shortest == longest >= _CODE_WIDTH

    def _check_thousands(self, group: str) -> None:
        """Reading 25.483 as 25483 needs more support than a stray cell or a list such as 1,2."""
        two_ways, grouped = spellings.reads_two_ways("t"), f"contains(t, '{group}')"
        doubtful, marked, surely_grouped = self._rows(
            self.present,
            f"{two_ways} AND {grouped}",
            f"NOT {two_ways} AND regexp_matches(t, '[.,]')",
            f"NOT {two_ways} AND {grouped}",
        )
        unlikely = group == "." and self.cells.comma_separated
        if doubtful > marked and (unlikely or (marked and not surely_grouped)):
            self._refuse_two_readings(group)

    def _refuse_two_readings(self, marks: str) -> None:
        self.cells.refuse(
            f"{spellings.reads_two_ways(self.text)} AND regexp_matches({self.text}, '[{marks}]')",
            "its mark may set off decimals or thousands. Give the decimal mark, '.' or ',', as in "
            f"{setting('decimal', '.')}.",
        )

    def _number_notes(self, mark: str) -> tuple[str, ...]:
        dressed = self.present.filter(
            f"{spellings.number('t', mark)} IS DISTINCT FROM TRY_CAST(t AS DOUBLE)"
        )
        example = (
            dressed.project(f"t, {spellings.number('t', mark)}").order("t").limit(1).fetchall()
        )
        if not example:
            return ()
        unit = f"regexp_extract(t, {literal(spellings.CURRENCY)})"
        currencies = self._values(self.present.project(f"{unit} AS t").filter("t <> ''"))
        if len(currencies) > 1:
            self.cells.refuse(
                f"contains({self.text}, {literal(currencies[1])})",
                f"the column mixes the currencies {listing(currencies)}. Convert them to one.",
            )
        return (number_note(self.cells.name, *example[0]),)

    def _spelt(self, relation: Relation) -> set[str]:
        return set(self._values(relation.project("lower(t) AS t")))

    @staticmethod
    def _values(relation: Relation) -> list[str]:
        return [row[0] for row in relation.project("t").distinct().order("t").limit(50).fetchall()]

    @staticmethod
    def _rows(relation: Relation, *conditions: str) -> list[int]:
        sums = [f"sum(CASE WHEN {condition} THEN n END)" for condition in conditions]
        return [count or 0 for count in totals(relation, sums)]
