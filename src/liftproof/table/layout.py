"""Where the table is in a text file or workbook. The outcome is a CSV file that DuckDB can scan."""

import csv
import datetime
import gzip
import io
import re
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from liftproof.errors import InputError, suggestion
from liftproof.table.file import File, setting
from liftproof.table.labels import fold, fold_name, label_of
from liftproof.table.reading import check_width

MAX_LINE_BYTES = 2_000_000
MAX_WORKBOOK_BYTES = 2**30
HEAD_ROWS = 200
_SAMPLED_CELLS = 5_000
_CACHED_BYTES = 2**18
_CHUNK_BYTES = 2**22
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ("\t", ";", ",", "|")
_CLEAR_DECIMAL = re.compile(r"\W{0,4}(?:0([.,])\d+|[\d.,]*\d([.,])(?:\d\d?|\d{4,}))\W{0,4}")

Rows = list[list[str]]


@dataclass(frozen=True)
class Layout:
    """A UTF-8 file whose first row is the header. `decimal` is the mark its first rows suggest."""

    path: Path
    header: tuple[str, ...]
    separator: str
    decimal: str | None
    gzipped: bool = False
    notes: tuple[str, ...] = ()


def text_layout(path: Path, near: Sequence[str], copy: Path) -> Layout:
    """Find the header. A file that DuckDB cannot scan as it stands is rewritten to `copy`."""
    encoding, mixed_line_ends = _survey_bytes(path)
    with io.TextIOWrapper(_open_bytes(path), encoding) as text:
        lines = list(islice(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), HEAD_ROWS))
    if any(len(line) > MAX_LINE_BYTES for line in lines):
        raise InputError(f"{path} has a line over the limit of {MAX_LINE_BYTES:,} characters.")
    if "\0" in "".join(lines):
        raise _not_text(path)
    parsed = {separator: _parse(lines, separator) for separator in _SEPARATORS}
    matches = {separator: _best_match(rows, near) for separator, (rows, _) in parsed.items()}
    separator = max(parsed, key=lambda s: (matches[s], _regularity(parsed[s][0])))
    if not matches[separator]:
        parsed[" "] = _parse(lines, " ")
        spaced, other = parsed[" "][0], parsed[separator][0]
        if not _regularity(other) and (
            _best_match(spaced, near) or _regularity(spaced) == len(spaced)
        ):
            separator = " "
    rows, first_lines = parsed[separator]
    start = _header_row(rows, near, str(path))
    notes = _title_notes(rows, start)
    decimal = _decimal_mark(rows[start + 1 :])
    header = tuple(rows[start])
    if encoding == "utf_8_sig" and not (start or mixed_line_ends or separator == " "):
        return Layout(path, header, separator, decimal, _is_gzipped(path))
    with io.TextIOWrapper(_open_bytes(path), encoding, newline="") as text:
        for _ in range(first_lines[start]):
            text.readline()
        if separator == " ":
            _write_rows(_reader(text, " "), copy)
            return Layout(copy, header, ",", decimal, notes=notes)
        if mixed_line_ends:
            _write_rows(csv.reader(text, delimiter=separator, strict=True), copy, separator)
        else:
            with copy.open("w", encoding="utf-8", newline="") as out:
                shutil.copyfileobj(text, out, _CHUNK_BYTES)
    return Layout(copy, header, separator, decimal, notes=notes)


def workbook_layout(path: Path, near: Sequence[str], file: File, copy: Path) -> Layout:
    """Copy the sheet that holds the table to `copy`."""
    from python_calamine import CalamineError, CalamineWorkbook

    sheet = file.sheet
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(f"{path} unpacks to over 1 GiB, the limit. Save it as CSV.")
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        titles = [t for t in book.sheet_names if sheet is None or fold(t) == fold(str(sheet))]
        if not titles:
            raise InputError(
                f"{path} has no sheet {sheet!r}. {suggestion(str(sheet), book.sheet_names)}"
            )
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook ({error}). Save it as CSV.") from error
    heads = {
        title: [list(map(_cell_text, row)) for row in cells.to_python(nrows=HEAD_ROWS)]
        for title, cells in sheets.items()
    }
    title = _table_sheet(heads, near, path)
    start = _header_row(heads[title], near, str(path))
    rows = sheets[title].to_python()[start:]
    # Cells that are stored as numbers take on the decimal mark of those typed as text.
    typed = [[cell for cell in row if isinstance(cell, str)] for row in rows[1:HEAD_ROWS]]
    decimal = file.decimal or _decimal_mark(typed)
    _write_rows(([_cell_text(cell, decimal or ".") for cell in row] for row in rows), copy)
    chosen = (f"Read the sheet {title!r}.",) if len(heads) > 1 else ()
    notes = (*chosen, *_title_notes(heads[title], start))
    return Layout(copy, tuple(heads[title][start]), ",", decimal, notes=notes)


