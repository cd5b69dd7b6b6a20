"""Tests, hierarchies, bounds and pruning. Everything here sees sums only, never rows."""

from liftproof.claims.claim import Claim, Claims
from liftproof.claims.comparators import (
    bonferroni_rejections,
    fixed_hierarchy_rejections,
    hierarchical_bonferroni_rejections,
)
from liftproof.claims.graphical import GraphicalProcedure
from liftproof.claims.hierarchy import Hierarchy, Hypothesis
from liftproof.claims.moments import Moments
from liftproof.claims.summaries import (
    ArmSummary,
    UpliftNode,
    anova_hypothesis,
    effect_hypothesis,
    interweaved_hierarchy,
    prune,
)

__all__ = [
    "ArmSummary",
    "Claim",
    "Claims",
    "GraphicalProcedure",
    "Hierarchy",
    "Hypothesis",
    "Moments",
    "UpliftNode",
    "anova_hypothesis",
    "bonferroni_rejections",
    "effect_hypothesis",
    "fixed_hierarchy_rejections",
    "hierarchical_bonferroni_rejections",
    "interweaved_hierarchy",
    "prune",
]
