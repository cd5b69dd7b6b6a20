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
from liftproof.study.candidates import Appraiser, Candidate
from liftproof.study.decision import Contest, affordable, base_action, choose, decide
from liftproof.study.family import Family, Gather
from liftproof.study.family_search import FamilySearch
from liftproof.study.figures import spend_path
from liftproof.study.groups import GroupTree
from liftproof.study.identity import Sketch
from liftproof.study.learned import FixedRule, LearnedRules
from liftproof.study.measures import Measures
from liftproof.study.plan import Plan
from liftproof.study.planning import Training
from liftproof.study.policy import Policy
from liftproof.study.results import ByArm, Study
from liftproof.study.rulebook import actions_used, blanket, who_gets
from liftproof.study.source import Design, Partition, Side, Source
from liftproof.study.stability import split_stability
from liftproof.trees.flat import FlatTree


def test_plan(plan: Plan, source: Source, side: Side, training: Training | None = None) -> Study:
    """Test on `side`. With `training`, which no person has looked at, the family gets every row."""
    question, design = plan.question, source.design
    if design.arms != plan.design.arms:
        raise InputError(
            f"The data has the arms {listing(design.arms)}, but the plan is about "
            f"{listing(plan.design.arms)}. Give data with the same arms."
        )
    trees = [proposal.tree for proposal in (plan.groups, *plan.rules)]
    appraiser = Appraiser(question, design, measures_for(plan, design, trees))
    allocation = Allocation.of(question, design, reuse_training=training is not None)
    budget = None if question.budget is None else question.budget / question.value
    sample = source.sample() if training is None else training.tally.rows

    by_leaf, *by_action = source.tally([(tree,) for tree in trees], appraiser.measures, side)
    check_evaluation_rows(design, by_leaf.sums.added(0))
    groups = GroupTree(plan.groups, by_leaf, appraiser)
    tree_claims = groups.test(allocation.tree)
    family = None
    if allocation.family_gain:
        family = Family(plan.grid, _gatherer(source, side, training), appraiser, sample, allocation)
    fixed = [
        FixedRule(rule.tree, np.arange(len(rule.training.array)), moments, rule.training)
        for rule, moments in zip(plan.rules, by_action, strict=True)
    ]
    contest = _contest(groups, tree_claims, fixed, family, allocation, budget)
    chosen = choose(contest, budget)

    tree_claims = Claims(c.mirrored() if question.lower_is_better else c for c in tree_claims)
    summaries = groups.summaries()
    return Study(
        plan=plan,
        design=design,
        claims=Claims([*tree_claims, *_policy_claims(chosen, contest, design)]),
        tree_claim_count=len(tree_claims),
        decision=decide(chosen, contest, budget, question.value, design),
        policy=Policy.of(chosen, question, design, float(affordable(chosen.spend, budget))),
        groups=summaries,
        named_rules=named_rules([contest.blankets[1], *contest.rules], appraiser),
        average_effects=average_effects(source, appraiser),
        spend_path=spend_path(summaries, tree_claims, question, design.labels),
        stability=split_stability(chosen.tree, plan, sample),
        allocation=allocation,
        evaluation_rows=int(by_leaf.sums.rows.sum()),
        reused_training=family is not None and training is not None,
        checks=plan.checks,
        notes=tuple(dict.fromkeys((*source.notes, *plan.notes))),
        fingerprint=source.fingerprint(),
        sketch=Sketch.of(source.probe()),
    )


def _gatherer(source: Source, side: Side, training: Training | None) -> Gather:
    def gather(partitions: Sequence[Partition], measures: Measures) -> list[Moments]:
        if training is None:
            return source.tally(partitions, measures, side)
        rest = source.tally(partitions, measures, Side.UNSAMPLED)
        sampled = measures.tally(training.tally, partitions, training.predicted)
        return [Moments(a.sums + b.sums) for a, b in zip(rest, sampled, strict=True)]

    return gather


def _contest(
    groups: GroupTree,
    tree_claims: Claims,
    fixed: list[FixedRule],
    family: Family | None,
    allocation: Allocation,
    budget: float | None,
) -> Contest:
    """Every candidate: the blanket rules, the learned ones, the family's best and the tree's."""
    learned = LearnedRules(fixed, groups.appraiser, allocation, family)
    nodes, verdicts = groups.tree.n_nodes, groups.verdicts(tree_claims)
    for_everyone = [groups.rule(np.full(nodes, arm)) for arm in range(learned.arms)]
    blankets = family.blankets() if family else list(map(learned.appraise, for_everyone))
    blankets = _with_root_verdicts(blankets, verdicts[0])
    base = base_action(blankets, budget)
    rules = list(map(learned.appraise, fixed))
    ceiling = max(learned.ceiling(rule, base) for rule in (*for_everyone, *fixed))
    if family:
        search = FamilySearch(family, base, budget, allocation.ceiling)
        rules, ceiling = [*filter(None, [search.best()]), *rules], max(ceiling, search.ceiling())
    actions = groups.inherited_actions(verdicts)
    if len(set(actions[groups.tree.leaves])) > 1:
        beats = np.array(
            [groups.beats_everyone(arm, actions, verdicts) for arm in range(learned.arms)]
        )
        inherited = learned.appraise(groups.rule(actions), tested=False)
        floor = np.where(beats, 0, -np.inf)
        floor[0] = groups.floor(actions, tree_claims)
        rules.append(replace(inherited, beats=beats, floor=floor, held_out=False))
    elif arm := actions[groups.tree.leaves[0]]:
        blankets[arm] = blankets[arm].also_beating(np.arange(learned.arms) == 0)
    return Contest(blankets, rules, base, ceiling)


def measures_for(plan: Plan, design: Design, trees: Sequence[FlatTree]) -> Measures:
    """The plan's measures, for an experiment that may be designed otherwise than its own."""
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


def _with_root_verdicts(blankets: list[Candidate], root: np.ndarray) -> list[Candidate]:
    """The tree's claims about everyone speak of the blanket rules too."""
    wins = [root < 0, *((np.arange(len(root)) == 0) & (net > 0) for net in root[1:])]
    return [rule.also_beating(won) for rule, won in zip(blankets, wins, strict=True)]


def _policy_claims(chosen: Candidate, contest: Contest, design: Design) -> list[Claim]:
    """The chosen rule's claims, then the other rules', and each blanket rule's against nobody."""
    control = design.labels[0]
    others = [claim for rule in contest.rules for claim in rule.claims]
    plain = [c for rule in contest.blankets for c in rule.claims if control in (c.arm, c.versus)]
    return list(dict.fromkeys([*chosen.claims, *others, *plain]))
