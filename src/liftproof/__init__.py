"""liftproof: who should get the treatment, does it pay, and how sure are we?"""

from liftproof.errors import InputError
from liftproof.lazy import lazy_names

__version__ = "0.1.0"

_PACKAGES = ("calibration", "claims", "curves", "datasets", "effects", "recourse", "table", "trees")
_STUDY_NAMES = ("Plan", "Policy", "Study", "analyze", "explore", "load", "sample_size", "split")
_HOMES = dict.fromkeys(_PACKAGES, "") | dict.fromkeys(_STUDY_NAMES, "study")

__all__ = ["InputError", *_HOMES]
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
