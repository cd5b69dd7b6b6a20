"""Which rows train and which evaluate. One 32-bit draw per unit decides."""

from typing import Any

import numpy as np

from liftproof.errors import InputError, listing
from liftproof.table import Column, id_hashes, read_table
from liftproof.table.counting import row_count
from liftproof.table.labels import fold

SAMPLE_ROWS = 100_000
FIRST_TRAINING_DRAW = 2**31
SAMPLE_STEPS = 2**24  # The low bits of a draw pick the sample, independently of its side.
TRAINING_WORDS = ("train", "training")
_STREAM = 0x5B117  # Keeps our draws apart from those of a simulation seeded alike.


def split(
    data: Any, *, id: str | None = None, cluster: str | None = None, seed: int = 0
) -> np.ndarray:
    """True for the rows that `analyze` and `explore` train on, given the same options."""
    unit = cluster or id
    ids = read_table(data, [unit], kinds={unit: "id"})[unit] if unit else None
    return draws(ids, 0 if unit else row_count(data), seed) >= FIRST_TRAINING_DRAW


def draws(ids: Column | None, rows: int, seed: int, stream: int = 0) -> np.ndarray:
    """A uniform uint32 for each row: the hash of its id, or else seeded by its position."""
    if ids is not None:
        return id_hashes(ids, f"{seed}.{stream}" if stream else seed)
    return np.random.default_rng([seed, _STREAM, stream]).integers(
        2**32, size=rows, dtype=np.uint32
    )


def sample_cutoff(training_rows: int) -> int:
    """A training row is sampled if its draw, modulo SAMPLE_STEPS, is below this."""
    return min(SAMPLE_STEPS, -(-SAMPLE_STEPS * SAMPLE_ROWS // max(training_rows, 1)))


def marked_training(column: Column) -> np.ndarray:
    """The training rows of a user's own split column."""
    feature, values = column.feature, column.values
    marks = [code for code, level in enumerate(feature.levels) if fold(level) in TRAINING_WORDS]
    if marks and not np.isnan(values).any():
        return np.isin(values, marks)
    if feature.kind in ("boolean", "number") and np.isin(values, (0, 1)).all():
        return values == 1
    raise InputError(
        f"The split column {feature.name!r} must say of every row whether it is for training: "
        f"true or false, 1 or 0, or {listing(TRAINING_WORDS)} beside another label."
    )
