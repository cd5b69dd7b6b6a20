"""A flat tree as one SQL expression that routes every row as `FlatTree.apply` does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import exp

from liftproof.errors import InputError, suggestion
from liftproof.table.columns import Feature
from liftproof.table.labels import FALSE_WORDS, MISSING_LABELS, TRUE_WORDS
from liftproof.trees.flat import FlatTree
from liftproof.trees.rules import Condition, Interval, Subset, first_day_after, shortest_bound

DIALECTS = ("duckdb", "postgres", "spark", "bigquery", "snowflake")
MAX_DEPTH = 64
_TRUTHS = ((*FALSE_WORDS, "0", "0.0"), (*TRUE_WORDS, "1", "1.0"))

Columns = Mapping[str, exp.Expression]


def check_dialect(dialect: str) -> str:
    if dialect not in DIALECTS:
        raise InputError(
            f"There is no SQL dialect {dialect!r}. {suggestion(str(dialect), DIALECTS)}"
        )
    return dialect


def literal(value: Any) -> exp.Expression:
    """`value` in SQL. A float is cast from its text, since a bare one is read as a decimal."""
    if isinstance(value, exp.Expression):
        return value.copy()
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        text = repr(value) if math.isfinite(value) else str(value).replace("inf", "Infinity")
        return _cast(exp.Literal.string(text.replace("nan", "NaN")), "double")
    return exp.convert(value)  # type: ignore[return-value]


def case_expression(
    tree: FlatTree,
    leaf_expressions: Mapping[int, Any] | Sequence[Any] | None = None,
    dialect: str = "duckdb",
    coded: Columns | None = None,
) -> exp.Expression:
    """A CASE that yields `leaf_expressions[node]`, by default the number of the row's leaf.

    Entries are sqlglot expressions or plain values. Print the result in the same `dialect`.
    `coded` replaces columns by expressions that already give the numbers of `apply`'s matrix.
    """
    check_dialect(dialect)
    if tree.depth.max() > MAX_DEPTH:
        raise InputError(f"SQL is limited to trees of depth {MAX_DEPTH}. Fit a shallower tree.")

    def build(node: int) -> exp.Expression:
        whens = []
        while not tree.is_leaf(node):
            test = condition_expression(tree.edge(tree.left[node]), dialect, coded)
            whens.append(exp.If(this=test, true=build(tree.left[node])))
            node = tree.right[node]
        last = literal(node if leaf_expressions is None else leaf_expressions[int(node)])
        return exp.Case(ifs=whens, default=last) if whens else last

    return build(0)


def condition_expression(
    condition: Condition, dialect: str = "duckdb", coded: Columns | None = None
) -> Any:
    """A test that is true where `condition` holds, and false or NULL elsewhere."""
    feature = condition.feature
    given = (coded or {}).get(feature.name)
    value = _typed_column(feature) if given is None else given.copy()
    numeric = given is not None or feature.kind == "number"
    nan = _is_nan(value.copy(), dialect) if numeric else _is_blank(value, feature)
    if isinstance(condition, Subset):
        test = _in_levels(value, condition, numeric)
    else:
        test = _in_interval(value, condition, numeric)
    null = exp.Is(this=value.copy(), expression=exp.Null())
    if condition.missing:
        return exp.or_(null, nan, test, copy=False)
    present = exp.not_(null) if condition.every_value else None
    if isinstance(condition, Subset) and not condition.negated:
        return test
    return exp.and_(present, nan and exp.not_(nan), test, copy=False)


def _cast(value: Any, to: str) -> exp.Expression:
    return exp.Cast(this=value, to=exp.DataType.build(to))


def _typed_column(feature: Feature) -> exp.Expression:
    column = exp.column(feature.name, quoted=True)
    if feature.kind in ("number", "date"):
        return _cast(column, "double" if feature.kind == "number" else "date")
    text = _cast(column, "text")
    if feature.kind == "text" and not _is_tidy(feature):
        return text
    text = exp.Lower(this=exp.Trim(this=text))
    if feature.kind == "text":
        return text
    whens = [
        exp.If(this=text.isin(*spellings), true=literal(number))
        for number, spellings in enumerate(_TRUTHS)
    ]
    return exp.Case(ifs=whens)


def _is_tidy(feature: Feature) -> bool:
    """Whether levels can be matched whatever their case and padding, as `encode` matches them."""
    return len({level.strip().lower() for level in feature.levels}) == len(feature.levels)


def _is_nan(value: exp.Expression, dialect: str) -> exp.Expression:
    if dialect in ("postgres", "snowflake"):
        return exp.EQ(this=value, expression=literal(math.nan))
    return exp.IsNan(this=value)


def _is_blank(value: exp.Expression, feature: Feature) -> Any:
    """The test for text that stands for a missing value, such as "" and "n/a"."""
    if feature.kind != "text":
        return None
    known = {level.strip().lower() for level in feature.levels}
    blanks = [label for label in MISSING_LABELS if label not in known]
    return value.isin(*blanks) if blanks else None


def _in_levels(value: exp.Expression, subset: Subset, by_code: bool) -> Any:
    if not subset.levels:
        return exp.convert(subset.negated)
    listed: list[Any] = sorted(subset.levels)
    if by_code:
        listed = [k for k, level in enumerate(subset.feature.levels) if level in subset.levels]
    elif _is_tidy(subset.feature):
        # Engines lower the case of other alphabets each in its own way, so the engine does it.
        bare = [level.strip(" ") for level in listed]
        listed = [s.lower() if s.isascii() else exp.Lower(this=literal(s)) for s in bare]
    test = value.isin(*listed)
    return exp.not_(test) if subset.negated else test


def _in_interval(value: exp.Expression, interval: Interval, numeric: bool) -> Any:
    def compare(threshold: float, if_strict: Any, otherwise: Any) -> Any:
        if interval.feature.kind == "date" and not numeric:
            bound, strict = _cast(literal(first_day_after(threshold)), "date"), True
        else:
            number, strict = shortest_bound(threshold)
            bound = literal(number)
        return (if_strict if strict else otherwise)(this=value.copy(), expression=bound)

    tests = [] if interval.low is None else [compare(interval.low, exp.GTE, exp.GT)]
    if interval.high < math.inf:
        tests.append(compare(interval.high, exp.LT, exp.LTE))
    return exp.and_(*tests, copy=False) if tests else exp.true()
