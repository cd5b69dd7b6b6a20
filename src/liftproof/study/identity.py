"""Recognising rows that a plan or a study has already used."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftproof.stored import digest, plain_fields
from liftproof.study.source import Design, Rows

SKETCH_ROWS = 256
_CLEAR_EXCESS = 3.5  # standard errors


def fingerprint(rows: Rows, design: Design) -> str:
    extras = [column for column in (rows.paid, rows.weight) if column is not None]
    keys = _mixed(rows.feature_keys, rows.arm, rows.y, *extras)
    return digest([design, _total(keys)])


@dataclass(frozen=True)
class Sketch:
    """Short hashes of a few rows, beside decoys: the same rows with their arms shuffled.

    A fresh experiment matches rows and decoys equally often, by coincidence. Reused rows match
    the real hashes more. The hashes are 32 bits wide and hold no row.
    """

    total: str  # of every sketched-from row, in its place
    by_draw: tuple[list[int], list[int]]  # features, arm and draw: the row has kept its side
    by_outcome: tuple[list[int], list[int]]  # features, arm and outcome: the row is anywhere

    @classmethod
    def of(cls, rows: Rows) -> "Sketch":
        few = rows.take(np.unique(np.linspace(0, len(rows) - 1, SKETCH_ROWS).astype(int)))
        shuffled, keys = np.random.default_rng(0).permutation(few.arm), few.feature_keys
        pairs = [
            (_short(keys, few.arm, mark).tolist(), _short(keys, shuffled, mark).tolist())
            for mark in (few.draw, few.y)
        ]
        return cls(placed_total(rows), pairs[0], pairs[1])

    def overlap(self, batches: Iterable[Rows]) -> tuple[bool, bool]:
        """Whether sketched rows clearly recur in some rows: with their draws, and at all."""
        sought = np.array([self.by_draw, self.by_outcome], np.uint32)
        found = np.zeros(sought.shape, bool)
        for rows in batches:
            for k, mark in enumerate((rows.draw, rows.y)):
                found[k] |= _among(sought[k], _short(rows.feature_keys, rows.arm, mark))
        return _recurs(*found[0]), _recurs(*found[0]) or _recurs(*found[1])

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Sketch":
        return cls(stored["total"], tuple(stored["by_draw"]), tuple(stored["by_outcome"]))


def placed_total(rows: Rows) -> str:
    return _total(_mixed(rows.feature_keys, rows.arm, rows.draw))


def outcome_free_total(rows: Rows) -> str:
    """The same for any order of the same features and arms."""
    return _total(_mixed(rows.feature_keys, rows.arm))


def order_total(rows: Rows) -> str:
    """Changes when rows are reordered, whichever features are in use."""
    return _total(_mixed(np.zeros(len(rows), np.uint64), rows.arm, rows.draw))


def _among(sought: np.ndarray, present: np.ndarray) -> np.ndarray:
    present.sort()
    return present[np.searchsorted(present[:-1], sought)] == sought


def _recurs(real: np.ndarray, decoy: np.ndarray) -> bool:
    return int(real.sum()) - int(decoy.sum()) > _CLEAR_EXCESS * math.sqrt((real != decoy).sum())


def _mixed(keys: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    for column in columns:
        keys = keys ^ (column + 0.0).view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def _short(keys: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    return (_mixed(keys, *columns) >> np.uint64(32)).astype(np.uint32)


def _total(keys: np.ndarray) -> str:
    return f"{len(keys)}:{int(keys.sum()):016x}"
