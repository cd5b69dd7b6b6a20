"""From an experiment to a certified rule. Names load on first use."""

from importlib import import_module
from typing import Any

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'liftproof.study' has no attribute {name!r}")
    return getattr(import_module(f"liftproof.study.{_HOMES[name]}"), name)
