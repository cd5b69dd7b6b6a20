"""Judging a ranking, spending a budget, and policy trees. Names load on first use."""

from importlib import import_module
from typing import Any

_NAMES = {
    "bins": ("UpliftBins", "uplift_bins"),
    "budget": ("BudgetCurve", "budget_curve"),
    "comparison": ("Comparison", "Contrast", "compare"),
    "evaluation": ("Evaluation", "evaluate"),
    "paired": ("PairedEstimate",),
    "policy_tree": ("PolicyTree", "PolicyValue"),
    "rank_effects": ("TocCurve", "rate", "toc"),
    "splitters": ("AcrossCampaigns", "WithinCampaign"),
    "uplift": (
        *("Maximum", "UpliftCurve", "auuc", "gain_curve", "qini_area", "qini_coefficient"),
        *("qini_curve", "uplift_at_k", "uplift_max"),
    ),
    "validation": ("UpliftScorer", "Validation", "grid_search", "validate"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'liftproof.curves' has no attribute {name!r}")
    return getattr(import_module(f"liftproof.curves.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
