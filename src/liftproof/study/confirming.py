"""Testing a stored rule, unchanged, on a new experiment such as its own rollout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from liftproof.claims.claim import Claims
from liftproof.errors import InputError, listing, suggestion
from liftproof.study.allocation import Allocation
from liftproof.study.axes import axes_of
from liftproof.study.candidates import Appraiser
from liftproof.study.certifying import measures_for, named_rules
from liftproof.study.checks import check_design
from liftproof.study.decision import confirmed
from liftproof.study.identity import Overlap, Sketch
from liftproof.study.policy import Policy
from liftproof.study.question import Question
from liftproof.study.results import ByArm, Study
from liftproof.study.rollout import ACTION
from liftproof.study.rulebook import actions_used, rebuilt
from liftproof.study.source import Design, Side, Source
from liftproof.table.labels import fold_name
from liftproof.trees.flat import FlatTree

_COLUMNS = ("treatment", "outcome", "id", "cluster", "propensity", "strata")
_GAIN_SHARE = 0.7  # of alpha, where blanket rules can be tested too


def confirmation_question(
    study: Study, names: Sequence[str], columns: Mapping[str, Any]
) -> Question:
    """The study's question, for data whose design columns may be named otherwise."""
    if study.decision.share_treated == 0:
        raise InputError("This study treats nobody, so it has no rule to confirm. Use analyze.")
    for name in columns:
        if name not in _COLUMNS:
            raise InputError(f"There is no option {name!r} here. {suggestion(name, _COLUMNS)}")
    question, present = study.question, set(map(fold_name, names))
    changes = {name: column for name, column in columns.items() if column is not None}
    if "treatment" not in changes and ACTION in present and question.treatment != ACTION:
        if fold_name(question.treatment) in present:
            raise InputError(
                f"The data has both {question.treatment!r} and {ACTION!r}. Say with treatment "
                "which of them was randomized in this experiment."
            )
        changes["treatment"] = ACTION
    if changes.get("treatment") == ACTION or {"propensity", "strata"} & set(changes):
        changes = {"propensity": None, "strata": None} | changes
    renamed = {getattr(question, role): changes[role] for role in _COLUMNS[:2] if role in changes}
    labels = {renamed.get(name, name): label for name, label in (question.labels or {}).items()}
    changes = {"control": study.design.arms[0], "earlier_arms": list(study.design.arms)} | changes
    return replace(question, split=None, shares=None, labels=labels or None, **changes)


def check_new(overlap: Overlap, unit: str | None, vouched: bool) -> None:
    """A table is taken for a new experiment only where reused rows would have stood out."""
    if (overlap.units or (overlap.blind and not unit)) and not vouched:
        doubt = "have the same arms as" if overlap.units else "cannot be told from"
        raise InputError(
            f"These rows {doubt} those that were already used, and testing on used rows would "
            "give a false certificate. If this is the same experiment, give its table unchanged. "
            "If every row is from a new randomization, say so with --new (in Python, new=True)."
        )


def check_one_look(source: Source, earlier: Sequence[Study]) -> None:
    """Confirming a growing rollout week after week, until it passes, is peeking."""
    for study in earlier:
        if study.fingerprint != source.fingerprint() and source.overlap(study.sketch).contents:
            raise InputError(
                "Some of these rows were already used for a confirmation in this folder, and rows "
                "can be tested once. Give only the rows that have come in since."
            )


def _check_unused(study: Study, source: Source, new: bool) -> None:
    # A sample holds training rows alone, which is what the plan's sketch was made from.
    sketches = [study.sketch] if source.searchable else [study.sketch, study.plan.sketch]
    for overlap in map(source.overlap, sketches):
        if overlap.contents or source.fingerprint() == study.fingerprint:
            raise InputError(
                "This data holds rows that the rule was chosen on, so it cannot confirm the rule. "
                "Give the rows of a new experiment only."
            )
        check_new(overlap, study.question.unit, new)


def _rule_for(study: Study, design: Design) -> FlatTree:
    """The study's rule on the new arms. A rollout has only the control and those that it uses."""
    tree, old = rebuilt(study.policy.tree, design.features), study.design.arms
    needed = [old[action] for action in actions_used(tree)]
    if not set(needed) <= set(design.arms) <= set(old):
        raise InputError(
            f"The data has the arms {listing(design.arms)}. It needs those of the rule, "
            f"{listing(needed)}, and may have no others than {listing(old)}."
        )
    numbers = np.array([design.arms.index(arm) if arm in needed else 0 for arm in old])
    return tree.with_values(numbers[tree.value[:, 0].astype(int)] * (tree.left < 0))


def confirm_rule(study: Study, question: Question, source: Source, new: bool) -> Study:
    """Arms are compared within each group of the rule, so a rollout with a holdout will do."""
    _check_unused(study, source, new)
    design, plan = source.design, replace(study.plan, question=question)
    tree = _rule_for(study, design)
    actions = np.arange(max(actions_used(tree)) + 1)
    measures = replace(measures_for(plan, design, [tree]), testable=(True,) * len(design.arms))
    checks = check_design(question, source, axes_of(plan.grid), within=tree)
    [pieces] = source.tally([(tree,)], measures, Side.ALL)
    rows = pieces.sums.rows
    for action in filter(None, actions_used(tree)):
        if rows[action, [0, action]].min() < 2:
            raise InputError(
                f"Among the rows that the rule gives {design.arms[action]!r}, the data needs both "
                f"{listing([design.arms[action], design.arms[0]])}. Roll out with a holdout."
            )
    complete = bool((rows[actions_used(tree)] > 0).all())
    levels = np.zeros(len(design.arms))
    levels[0] = question.alpha * (_GAIN_SHARE if complete else 1)
    levels[1:] = (question.alpha - levels[0]) / (len(levels) - 1)
    appraiser = Appraiser(question, design, measures)
    training = plan.groups.training.added(0).added(0)
    rule = appraiser.appraise(tree, pieces, actions, levels, table=training)
    fraction = study.policy.fraction
    return replace(
        study,
        plan=plan,
        design=design,
        claims=Claims(rule.claims),
        tree_claim_count=0,
        decision=confirmed(rule, fraction, question.value, design.rows),
        policy=Policy.of(rule, question, design, fraction),
        groups=(),
        named_rules=named_rules([rule], appraiser),
        average_effects=ByArm(),
        spend_path=None,
        stability=(),
        allocation=Allocation(0, 0, 0, levels[0], math.fsum(levels[1:]), 0),
        evaluation_rows=int(rows.sum()),
        reused_training=False,
        checks=checks,
        notes=source.notes,
        fingerprint=source.fingerprint(),
        sketch=Sketch.of(source.probe()),
        confirmation=True,
    )
