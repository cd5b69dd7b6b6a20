"""Which tables stay in an engine rather than being read into memory."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from liftproof.table.counting import row_count
from liftproof.table.file import as_file
from liftproof.table.reading import Kinds, is_spark, needs_engine

if TYPE_CHECKING:
    from liftproof.table.database import Database

MOST_ROWS = 2_000_000
MOST_CELLS = 25_000_000
MOST_TEXT_BYTES = 128 * 2**20


def is_large(data: Any, columns: Sequence[str]) -> bool:
    """Whether some `columns` of a path or a DuckDB relation are too much to hold in memory."""
    if not needs_engine(data):
        return False
    from liftproof.table.engine import refusing
    from liftproof.table.sources import text_bytes

    file = as_file(data)
    with refusing(f"read {file}"):
        if file and (size := text_bytes(file)) is not None:
            return size > MOST_TEXT_BYTES
    rows = row_count(data)
    return rows > MOST_ROWS or rows * len(columns) > MOST_CELLS


def open_database(data: Any, columns: Sequence[str], kinds: Kinds) -> "Database | None":
    """`data` in its engine, typed as `read_table` would type it. None if it belongs in memory."""
    if is_spark(data):
        from liftproof.table.spark import SparkTable

        return SparkTable(data, columns, kinds)
    if is_large(data, columns):
        from liftproof.table.duck import DuckTable

        return DuckTable(data, columns, kinds)
    return None
