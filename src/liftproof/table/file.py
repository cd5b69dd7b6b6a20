"""A path, with the settings that settle an ambiguous file."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftproof.errors import InputError
from liftproof.stored import PathLike

_TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")


@dataclass(frozen=True)
class File:
    """Goes wherever a path does.

    `decimal` is "." or ",". `dates` is "dmy" or "mdy". `sheet` names a workbook's sheet.
    `text` names columns that hold labels although they look like numbers or dates.
    """

    path: PathLike
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    text: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is {self.decimal!r}. Give '.' or ','.")
        if self.dates not in (None, "dmy", "mdy"):
            raise InputError(f"The order of dates is {self.dates!r}. Give 'dmy' or 'mdy'.")
        text = (self.text,) if isinstance(self.text, str) else tuple(self.text)
        object.__setattr__(self, "text", text)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)

    def paths(self) -> list[Path]:
        """The file itself, or the files of a folder or a glob in order of name."""
        path = os.path.expanduser(self.path)
        if os.path.isfile(path):
            return [Path(path)]
        if os.path.isdir(path):
            found = [p for p in Path(path).rglob("*") if _is_part(p.relative_to(path))]
        else:
            found = [Path(match) for match in glob.glob(path, recursive=True)]
        if files := sorted(p for p in found if p.is_file()):
            return files
        if os.path.isdir(path):
            raise InputError(f"The folder {self} holds no CSV or Parquet file.")
        if os.path.exists(path):
            raise InputError(f"{self} is not a regular file. Save the data to a file first.")
        raise InputError(f"There is no file {self}. Check the path.")


def as_file(data: Any) -> File | None:
    if isinstance(data, File):
        return data
    return File(data) if isinstance(data, str | os.PathLike) else None


def setting(name: str, value: str) -> str:
    """How to give a setting, for error messages."""
    return f"--{name} {value!r} (in Python, lp.table.File(path, {name}={value!r}))"


def _is_part(path: Path) -> bool:
    # Spark and Hive leave markers and unfinished parts under names that start with _ or a dot.
    hidden = any(part.startswith((".", "_")) for part in path.parts)
    return not hidden and path.name.lower().endswith(_TABLE_SUFFIXES)
