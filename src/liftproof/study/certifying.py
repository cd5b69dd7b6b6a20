"""Joining a frozen plan to sums over rows that it has not seen."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftproof.claims.claim import Claim, Claims
from liftproof.claims.interweave import effect_contrasts
from liftproof.claims.moments import Moments, Sums
from liftproof.errors import InputError, listing
from liftproof.estimate import Estimate
from liftproof.study.allocation import Allocation
from liftproof.study.axes import axes_of
from liftproof.study.candidates import Appraiser, Candidate, gain_contrast, gains_over_blankets
from liftproof.study.decision import affordable, base_action, choose, decide
from liftproof.study.family import Family
from liftproof.study.groups import GroupTree
from liftproof.study.identity import Sketch
from liftproof.study.measures import Measures
from liftproof.study.plan import Plan
from liftproof.study.planning import Training
from liftproof.study.policy import Policy
from liftproof.study.results import ByArm, Study
from liftproof.study.rule_sets import LONGER_PENALTY
from liftproof.study.rulebook import actions_used, blanket, who_gets
from liftproof.study.source import Design, Partition, Side, Source
from liftproof.study.stability import split_stability
from liftproof.trees.flat import FlatTree

_USUAL_CRITICAL = 4.0  # About what a family's critical value comes to, for ranking without one.


def test_plan(plan: Plan, source: Source, side: Side, training: Training | None = None) -> Study:
    """Test on `side`. With `training`, which no person has looked at, the family gets every row."""
    question, design = plan.question, source.design
    measures = measures_for(plan, design, [p.tree for p in (plan.groups, *plan.rules)])
    appraiser = Appraiser(question, design, measures)
    allocation = Allocation.of(question, design, reuse_training=training is not None)
    budget = None if question.budget is None else question.budget / question.value
    sample = source.sample() if training is None else training.tally.rows

    partitions = [(proposal.tree,) for proposal in (plan.groups, *plan.rules)]
    by_leaf, *by_action = source.tally(partitions, measures, side)
    check_evaluation_rows(design, by_leaf.sums.added(0))
    groups = GroupTree(plan.groups, by_leaf, appraiser)
    tree_claims = groups.test(allocation.tree)
    verdicts = groups.verdicts(tree_claims)

    def gather(partitions: Sequence[Partition], measures: Measures) -> list[Moments]:
        if training is None:
            return source.tally(partitions, measures, side)
        rest = source.tally(partitions, measures, Side.UNSAMPLED)
        sampled = measures.tally(training.tally, partitions, training.predicted)
        return [Moments(a.sums + b.sums) for a, b in zip(rest, sampled, strict=True)]

    family = None
    if allocation.family_gain:
        family = Family(
            axes_of(plan.grid, design.rule_columns), gather, appraiser, sample, allocation
        )
    learned = _Learned(plan, appraiser, allocation, family)
    blankets = family.blankets() if family else learned.blankets(groups)
    blankets = _with_root_verdicts(blankets, verdicts[0])
    base = base_action(blankets, budget)
    rules = [
        learned.appraise(p.tree, m, p.training) for p, m in zip(plan.rules, by_action, strict=True)
    ]
    ceiling = max(
        (learned.ceiling(m, p.training, base) for p, m in zip(plan.rules, by_action, strict=True)),
        default=0.0,
    )
    ceiling = max(ceiling, learned.blanket_ceiling(groups, base))
    if family:
        found, family_ceiling = family.search(base, budget)
        rules, ceiling = [*found, *rules], max(ceiling, family_ceiling)
    inherited = learned.ranked(*groups.policy(verdicts))
    chosen = choose(blankets, rules if inherited.is_blanket else [*rules, inherited], base, budget)

    rows = int(by_leaf.sums.rows.sum())
    decision = decide(
        chosen, blankets, rules, (ceiling, design.labels[base]), budget, question.value, design.rows
    )
    tree_claims = Claims(c.mirrored() if question.lower_is_better else c for c in tree_claims)
    return Study(
        plan=plan,
        design=design,
        claims=Claims([*tree_claims, *_policy_claims(chosen, blankets, rules, design)]),
        tree_claim_count=len(tree_claims),
        decision=decision,
        policy=Policy.of(chosen, question, design, float(affordable(chosen.spend, budget))),
        groups=groups.summaries(),
        named_rules=named_rules([*blankets[1:2], *rules, chosen], appraiser),
        average_effects=average_effects(source, appraiser),
        stability=split_stability(chosen.tree, plan, sample),
        allocation=allocation,
        evaluation_rows=rows,
        reused_training=family is not None and training is not None,
        checks=plan.checks,
        notes=tuple(dict.fromkeys((*source.notes, *plan.notes))),
        fingerprint=source.fingerprint(),
        sketch=Sketch.of(source.probe()),
    )


def measures_for(plan: Plan, design: Design, trees: Sequence[FlatTree]) -> Measures:
    """The plan's measures, for an experiment that may be designed otherwise than its own."""
    if design.arms != plan.design.arms:
        raise InputError(
            f"The data has the arms {listing(design.arms)}, but the plan is about "
            f"{listing(plan.design.arms)}. Give data with the same arms."
        )
    parted = {name for tree in trees for name in tree.columns_used} & set(design.varying)
    if design.whole_clusters and parted:
        raise InputError(
            f"The plan splits on {listing(sorted(parted))}, which differ within clusters here, so "
            "it would not give a cluster one action. Explore this experiment afresh."
        )
    step = plan.measures.step if design.simple else None
    return replace(plan.measures, step=step, clustered=design.clustered)


