"""Effect models: a causal forest and five meta-learners. Names load on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "BoostedRegressor": "effects.boosting",
    "CausalForest": "effects.forest",
    "Coefficients": "effects.summaries",
    "DRLearner": "effects.learners",
    "RLearner": "effects.learners",
    "SLearner": "effects.learners",
    "TLearner": "effects.learners",
    "XLearner": "effects.learners",
    "aipw_scores": "scores",
    "ipw_scores": "scores",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'liftproof.effects' has no attribute {name!r}")
    return getattr(import_module(f"liftproof.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