def first_cells(layout: Layout) -> list[set[str]]:
    """The distinct cells of each column in the first whole rows."""
    width = len(layout.header)
    rows: Rows = []
    with io.TextIOWrapper(_open_bytes(layout.path), "utf_8_sig", "replace") as text:
        reader = csv.reader(text, delimiter=layout.separator)
        with suppress(csv.Error):
            rows.extend(islice(reader, 1, max(50, _SAMPLED_CELLS // width)))
    whole = (row for row in rows if len(row) == width and any(row))
    return list(map(set, zip(*whole, strict=True))) or [set() for _ in layout.header]


def casts_safely(layout: Layout) -> bool:
    """Whether nothing in the file looks like 007, 1_0 or +-1, which DuckDB takes for numbers."""
    if layout.gzipped:
        return False
    with layout.path.open("rb") as stream:
        while chunk := stream.read(_CACHED_BYTES) + stream.readline(MAX_LINE_BYTES):
            codes = np.frombuffer(b"\n" + chunk, np.uint8)
            before, digit = codes[:-2], codes - ord("0") < 10
            starts = (before <= ord('"')) | (before == ord(layout.separator))
            misread = starts & (codes[1:-1] == ord("0"))
            if b"_" in chunk:
                misread |= digit[:-2] & (codes[1:-1] == ord("_"))
            if (misread & digit[2:]).any() or (b"+" in chunk and b"+-" in chunk):
                return False
    return True


def _is_gzipped(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def _open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if _is_gzipped(path) else path.open("rb")


def _survey_bytes(path: Path) -> tuple[str, bool]:
    """The encoding, judged on the first stretch that is not ASCII, and whether line ends vary."""
    sample, line_ends = b"", set()
    try:
        with _open_bytes(path) as stream:
            while chunk := stream.read(_CHUNK_BYTES) + stream.readline(MAX_LINE_BYTES):
                if len(chunk) == _CHUNK_BYTES + MAX_LINE_BYTES and b"\r" not in chunk:
                    raise InputError(
                        f"{path} has a line over the limit of {MAX_LINE_BYTES:,} bytes."
                    )
                sample = sample or (b"" if chunk.isascii() else chunk)
                if b"\r" not in chunk:
                    line_ends.add("\n")
                else:
                    codes = np.frombuffer(b" " + chunk + b" ", np.uint8)
                    paired = np.array_equal(codes[:-1] == ord("\r"), codes[1:] == ord("\n"))
                    line_ends.update(["\r\n"] if paired else ["\r", "\n"])
    except zlib.error as error:
        raise InputError(f"{path} is a damaged gzip file ({error}).") from error
    if not sample:
        return "utf_8_sig", len(line_ends) > 1
    from charset_normalizer import from_bytes

    # A cut after a line end can halve a UTF-16 unit. Tables also look messier than prose.
    if len(sample) > _CHUNK_BYTES and len(sample) % 2:
        sample = sample[:-1]
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    fitting = [e for e in _ENCODINGS if any(e in match.could_be_from_charset for match in matches)]
    if not fitting:
        raise _not_text(path)
    return fitting[0].replace("utf_8", "utf_8_sig"), len(line_ends) > 1


def _not_text(path: Path) -> InputError:
    return InputError(f"{path} is not text in a known encoding. Save it as CSV in UTF-8.")


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parse(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The rows that these lines hold, and the line on which each starts."""
    reader = _reader(lines, separator)
    rows, first_lines = [], [0]
    try:
        for row in reader:
            rows.append(row)
            first_lines.append(reader.line_num)
    except csv.Error:
        pass  # Under the wrong separator, a whole line can be one overlong cell.
    return rows, first_lines


def _matches(rows: Rows, near: Sequence[str]) -> list[int]:
    """How many of the names each row holds, down to the first that holds them all."""
    names, counts = set(map(fold_name, near)), []
    for row in rows:
        counts.append(len(names.intersection(map(fold_name, row))))
        if counts[-1] == len(names):
            break
    return counts


def _best_match(rows: Rows, near: Sequence[str]) -> int:
    return max(_matches(rows, near), default=0)


def _regularity(rows: Rows) -> int:
    """How many rows share the commonest width, if that is more than one cell."""
    widths = Counter(len(row) for row in rows if row).most_common(1)
    return widths[0][1] if widths and widths[0][0] > 1 else 0


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_row(rows: Rows, near: Sequence[str], source: str) -> int:
    """The first row that holds the most names of `near`, or else the first well-filled row."""
    matches = _matches(rows, near)
    if any(matches):
        start = matches.index(max(matches))
    elif fullest := max(map(_filled, rows), default=0):
        start = next(i for i, row in enumerate(rows) if 2 * _filled(row) > fullest)
    else:
        raise InputError(f"{source} holds no table: it is empty.")
    check_width(len(rows[start]))
    return start


def _title_notes(rows: Rows, start: int) -> tuple[str, ...]:
    titles = sum(_filled(row) > 0 for row in rows[:start])
    return (f"Rows skipped above the header: {titles}.",) if titles else ()


def _decimal_mark(rows: Rows) -> str | None:
    found = (_CLEAR_DECIMAL.fullmatch(cell) for row in rows for cell in row[:100] if len(cell) < 30)
    marks = {m[1] or m[2] for m in found if m and m[0].count(m[1] or m[2]) == 1}
    return marks.pop() if len(marks) == 1 else None


def _table_sheet(heads: dict[str, Rows], near: Sequence[str], path: Path) -> str:
    """The sheet that holds the most names of `near`, or else the one with the most cells."""
    matches = {title: _best_match(rows, near) for title, rows in heads.items()}
    best = [title for title in heads if matches[title] == max(matches.values())]
    if not matches[best[0]]:
        return max(best, key=lambda title: sum(map(_filled, heads[title])))
    if len(best) > 1:
        raise InputError(
            f"The sheets {best[0]!r} and {best[1]!r} of {path} both hold these columns. "
            f"Choose one, as in {setting('sheet', best[0])}."
        )
    return best[0]


def _cell_text(cell: Any, decimal: str = ".") -> str:
    if isinstance(cell, float):
        # A workbook keeps 15 digits, so a longer number must not pass for an exact id.
        text = f"{cell:.16e}" if abs(cell) >= 1e15 else repr(cell + 0.0).removesuffix(".0")
        return text.replace(".", decimal)
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else label_of(cell)


def _write_rows(rows: Iterable[Iterable[str]], path: Path, separator: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, delimiter=separator).writerows(rows)