def check_evaluation_rows(design: Design, by_arm: Sums) -> None:
    if by_arm.rows.min() < 2:
        raise InputError(
            f"Too few rows: the arm {design.arms[int(by_arm.rows.argmin())]!r} has "
            f"{int(by_arm.rows.min())} left for evaluation. Leave some of each arm out of training."
        )


def average_effects(source: Source, appraiser: Appraiser) -> ByArm:
    """Plain differences of means over all rows, true to the design and outside the guarantee."""
    design = source.design
    raw = replace(
        appraiser.measures.only("outcome"), guarded=False, testable=(True,) * len(design.arms)
    )
    [moments] = source.tally([(blanket(design.features),)], raw, Side.ALL)
    cells, effects = raw.cells(moments, "outcome"), ByArm()
    for arm, label in enumerate(design.labels[1:], 1):
        contrast = effect_contrasts(cells, arm)
        estimate = appraiser.question.sign * float(contrast.estimate[0])
        effects[label] = Estimate(estimate, math.sqrt(contrast.variance[0]))
    return effects


def named_rules(candidates: Sequence[Candidate], appraiser: Appraiser) -> dict[str, FlatTree]:
    """For each name that a claim may use, a tree that is nonzero on exactly those rows."""
    named = {}
    for candidate in candidates:
        tree = candidate.tree
        for action in filter(None, actions_used(tree)):
            name = who_gets(tree, action, appraiser.question.labels)
            named[name] = tree.with_values(tree.value == action)
        named |= {c.node: tree for c in candidate.claims if c.kind == "policy" and c.arm is None}
    return named


