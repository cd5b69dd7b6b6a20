"""Arms, and the chance that each row had of getting its own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from liftproof.errors import InputError
from liftproof.scores import arm_order
from liftproof.study.costs import per_arm
from liftproof.study.question import Question
from liftproof.study.source import MAX_ARMS, Design
from liftproof.table import Table, group_codes, match_label
from liftproof.table.columns import bad_cell
from liftproof.trees.rules import Label

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")


def ordered_arms(question: Question, labels: Sequence[str]) -> tuple[str, ...]:
    """The arms, control first. Only 0/1, false/true and no/yes imply which that is."""
    what = f"The treatment column {question.treatment!r}"
    return tuple(labels[k] for k in arm_order(labels, question.control, what, MAX_ARMS))


def arm_kind(arms: Sequence[str]) -> str:
    """What a treatment column with these labels holds, unless it is known to be text."""
    if set(arms) == {"false", "true"}:
        return "boolean"
    return "number" if all(map(_NUMBER.fullmatch, arms)) else "text"


def arm_names(question: Question, design: Design) -> tuple[str, ...]:
    """How the arms are worded. A bare 0 or 1 would not read as an arm."""
    label = Label.of(question.treatment, question.labels)
    if design.arm_kind == "text":
        plain = list(design.arms)
    elif design.labels == (0, 1):
        plain = ["no treatment", "the treatment"]
    else:
        plain = [f"{label.name} {arm}" for arm in design.arms]
    given = {match_label(arm, design.arms): name for arm, name in label.values.items()}
    return tuple(given.get(arm, name) for arm, name in zip(design.arms, plain, strict=True))


def own_chances(propensity: Any, arms: Sequence[str], columns: Mapping[str, Any]) -> list[Any]:
    """For each arm, the chance of that arm as a row in it reads it. Arrays or SQL expressions.

    One column is the chance of treatment with two arms, and of the arm received with more.
    """
    if not isinstance(propensity, str | Mapping):
        raise InputError(
            "propensity must name a column, or a column for each arm. Give fixed shares as shares."
        )
    if isinstance(propensity, str) and len(arms) > 2:
        return [columns[propensity]] * len(arms)
    named = per_arm(propensity, "propensity", arms)
    if not all(isinstance(name, str) for name in named.values()):
        raise InputError("propensity must name a column for each arm. Give fixed shares as shares.")
    treated = [columns[named[arm]] for arm in arms[1:]]
    return [columns[named[arms[0]]] if arms[0] in named else 1 - sum(treated), *treated]


def inverse_chances(
    question: Question, table: Table, arms: Sequence[str], arm: np.ndarray
) -> np.ndarray | None:
    if question.strata:
        return _within_strata(question.strata, table, arms, arm)
    if question.propensity is None:
        return None
    columns = {column.feature.name: column.values for column in table.columns}
    chances = np.stack(own_chances(question.propensity, arms, columns), axis=1)
    if (bad := ~((chances > 0) & (chances < 1)).all(1)).any():
        raise impossible_chance(question, arms, int(bad.argmax()), chances[bad.argmax()])
    return 1 / chances[np.arange(len(arm)), arm]


def impossible_chance(
    question: Question, arms: Sequence[str], row: int, chances: np.ndarray
) -> InputError:
    """The refusal of a row, given its chance of each arm."""
    bad = np.flatnonzero(~((chances > 0) & (chances < 1)))
    k = bad[-1] if len(bad) == len(arms) else bad[0]
    return InputError(
        f"By propensity {question.propensity!r}, the chance of {arms[k]!r} is {chances[k]:g} in "
        f"data row {row + 1:,}. It must lie strictly between 0 and 1: leave out rows that could "
        "not have received every arm."
    )


def blank_arm(question: Question, row: int) -> InputError:
    return bad_cell(question.treatment, row, None, "every row needs an arm.")


def blank_stratum(column: str, row: int) -> InputError:
    return bad_cell(column, row, None, "it needs a stratum.")


def stratum_lacks_arm(column: str, stratum: object, arm: str) -> InputError:
    return InputError(
        f"No row with {column} = {str(stratum)!r} is in the arm {arm!r}. Every stratum needs every "
        "arm: merge small strata, or leave this one out."
    )


def _within_strata(name: str, table: Table, arms: Sequence[str], arm: np.ndarray) -> np.ndarray:
    column = table[name]
    if column.feature.kind != "id" and np.isnan(column.values).any():
        raise blank_stratum(name, int(np.isnan(column.values).argmax()))
    stratum = group_codes(column.decoded().astype(str))
    counts = np.zeros((stratum.max() + 1, len(arms)))
    np.add.at(counts, (stratum, arm), 1)
    if (empty := np.argwhere(counts == 0)).size:
        label = column.decoded()[(stratum == empty[0, 0]).argmax()]
        raise stratum_lacks_arm(name, label, arms[empty[0, 1]])
    return counts.sum(1)[stratum] / counts[stratum, arm]
