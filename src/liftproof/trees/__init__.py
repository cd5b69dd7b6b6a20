"""Split rules, flat trees, binning, growing and readable trees. Names load on first use."""

from liftproof.lazy import lazy_names

_HOMES = {
    "Binner": "binning",
    "Branch": "flat",
    "Chain": "derived",
    "DIALECTS": "sql",
    "Ensemble": "ensemble",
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
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