class _Learned:
    """Rules fixed on training rows. They share their part of alpha equally, as do the blankets."""

    def __init__(
        self, plan: Plan, appraiser: Appraiser, allocation: Allocation, family: Family | None
    ) -> None:
        self.appraiser, self.family, self.allocation = appraiser, family, allocation
        self.arms = len(appraiser.design.arms)
        treated = self.arms - 1
        pieces = sum(len(set(actions_used(rule.tree)) - {0}) for rule in plan.rules)
        gains = len(plan.rules) + (0 if family else treated)
        rivals = gains * treated + pieces * (treated - 1)
        self.levels = np.full(self.arms, allocation.learned_rivals / max(rivals, 1))
        self.levels[0] = allocation.learned_gain / max(gains, 1)

    def blankets(self, groups: GroupTree) -> list[Candidate]:
        root = np.eye(1, groups.tree.n_nodes)
        moments, training = groups.evaluation.merged(root), groups.training[:1]
        features = self.appraiser.design.features
        found = [
            self.appraiser.appraise(
                blanket(features, arm), moments, np.array([arm]), self.levels, training=training
            )
            for arm in range(self.arms)
        ]
        return [self.ranked(rule, training, np.array([arm])) for arm, rule in enumerate(found)]

    def appraise(self, tree: FlatTree, moments: Moments, training: Sums) -> Candidate:
        actions = np.arange(len(training.array))
        found = self.appraiser.appraise(
            tree, moments, actions, self.levels, self.levels[1], training=training
        )
        return self.ranked(found, training, actions)

    def ranked(self, rule: Candidate, training: Sums, actions: np.ndarray) -> Candidate:
        """Put a rule on the family's footing: valued on all rows, and charged for its length."""
        design, tree = self.appraiser.design, rule.tree
        trained = min(float(training.rows.sum()) / design.rows, 0.5)
        merit = trained * gains_over_blankets(training, actions) + (1 - trained) * rule.gain
        charges = self.family.charges if self.family else {}
        usual = math.log(len(design.features))
        splits = [charges.get(tree.features[j].name, usual) for j in tree.feature[tree.left >= 0]]
        penalty = sum(splits) + LONGER_PENALTY[0] * max(len(splits) - 1, 0)
        critical = self.family.critical[0] if self.family else _USUAL_CRITICAL
        return replace(
            rule,
            merit=merit,
            doubt=math.sqrt(2 * (critical + penalty) * (1 - trained)) * rule.stderr,
        )

    def ceiling(
        self, moments: Moments, training: Sums, base: int, actions: np.ndarray | None = None
    ) -> float:
        """An upper bound on gains over `base`, at the level that covers the truly best rule."""
        actions = np.arange(len(training.array))[None] if actions is None else actions
        cells = self.appraiser.measures.cells(moments, "net", training=training)
        shares = moments.sums.rows.sum(1) / moments.sums.rows.sum()
        first, units = np.arange(len(shares)) * self.arms, float(moments.sums.units.sum())
        contrast = gain_contrast(cells, first, shares, actions, base, units)
        return float(
            (contrast.estimate + contrast.margin(self.allocation.ceiling / self.arms, -1)).max()
        )

    def blanket_ceiling(self, groups: GroupTree, base: int) -> float:
        others = np.delete(np.arange(self.arms), base)[:, None]
        moments = groups.evaluation.merged(np.eye(1, groups.tree.n_nodes))
        return self.ceiling(moments, groups.training[:1], base, others)


def _with_root_verdicts(blankets: list[Candidate], root: np.ndarray) -> list[Candidate]:
    """The tree's claims about everyone speak of the blanket rules too."""
    nobody, *others = blankets
    won = [root < 0, *((np.arange(len(root)) == 0) & (net > 0) for net in root[1:])]
    return [
        replace(rule, beats=rule.beats | wins, floor=np.where(wins, rule.floor.clip(0), rule.floor))
        for rule, wins in zip((nobody, *others), won, strict=True)
    ]


def _policy_claims(
    chosen: Candidate, blankets: Sequence[Candidate], rules: Sequence[Candidate], design: Design
) -> list[Claim]:
    """The chosen rule's claims, then the other rules', and each blanket rule's against nobody."""
    control = design.labels[0]
    against_nobody = [c for rule in blankets for c in rule.claims if control in (c.arm, c.versus)]
    claims = [*chosen.claims, *(claim for rule in rules for claim in rule.claims), *against_nobody]
    return list(dict.fromkeys(claims))
