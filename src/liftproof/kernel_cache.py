"""Numba's disk cache of compiled kernels, made safe across upgrades and quick to open."""

import hashlib
import inspect
import sys
from functools import cache
from typing import Any

import numba
from numba.core import caching, runtime

from liftproof import __version__

# The subclass below leans on Numba's internals, which were read and tested up to this release.
# Later ones get Numba's cache as it is.
_NEWEST_KNOWN = (0, 68)


def cached(dispatcher: Any) -> Any:
    """Keep a jitted function's machine code on disk."""
    if inspect.isfunction(dispatcher):  # NUMBA_DISABLE_JIT is set.
        return dispatcher
    if numba.version_info.short > _NEWEST_KNOWN:
        dispatcher.enable_caching()
    else:
        dispatcher._cache = _KernelCache(dispatcher.py_func)
    return dispatcher


class _KernelCache(caching.FunctionCache):
    def __init__(self, function: Any) -> None:
        """Numba watches only a kernel's own file, though its callees are compiled into it."""
        super().__init__(function)
        self._cache_file._source_stamp = _stamp(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler, and SciPy's linear algebra with it."""
        runtime.rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def _stamp(module: str) -> str:
    """A digest of the release, a module, and the compiled modules that it takes names from."""
    names = vars(sys.modules[module])
    homes = {str(getattr(value, "__module__", "")) for value in names.values()} - {module}
    callees = sorted(filter(_is_compiled, homes))
    source = names["__loader__"].get_data(names["__file__"])
    return hashlib.sha256(repr([__version__, source, *map(_stamp, callees)]).encode()).hexdigest()


def _is_compiled(module: str) -> bool:
    if not module.startswith("liftproof."):
        return False
    names = vars(sys.modules[module])
    return "numba" in names or any(type(v).__module__.startswith("numba.") for v in names.values())
