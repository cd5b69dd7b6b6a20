"""Files and frames in; typed, named columns out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from liftproof.table.columns import Column, Feature, Kind, Table
from liftproof.table.file import File
from liftproof.table.ids import group_codes, id_hash_sql, id_hashes
from liftproof.table.labels import match_label
from liftproof.table.reading import column_names, encode, read_table

if TYPE_CHECKING:
    from liftproof.table.writing import check_output, write_with_columns

__all__ = [
    "Column",
    "Feature",
    "File",
    "Kind",
    "Table",
    "check_output",
    "column_names",
    "encode",
    "group_codes",
    "id_hash_sql",
    "id_hashes",
    "match_label",
    "read_table",
    "write_with_columns",
]


def __getattr__(name: str) -> Any:
    # Writing needs DuckDB, which tables in memory should not pay for.
    if name in ("check_output", "write_with_columns"):
        return getattr(import_module("liftproof.table.writing"), name)
    raise AttributeError(f"module 'liftproof.table' has no attribute {name!r}")
