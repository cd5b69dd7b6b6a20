"""A Spark DataFrame, typed where it lies. Nothing of ours has to be installed on the workers."""

import math
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sqlglot import exp

from liftproof.errors import InputError
from liftproof.table.arrays import PROBLEMS
from liftproof.table.columns import MAX_LEVELS, Feature, Kind, bad_cell
from liftproof.table.database import POSITION, Beside, Database
from liftproof.table.ids import INEXACT_ID, MISSING_ID, SHORT, id_hash_sql
from liftproof.table.labels import Wanted, code_labels, is_missing, label_of, locate
from liftproof.table.reading import Kinds, wanted_columns

_INTEGERS = ("byte", "short", "integer", "long")
_EXACT_BELOW = {"float": 2**24, "double": 2**53, "decimal": 1e38}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((*_INTEGERS, *_EXACT_BELOW, "void"), "number"),
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "date"),
    **dict.fromkeys(("string", "char", "varchar"), "text"),
    "boolean": "boolean",
}


def open_spark(master: str, source: str) -> Any:
    """A catalog's table, or Parquet files by their path or URL, as a DataFrame."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError("Spark is not installed. Run: pip install 'liftproof[spark]'") from None
    builder = SparkSession.builder.master(master).appName("liftproof")
    if master.startswith("local"):
        for name in ("spark.driver.bindAddress", "spark.driver.host"):
            builder = builder.config(name, "127.0.0.1")
        builder = builder.config("spark.ui.enabled", "false")
    is_path = "/" in source or source.endswith((".parquet", ".pq")) or os.path.exists(source)
    with refusing(f"open {source} on Spark as {'Parquet' if is_path else 'a table'}"):
        session = builder.getOrCreate()
        return session.read.parquet(source) if is_path else session.table(source)


@contextmanager
def refusing(action: str) -> Iterator[None]:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        cause = " ".join(str(error).strip().splitlines()[:2])
        raise InputError(f"Cannot {action}: {cause[:600]}") from error


def column_of(frame: Any, expression: exp.Expression, unit: str | None) -> Any:
    """An expression over named columns as a Spark column of `frame`. `unit` holds ids."""
    from pyspark.sql import functions

    for column in list(expression.find_all(exp.Column)):
        field = frame.schema.fields[locate([column.name], frame.columns)[0]]
        cell, stored = exp.column(field.name, quoted=True).sql("spark"), field.dataType.typeName()
        if column.name == unit:
            cell = _id(cell, stored)
        elif stored == "timestamp":
            cell = f"date_from_unix_date(CAST({_value(cell, stored)} AS INT))"
        column.replace(exp.Var(this=cell))
    return functions.expr(expression.sql("spark"))


class SparkTable(Database):
    dialect, local, hash_function = "spark", False, "xxhash64"

    def __init__(self, frame: Any, columns: Sequence[str], kinds: Kinds) -> None:
        super().__init__()
        self._session = frame.sparkSession
        wanted = wanted_columns(frame.columns, columns, kinds)
        positions = locate([column.name for column in wanted], frame.columns)
        self._stored = [frame.schema.fields[j].dataType.typeName() for j in positions]
        with self._resources as opening, refusing("read the Spark DataFrame"):
            numbered = frame.toDF(*(f"f{j}" for j in range(len(frame.columns))))
            raw = numbered.selectExpr(*(f"f{at} AS c{j}" for j, at in enumerate(positions)))
            self._raw, self.notes = self._cached(raw), ()
            self._joined = self._session.table(self._raw)
            self._faults: list[tuple[int, str, str]] = []
            self.features, values = zip(*map(self._type, range(len(wanted)), wanted), strict=True)
            self._refuse_faults()
            named = (f"{value} AS v{j}" for j, value in enumerate(values))
            self.table = self._named(self._joined.selectExpr(*named))
            self._resources = opening.pop_all()

    def holds_text(self, name: str) -> bool:
        return _KINDS[self._stored[self.features.index(self.feature(name))]] == "text"

    def rows(self, query: exp.Expression) -> list[tuple[Any, ...]]:
        with refusing("query the Spark DataFrame"):
            return list(map(tuple, self._session.sql(self.printed(query)).collect()))

    def arrays(self, query: exp.Expression) -> Mapping[str, np.ndarray]:
        rows, found = self.rows(query), {}
        for j, name in enumerate(query.named_selects):  # type: ignore[attr-defined]
            values = [math.nan if row[j] is None else row[j] for row in rows]
            found[name] = np.array(values, object if rows and isinstance(values[0], str) else None)
        return found

    def stage(self, query: exp.Select, beside: Beside | None = None) -> str:
        assert beside is None
        with refusing("query the Spark DataFrame"):
            return self._cached(self._session.sql(self.printed(query)))

    def id_hashes(self, ids: exp.Expression, salt: object) -> exp.Expression:
        digits = [id_hash_sql(ids, salt), exp.convert(16), exp.convert(10)]
        return exp.cast(exp.Anonymous(this="conv", expressions=digits), "bigint")

    def _cached(self, frame: Any) -> str:
        frame = frame.selectExpr("*", f"monotonically_increasing_id() AS {POSITION}").persist()
        self._resources.callback(frame.unpersist)
        return self._named(frame)

    def _named(self, frame: Any) -> str:
        name = f"liftproof_{secrets.token_hex(6)}"
        frame.createTempView(name)
        self._resources.callback(self._session.catalog.dropTempView, name)
        return name

    def _type(self, j: int, wanted: Wanted) -> tuple[Feature, str]:
        cell, stored = f"c{j}", self._stored[j]
        held = _KINDS.get(stored)
        kind = wanted.kind or held
        if kind is None or held is None or (held == "text" and kind not in ("text", "id")):
            raise InputError(
                f"Column {wanted.name!r} holds {stored} values. Cast it to "
                f"{f'a {kind}' if held else 'numbers or text'} in Spark first."
            )
        if kind == "text":
            return self._type_labels(j, wanted)
        if kind == "id":
            self._faults.append((j, f"coalesce(CAST({cell} AS STRING), '') = ''", MISSING_ID))
            if stored in _EXACT_BELOW:
                size = f"abs(CAST({cell} AS DOUBLE))"
                short = f"{size} < {SHORT} AND round({size}, 3) = {size}"
                exact = f"if({cell} % 1 = 0, {size} < {_EXACT_BELOW[stored]}, {short})"
                self._faults.append((j, f"NOT {exact}", INEXACT_ID))
            return Feature(wanted.name, kind), _id(cell, stored)
        value = _value(cell, stored)
        self._faults.append((j, f"abs({value}) = double('inf')", PROBLEMS["infinite"]))
        if (kind == "date") != (held == "date"):
            self._faults.append((j, f"{value} IS NOT NULL", PROBLEMS[kind]))
        if kind == "boolean":
            self._faults.append((j, f"{value} NOT IN (0, 1)", PROBLEMS[kind]))
        return Feature(wanted.name, kind), value

    def _type_labels(self, j: int, wanted: Wanted) -> tuple[Feature, str]:
        from pyspark.sql import functions

        # Labels travel as hex, which no collation merges and no parser rewrites.
        key = f"hex(CAST(c{j} AS STRING))"
        query = f"SELECT {key}, first(c{j}), count(*) FROM {self._raw} GROUP BY 1"
        found = self._session.sql(f"{query} LIMIT {MAX_LEVELS + 3}").collect()
        found = [row for row in found if not is_missing(row[1])]
        labels, counts = [label_of(row[1]) for row in found], [row[2] for row in found]
        feature, codes, notes = code_labels(wanted, labels, counts, typed_by_hand=False)
        self.notes += tuple(notes)
        pairs = [f"('{r[0]}', {c:.0f})" for r, c in zip(found, codes, strict=True) if c == c]
        if not pairs:
            return feature, "CAST(NULL AS DOUBLE)"
        lookup = self._session.sql(f"SELECT * FROM VALUES {', '.join(pairs)} AS t(key{j}, code{j})")
        matches = functions.expr(f"{key} = key{j}")
        self._joined = self._joined.join(functions.broadcast(lookup), matches, "left")
        return feature, f"CAST(code{j} AS DOUBLE)"

    def _refuse_faults(self) -> None:
        counts = (f"count_if({condition})" for _, condition, _ in self._faults)
        [found] = self._session.table(self._raw).selectExpr(*counts).collect()
        for (j, condition, problem), count in zip(self._faults, found, strict=True):
            if count and (first := self.first(self._raw, exp.Var(this=condition), f"c{j}")):
                raise bad_cell(self.features[j].name, first[0], first[1], problem)


def _value(cell: str, stored: str) -> str:
    """A number, a truth value or a day since 1970 in UTC, as a double."""
    if stored == "timestamp":
        cell = f"floor(unix_micros({cell}) / 86400000000)"
    elif _KINDS[stored] == "date":
        cell = f"unix_date(CAST({cell} AS DATE))"
    return f"nanvl(CAST({cell} AS DOUBLE), CAST(NULL AS DOUBLE))"


def _id(cell: str, stored: str) -> str:
    if stored in _EXACT_BELOW:
        whole, other = (f"CAST(CAST({cell} AS {t}) AS STRING)" for t in ("DECIMAL(38)", "DOUBLE"))
        return f"if({cell} % 1 = 0, {whole}, {other})"
    return f"CAST({cell} AS {'BIGINT' if stored in (*_INTEGERS, 'boolean') else 'STRING'})"
