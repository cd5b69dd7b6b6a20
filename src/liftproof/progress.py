"""Progress of long steps, on standard error. Quick steps stay silent."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from liftproof.wording import printable

PATIENCE_SECONDS = 2.0


def note(message: str) -> None:
    """A warning, or a change made to the data. Unlike progress, it cannot be switched off."""
    print(printable(message), file=sys.stderr, flush=True)


def announce(message: str) -> None:
    if not os.environ.get("LIFTPROOF_QUIET"):
        note(message)


@contextmanager
def step(label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
    """Name a step once it has run for a while. Call the yielded function as units finish."""
    timer = threading.Timer(PATIENCE_SECONDS, announce, [f"{label} ..."])
    lock = threading.Lock()
    done, shown = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, shown
        with lock:
            done += count
            if done < total and time.monotonic() - shown > 2 * PATIENCE_SECONDS:
                shown = time.monotonic()
                announce(f"{label}: {done:,} of {total:,}")

    timer.daemon = True
    timer.start()
    try:
        yield advance
    finally:
        timer.cancel()
