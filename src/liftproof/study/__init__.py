"""From an experiment to a certified rule. Names load on first use."""

from liftproof.lazy import lazy_names

_HOMES = {
    "Plan": "plan",
    "Policy": "policy",
    "Study": "results",
    "analyze": "api",
    "explore": "api",
    "load": "folder",
    "sample_size": "size",
    "split": "splitting",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
