"""Judging a ranking, spending a budget, and policy trees. Names load on first use."""

from liftproof.lazy import lazy_names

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
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
