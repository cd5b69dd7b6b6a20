"""A finished study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from liftproof import __version__
from liftproof.claims import comparators
from liftproof.claims.claim import Claim, Claims
from liftproof.errors import InputError, suggestion
from liftproof.estimate import Estimate
from liftproof.stored import PathLike, plain, plain_fields
from liftproof.study.allocation import Allocation
from liftproof.study.checks import Check
from liftproof.study.decision import Decision
from liftproof.study.figures import SpendPath, spend_chart
from liftproof.study.groups import GroupSummary
from liftproof.study.identity import Sketch
from liftproof.study.plan import Plan
from liftproof.study.policy import Policy
from liftproof.study.question import Question
from liftproof.study.rulebook import rebuilt, restored_tree, stored_tree
from liftproof.study.source import Design
from liftproof.study.stability import SplitStability
from liftproof.table import encode, match_label
from liftproof.table.labels import label_of
from liftproof.trees.flat import FlatTree


class ByArm(dict[Any, Estimate]):
    """Estimates by arm. A label is found whatever its case, padding or type."""

    def __missing__(self, label: Any) -> Estimate:
        spelt = {label_of(arm): estimate for arm, estimate in self.items()}
        return spelt[match_label(label, list(spelt))]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Certified claims and the decision that they support. It holds no row of the data."""

    plan: Plan
    design: Design
    claims: Claims
    tree_claim_count: int  # the claims start with the tree's; those about whole rules follow
    decision: Decision
    policy: Policy
    groups: tuple[GroupSummary, ...]
    named_rules: Mapping[str, FlatTree]
    average_effects: ByArm
    spend_path: SpendPath | None
    stability: tuple[SplitStability, ...]
    allocation: Allocation
    evaluation_rows: int
    reused_training: bool  # the family of short rules was tested on every row
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    fingerprint: str
    sketch: Sketch
    confirmation: bool = False  # of an earlier study's rule, on a new experiment
    what_if: bool = False
    command: str | None = None
    liftproof_version: str = __version__

    @property
    def question(self) -> Question:
        return self.plan.question

    @property
    def tree_claims(self) -> Claims:
        return Claims(self.claims[: self.tree_claim_count])

    @property
    def rule_claims(self) -> Claims:
        return Claims(self.claims[self.tree_claim_count :])

    def pruned_groups(self) -> list[GroupSummary]:
        """The groups worth reporting, depth first: a split stays if it changes some verdict."""
        by_name, kept = (
            {group.name: group for group in self.groups},
            self.tree_claims.surviving_splits(),
        )
        shown, waiting = [], list(self.groups[:1])
        while waiting:
            group = waiting.pop()
            shown.append(group if group.name in kept else replace(group, children=()))
            waiting += [by_name[child] for child in reversed(shown[-1].children)]
        return shown

    def other_verdicts(self) -> list[list[str]]:
        """For each of the tree's claims, the other procedures that would reject it too."""
        claims, procedures = self.tree_claims, comparators.PROCEDURES
        rejected = {
            name: {(c.kind, c.node, c.arm) for c in test(claims, self.allocation.tree)}
            for name, test in procedures.items()
        }
        return [[n for n in procedures if (c.kind, c.node, c.arm) in rejected[n]] for c in claims]

    def rows(self, node_name: str, data: Any) -> np.ndarray:
        """Which rows of `data` belong to the group that a claim names."""
        nodes = {group.name: group.node for group in self.groups}
        if node_name in nodes:
            tree = self.plan.tree
            tree = tree.with_values(np.isin(range(tree.n_nodes), tree.subtree(nodes[node_name])))
            tree = tree.simplified()
        elif node_name in self.named_rules:
            tree = self.named_rules[node_name]
        else:
            hint = suggestion(node_name, [*nodes, *self.named_rules])
            raise InputError(f"No claim is about {node_name!r}. {hint}")
        used = [f for f in tree.features if f.name in tree.columns_used] or tree.features[:1]
        return rebuilt(tree, used).predict(encode(data, used)) != 0

    def confirm(
        self, data: Any, *, out: PathLike | None = None, new: bool = False, **columns: Any
    ) -> "Study":
        """Test this study's rule, unchanged, on a new experiment.

        `columns` name what differs there: treatment, outcome, id, cluster, propensity or strata.
        `new` vouches for a new experiment whose rows cannot be told from the old ones.
        """
        from liftproof.study.api import confirm

        return confirm(self, data, out=out, new=new, **columns)

    def apply(self, data: Any, out: PathLike | None = None, *, holdout: float = 0.0) -> Any:
        """Roll the rule out: actions under a hard cap on the budget, less a random `holdout`."""
        from liftproof.study.rollout import roll_out

        return roll_out(self.policy, data, out, holdout)

    def as_what_if(self) -> "Study":
        claims = Claims(replace(claim, what_if=True) for claim in self.claims)
        return replace(self, claims=claims, policy=replace(self.policy, what_if=True), what_if=True)

    def save(self, folder: PathLike) -> Path:
        """Write study.json, policy.sql and report.html, and return the folder that got them."""
        from liftproof.study.folder import save_study

        return save_study(self, folder)

    def plot(self, ax: Any = None) -> Any:
        """Net gain by budget, beside the blanket rules."""
        if (chart := spend_chart(self)) is None:
            raise InputError("A confirmation tests one rule, so it has no curve to plot.")
        return chart.plot(ax)

    def to_html(self) -> str:
        """The report: one page that needs no network."""
        from liftproof.report.pages import study_page

        return study_page(self)

    def _repr_html_(self) -> str:
        from liftproof.report.pages import study_page

        return study_page(self, whole=False)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints: the findings, without the plan's machinery."""
        return plain(
            {
                "what_if": self.what_if,
                "rule": self.policy.sentences(),
                "sql": self.policy.to_sql(),
                "arms": self.design.labels,
                "rows": self.design.rows,
                "decision": self.decision,
                "claims": [
                    c.to_dict() | {"certified": c.certified, "sentence": c.sentence()}
                    for c in self.claims
                ],
                "groups": self.groups,
                "average_effects": self.average_effects,
                "stability": self.stability,
                "checks": self.checks,
                "notes": self.notes,
                "question": self.question,
            }
        )

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(replace(self, claims=Claims(), named_rules={})) | {
            "claims": plain(list(self.claims)),
            "named_rules": {name: stored_tree(tree) for name, tree in self.named_rules.items()},
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Study":
        design, features = Design.from_dict(stored["design"]), stored["plan"]["design"]["features"]
        effects = (Estimate(**effect) for effect in stored["average_effects"].values())
        parts: dict[str, Any] = {
            "plan": Plan.from_dict(stored["plan"]),
            "design": design,
            "claims": Claims(map(Claim.from_dict, stored["claims"])),
            "decision": Decision.from_dict(stored["decision"]),
            "policy": Policy.from_dict(stored["policy"]),
            "groups": tuple(map(GroupSummary.from_dict, stored["groups"])),
            "named_rules": {
                n: restored_tree(t, features) for n, t in stored["named_rules"].items()
            },
            "average_effects": ByArm(zip(design.labels[1:], effects, strict=False)),
            "stability": tuple(SplitStability(**split) for split in stored["stability"]),
            "spend_path": stored["spend_path"] and SpendPath(**stored["spend_path"]),
            "allocation": Allocation(**stored["allocation"]),
            "checks": tuple(Check(**check) for check in stored["checks"]),
            "notes": tuple(stored["notes"]),
            "sketch": Sketch.from_dict(stored["sketch"]),
        }
        return cls(**{k: v for k, v in (stored | parts).items() if k not in ("schema", "version")})

    def __repr__(self) -> str:
        from liftproof.report.terminal import study_text

        return study_text(self)
