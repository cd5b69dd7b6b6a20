"""The content of a study's charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from liftproof.charts import Chart, Series
from liftproof.claims.claim import Claims
from liftproof.study.groups import GroupSummary
from liftproof.study.question import Question

if TYPE_CHECKING:
    from liftproof.study.results import Study


@dataclass(frozen=True)
class SpendPath:
    """Net gain in money per row as more is spent, or as more rows are treated if all is free.

    `targeted` takes the tree's leaves in their order on training rows and values them on
    evaluation rows. `blankets` has one point for each treated arm given to everyone.
    """

    by_share: bool
    targeted: list[list[float]]
    blankets: list[list[float]]


def spend_path(
    groups: Sequence[GroupSummary], claims: Claims, question: Question, arms: Sequence[Any]
) -> SpendPath:
    from liftproof.curves.path import Steps

    worth = question.sign * question.value
    estimates = {(c.node, c.arm): c.estimate or 0.0 for c in claims if c.kind == "effect"}
    shown = [groups[0], *(group for group in groups if not group.children)]
    cost = np.array([group.costs[1:] for group in shown])
    gross = worth * np.array([[estimates[group.name, arm] for arm in arms[1:]] for group in shown])
    trained = worth * np.array([group.training_effects[1:] for group in shown])
    by_share = question.threshold is not None or not cost.any()
    outlay = np.ones_like(cost) if by_share else cost
    shares = np.array([group.share for group in shown[1:]])
    steps = Steps.of(trained[1:], outlay[1:], (gross - cost)[1:], shares)
    knots = np.cumsum(np.column_stack([[0, *steps.cost], [0, *steps.gain]]), axis=0)
    return SpendPath(
        by_share, knots.tolist(), np.column_stack([outlay[0], (gross - cost)[0]]).tolist()
    )


def spend_chart(study: "Study") -> Chart | None:
    path, decision = study.spend_path, study.decision
    if path is None:
        return None
    spend, gain = np.array(path.targeted).T
    series = [Series("Most promising groups first", spend, gain)]
    series += [
        Series(f"{name}, at random", np.array([0, x]), np.array([0, y]), style="reference")
        for name, (x, y) in zip(study.policy.arm_names[1:], path.blankets, strict=True)
    ]
    if decision.share_treated:
        at = decision.share_treated if path.by_share else decision.spend
        x, y, floor = np.array([[at], [decision.gain.estimate], [decision.floor or 0]])
        label = f"The decision, down to its {'what-if' if study.what_if else 'certified'} floor"
        series.append(Series(label, x, y, floor, y, "points"))
    x_label = "Share of rows treated" if path.by_share else "Spend per row"
    return Chart("Gain by budget", x_label, "Net gain per row", tuple(series))
