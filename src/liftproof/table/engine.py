"""The embedded DuckDB engine, and users' text as SQL text."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from liftproof.errors import InputError

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation

_MOST_THREADS = 8


def connect(scratch: Path | None = None) -> Connection:
    """A private connection that downloads nothing and spills only into `scratch`."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(scratch / "spill") if scratch else "",
        }
    )
    connection.execute("SET enable_progress_bar = false")
    # DuckDB turns a long IN list into a hash join, which lets threads reorder the rows.
    connection.execute("SET disabled_optimizers = 'in_clause'")
    return connection


def bound_memory(connection: Connection, columns: int) -> None:
    """Spill to disk beyond about 1 GB. Each thread needs room of its own for every column."""
    [(threads,)] = connection.sql("SELECT current_setting('threads')").fetchall()
    connection.execute(f"SET threads = {min(threads, _MOST_THREADS)}")
    connection.execute(f"SET memory_limit = '{max(800, 8 * columns)}MB'")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def among(value: str, texts: Iterable[str]) -> str:
    """Like IN, but it keeps rows in order also on a user's own connection."""
    return f"list_contains([{literals(texts)}], {value})"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""').replace("\0", "") + '"'


def path_literal(path: Path) -> str:
    """DuckDB would expand a * or [ in a file's name."""
    return literal(glob.escape(str(path.absolute())))


@contextmanager
def refusing(action: str) -> Iterator[None]:
    """Turn the engine's complaints about data and files into an `InputError`."""
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (duckdb.Error, OSError, EOFError, UnicodeError) as error:
        cause = re.split(r"\n\s*\n|\nPossible ", str(error))[0]
        if "CSV Error" in cause:
            cause += "\nLook there for an unclosed quote, or a separator in a cell without quotes."
        raise InputError(f"Cannot {action}: {cause[:600]}") from error
    except RuntimeError as error:
        # This is how DuckDB reports Ctrl-C during a query.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
