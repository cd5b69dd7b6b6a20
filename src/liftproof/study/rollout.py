"""Applying a policy to a table: the hard cap on spend, the holdout, and signs of drift."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftproof import table as tables
from liftproof.errors import InputError, listing
from liftproof.stored import PathLike, plain_fields
from liftproof.study.costs import check_cost_column
from liftproof.study.policy import WHAT_IF, Policy
from liftproof.table import Table, group_codes, read_table
from liftproof.table.labels import fold
from liftproof.wording import number

ACTION = "action"
_CLEAR_SHIFT = 0.05


@dataclass(frozen=True)
class Rollout:
    """Each row's action, how many rows get each arm, the known spend, and what to look at."""

    counts: dict[str, int]
    spend: float | None
    notes: tuple[str, ...]
    _actions: np.ndarray

    @property
    def actions(self) -> np.ndarray:
        return self._actions

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)


def roll_out(policy: Policy, data: Any, out: PathLike | None, holdout: float) -> Rollout:
    if not 0 <= holdout < 1:
        raise InputError(f"holdout is {holdout}. Give a share from 0 to under 1, such as 0.1.")
    if out is not None:
        tables.check_output(data, out)
    capped = policy.budget is not None and any(policy.shares[1:])
    costs = [price.column for price in policy.prices if price.column and capped]
    table = policy.read(data, costs, by_unit=capped or holdout > 0)
    by_rule = policy.rule_actions(table)
    notes = [*table.notes, *_unseen_levels(policy, data, table), *_shifts(policy, by_rule)]
    actions, added, spend = policy.within_budget(by_rule, table), {}, None
    if holdout:
        held = (policy.lottery(table, "holdout") < policy.cutoff(holdout)) & (actions > 0)
        actions, added = actions * ~held, {"holdout": held}
        notes.append(f"{held.sum():,} rows that the rule would treat are held out at random.")
    if capped:
        actions, spend = _under_cap(policy, table, actions, notes)
    if policy.what_if:
        added["status"] = np.full(len(table), WHAT_IF, dtype=object)
        notes.insert(0, f"{WHAT_IF}.")
    labels = policy.labelled(actions)
    if out is not None:
        tables.write_with_columns(
            data, out, {ACTION: labels, **added}, near=list(filter(None, table.names))
        )
    counts = np.bincount(actions, minlength=len(policy.arms)).tolist()
    return Rollout(dict(zip(policy.arm_names, counts, strict=True)), spend, tuple(notes), labels)


def _under_cap(
    policy: Policy, table: Table, actions: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, float]:
    """Treat units in the order of their lottery numbers until the budget is spent."""
    columns = {price.column: table[price.column].values for price in policy.prices if price.column}
    for name, values in columns.items():
        check_cost_column(name, values)
    unit = group_codes(table[policy.unit]) if policy.unit else np.arange(len(table))
    cost = np.zeros(len(table))
    for arm, price in enumerate(policy.prices):
        np.copyto(cost, price.upfront(columns), where=actions == arm)
    if policy.cost_per == "cluster":
        cost /= np.bincount(unit)[unit]
    unit_cost = np.bincount(unit, cost)
    lottery = np.zeros(len(unit_cost), np.uint32)
    lottery[unit] = policy.lottery(table, "budget")
    order, limit = np.argsort(lottery, kind="stable"), (policy.budget or 0) * len(table)
    over = np.zeros(len(unit_cost), bool)
    over[order] = np.cumsum(unit_cost[order]) > limit
    dropped = over[unit] & (unit_cost[unit] > 0)
    if dropped.any():
        notes.append(f"{dropped.sum():,} rows are left untreated to stay within {number(limit)}.")
    if not all(price.known for price in policy.prices):
        notes.append("Costs that fall due on a purchase are not known yet, so the cap omits them.")
    return actions * ~dropped, float(cost[~dropped].sum())


def _unseen_levels(policy: Policy, data: Any, table: Table) -> list[str]:
    notes = []
    for feature in policy.tree.features:
        if (
            feature.kind == "text"
            and (unseen := table[feature.name].values == len(feature.levels)).any()
        ):
            found = read_table(data, table.names, kinds={feature.name: "text"})[feature.name]
            new = [v for v in found.feature.levels if fold(v) not in map(fold, feature.levels)]
            notes.append(
                f"{unseen.sum():,} rows have a {feature.name!r} that the study never saw "
                f"({listing(new)}). They count as none of the levels that the rule names."
            )
    return notes


def _shifts(policy: Policy, actions: np.ndarray) -> list[str]:
    notes, rows = [], max(len(actions), 1)
    for arm, then in enumerate(policy.shares[1:], 1):
        now = np.count_nonzero(actions == arm) / rows
        if abs(now - then) > max(_CLEAR_SHIFT, 4 * math.sqrt(max(then * (1 - then), 0) / rows)):
            notes.append(
                f"The rule's group for {policy.arm_names[arm]} is {now:.0%} of these rows but was "
                f"{then:.0%} in the study. The population has shifted, and the gain may have too."
            )
    return notes
