"""liftproof: who should get the treatment, does it pay, and how sure are we?"""

from importlib import import_module
from typing import Any

from liftproof.errors import InputError

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts without NumPy, Numba or scikit-learn.
_PACKAGES = ("calibration", "claims", "curves", "datasets", "effects", "recourse", "table", "trees")
_STUDY_NAMES = ("Plan", "Policy", "Study", "analyze", "explore", "load", "sample_size", "split")

__all__ = ["InputError", *_PACKAGES, *_STUDY_NAMES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"liftproof.{name}")
    if name in _STUDY_NAMES:
        return getattr(import_module("liftproof.study"), name)
    raise AttributeError(f"module 'liftproof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
