"""Conditions on derived columns, and ranges with holes, in SQL."""

from dataclasses import replace
from typing import Any

from sqlglot import exp

from liftproof.table.columns import Feature
from liftproof.trees import sql
from liftproof.trees.derived import Chain, Formula, Term

_OPERATORS = {"+": exp.Add, "-": exp.Sub, "<": exp.Sub, "*": exp.Mul}


def compound_condition(condition: Any, dialect: str, coded: "sql.Columns | None") -> Any:
    """Like `condition_expression`: true where `condition` holds, and false or NULL elsewhere."""
    column = condition.feature
    if isinstance(column, Formula):
        value = _formula(column.term, dialect, coded or {})
        gaps = exp.Is(this=value.copy(), expression=exp.Null()), sql._is_nan(value.copy(), dialect)
        missing, test = exp.or_(*gaps), sql._in_interval(value, condition, True)
        return exp.or_(missing, test) if condition.missing else exp.and_(exp.not_(missing), test)
    if isinstance(column, Chain):
        every = exp.and_(*(sql.condition_expression(c, dialect, coded) for c in column.conditions))
        failed = exp.not_(exp.Coalesce(this=every, expressions=[exp.false()]))
        return every if condition.low is None else failed
    pieces = (replace(piece, missing=condition.missing) for piece in condition.pieces)
    return exp.or_(*(sql.condition_expression(piece, dialect, coded) for piece in pieces))


def _formula(term: Term, dialect: str, coded: "sql.Columns") -> Any:
    if isinstance(term, str):
        return (
            exp.paren(coded[term]) if term in coded else sql._typed_column(Feature(term), dialect)
        )
    if not isinstance(term, tuple):
        return sql.literal(term)
    a, *rest = (_formula(part, dialect, coded) for part in term[1:])
    if term[0] == "abs":
        return exp.Abs(this=a)
    if term[0] == "/":
        divisor = exp.Nullif(this=rest[0], expression=sql.literal(0.0))
        return exp.Paren(this=exp.Div(this=a, expression=divisor, typed=True))
    return exp.Paren(this=_OPERATORS[term[0]](this=a, expression=rest[0]))
