"""Effect models: a causal forest and five meta-learners. Names load on first use."""

from liftproof.lazy import lazy_names

_HOMES = {
    "BoostedRegressor": "boosting",
    "CausalForest": "forest",
    "Coefficients": "summaries",
    "DRLearner": "learners",
    "RLearner": "learners",
    "SLearner": "learners",
    "TLearner": "learners",
    "XLearner": "learners",
    "aipw_scores": ".scores",
    "ipw_scores": ".scores",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
