"""The smallest change to a row that brings a tree model's output to a target, with proof."""

from liftproof.recourse.certificate import check_certificate
from liftproof.recourse.constraints import (
    AllowedCategories,
    AllowMissing,
    Freeze,
    Grid,
    Implies,
    Integer,
    Linear,
    Monotone,
    OneHot,
    Range,
    read_constraints,
)
from liftproof.recourse.explainer import Explainer
from liftproof.recourse.results import Batch, Result
from liftproof.recourse.targets import Target

__all__ = [
    "AllowMissing",
    "AllowedCategories",
    "Batch",
    "Explainer",
    "Freeze",
    "Grid",
    "Implies",
    "Integer",
    "Linear",
    "Monotone",
    "OneHot",
    "Range",
    "Result",
    "Target",
    "check_certificate",
    "read_constraints",
]
