"""How many rows a table has, without typing any of its columns."""

from collections.abc import Sequence
from typing import Any

from liftproof.table.arrays import open_arrays
from liftproof.table.columns import Column
from liftproof.table.reading import needs_engine


def row_count(data: Any, near: Sequence[str] = ()) -> int:
    if not needs_engine(data):
        first = open_arrays(data)[1](0)
        return len(first.values if isinstance(first, Column) else first)
    from liftproof.table.sources import open_source

    with open_source(data, near) as source:
        [(rows,)] = source.relation.aggregate("count(*)").fetchall()
    return int(rows)
