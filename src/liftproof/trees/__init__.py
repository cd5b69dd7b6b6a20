"""Split rules, flat trees, binning, growing and readable trees. Names load on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Binner": "binning",
    "Branch": "flat",
    "Chain": "derived",
    "DIALECTS": "sql",
    "Ensemble": "flat",
    "FlatTree": "flat",
    "Interval": "rules",
    "Leaf": "flat",
    "ReadableTreeClassifier": "readable.estimators",
    "ReadableTreeRegressor": "readable.estimators",
    "Rule": "readable.steering",
    "Split": "rules",
    "Subset": "rules",
    "UpliftTree": "readable.estimators",
    "boost": "least_squares",
    "case_expression": "sql",
    "from_model": "importers",
    "grow_tree": "least_squares",
    "load_tree": "readable.estimators",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'liftproof.trees' has no attribute {name!r}")
    return getattr(import_module(f"liftproof.trees.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
