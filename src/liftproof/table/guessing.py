"""Columns in the plain spellings of machines, which can be cast while the file is parsed.

A few cells suggest the cast. It checks every cell and marks any that it cannot vouch for, so a
wrong guess costs only time. What it accepts, `inference` would read in the same way.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from liftproof.table import spellings
from liftproof.table.columns import Feature, Kind
from liftproof.table.engine import among, totals
from liftproof.table.inference import Cells, TypedColumn, missing_notes, number_note
from liftproof.table.labels import FALSE_WORDS, MISSING_VALUES, TRUE_WORDS, Wanted
from liftproof.table.layout import casts_safely, first_cells
from liftproof.table.sources import TextSource

_MISSING = frozenset(MISSING_VALUES)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}")
_POINTED = re.compile(" *" + spellings.plain("."))
_LEADING_ZERO = re.compile(r"0\d")


def stage(
    source: TextSource, positions: Sequence[int], wanted: Sequence[Wanted]
) -> tuple[TextSource, dict[int, TypedColumn]]:
    """Parse the wanted columns. Those that are returned, by position, hold their final values."""
    head, uses = first_cells(source.layouts[0]), Counter(positions)
    asked = {j: column for j, column in zip(positions, wanted, strict=True) if uses[j] == 1}

    def guesses(samples: Mapping[int, set[str]]) -> dict[int, TypedColumn]:
        cells = {j: Cells(source, source.cells[j], asked[j].name) for j in samples}
        return {j: cast for j in samples if (cast := _guess(cells[j], asked[j].kind, samples[j]))}

    casts, retried = guesses({j: head[j] for j in asked}), False
    plain: list[int] | None = _for_the_parser(source, casts, head)
    while True:
        staged = source.staged(positions, {j: cast.sql for j, cast in casts.items()}, plain)
        done = {j: replace(cast, sql=source.cells[j]) for j, cast in casts.items()}
        counts = totals(staged.relation, [f"bool_or({_doubted(c)})" for c in done.values()])
        failed = {j: casts.pop(j) for j, doubts in zip(done, counts, strict=True) if doubts}
        if not failed:
            return staged, done
        plain = None
        if not retried:
            # Most often, the first rows just lacked the word for a missing value.
            examples = _doubted_cells(source, failed)
            casts |= guesses({j: head[j] | examples[j] for j in failed})
            retried = True


def _for_the_parser(
    source: TextSource, casts: Mapping[int, TypedColumn], head: Sequence[set[str]]
) -> list[int]:
    """Full columns of numbers. The parser reads them fastest, but it shows us no spelling."""
    plain = [
        j
        for j, cast in casts.items()
        if cast.feature.kind == "number" and all(map(_POINTED.fullmatch, head[j]))
    ]
    # Searching the file's bytes pays only if these columns are a fair part of it.
    worthwhile = 6 * len(plain) >= len(source.names) and source.point_is_decimal
    return plain if worthwhile and all(map(casts_safely, source.layouts)) else []


def _doubted(cast: TypedColumn) -> str:
    return f"({cast.sql}) IS NULL" if cast.feature.kind == "id" else f"NOT isfinite({cast.sql})"


def _doubted_cells(source: TextSource, casts: Mapping[int, TypedColumn]) -> dict[int, set[str]]:
    cells = (f"if({_doubted(cast)}, {source.cells[j]}, NULL) AS d{j}" for j, cast in casts.items())
    ends = totals(
        source.relation.project(", ".join(cells)), [f"[min(d{j}), max(d{j})]" for j in casts]
    )
    return {j: {cell or "" for cell in pair} for j, pair in zip(casts, ends, strict=True)}


def _guess(cells: Cells, kind: Kind | None, sample: set[str]) -> TypedColumn | None:
    if kind == "id" and all(map(_INTEGER.fullmatch, sample)):
        integer = f"if({spellings.is_integer(cells.sql)}, TRY_CAST({cells.sql} AS BIGINT), NULL)"
        return TypedColumn(Feature(cells.name, "id"), integer)
    if kind in ("id", "text"):
        return None
    if any(cell.startswith(" ") for cell in sample):
        cells = replace(cells, sql=f"trim({cells.sql}, ' ')")
        sample = {cell.strip(" ") for cell in sample}
    absent = sorted(cell for cell in sample if cell and cell.lower() in _MISSING)
    present = sample - {"", *absent}
    cast = (
        _numbers(cells, kind, present)
        or _truths(cells, kind, present, absent)
        or _dates(cells, kind, present)
    )
    if cast is None or not absent:
        return cast
    sql = f"if({among(cells.sql, absent)}, NULL, {cast.sql})"
    return TypedColumn(cast.feature, sql, (*missing_notes(cells.name, absent), *cast.notes))


def _numbers(cells: Cells, kind: Kind | None, present: set[str]) -> TypedColumn | None:
    commas = [cell for cell in present if "," in cell] if cells.likely_decimal == "," else []
    mark = "," if commas else "." if cells.point_is_decimal else None
    plain = re.compile(spellings.plain(mark or ".", signs="-") if mark else r"-?\d+", re.ASCII)
    if kind not in (None, "number") or not all(map(plain.fullmatch, present)):
        return None
    if kind is None and any(map(_LEADING_ZERO.match, present)):
        return None
    sql = spellings.bare_number(cells.sql, mark, zeros=kind is not None)
    example = min(commas, default=None)
    notes = (number_note(cells.name, example, float(example.replace(",", "."))),) if example else ()
    return TypedColumn(Feature(cells.name), sql, notes)


def _truths(
    cells: Cells, kind: Kind | None, present: set[str], absent: Sequence[str]
) -> TypedColumn | None:
    # Single letters, and None beside Yes and No, may be labels.
    words = {cell.lower() for cell in present}
    if (
        kind == "date"
        or not words <= {*TRUE_WORDS, *FALSE_WORDS}
        or "none" in map(str.lower, absent)
    ):
        return None
    if not any(len(word) > 1 for word in words):
        return None
    sql = spellings.or_doubt(cells.sql, spellings.truth(cells.sql))
    return TypedColumn(Feature(cells.name, kind or "boolean"), sql)


def _dates(cells: Cells, kind: Kind | None, present: set[str]) -> TypedColumn | None:
    if kind not in (None, "date") or not all(re.fullmatch(spellings.ISO, c) for c in present):
        return None
    sql = spellings.or_doubt(cells.sql, spellings.days(spellings.iso_moment(cells.sql)))
    return TypedColumn(Feature(cells.name, "date"), sql)
