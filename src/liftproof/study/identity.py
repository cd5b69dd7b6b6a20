"""Recognising rows that a plan or a study has already used."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from liftproof.stored import digest, plain_fields
from liftproof.study.source import Design, Rows

SKETCH_ROWS = 256
_CLEAR_EXCESS = 3.5  # standard errors
_BLIND_SHARE = 0.8


def fingerprint(rows: Rows, design: Design) -> str:
    extras = [column for column in (rows.paid, rows.weight) if column is not None]
    keys = _mixed(rows.feature_keys, rows.arm, rows.y, *extras)
    return digest([design, _total(keys)])


class Overlap(NamedTuple):
    """What a table has in common with sketched rows."""

    units: bool  # the same ids, or without ids the same positions, clearly have the same arms
    contents: bool  # rows clearly recur, wherever they stand
    blind: bool  # values repeat so much that reused rows would not stand out


@dataclass(frozen=True)
class Sketch:
    """Short hashes of a few rows, beside decoys: the same rows with their arms shuffled.

    A fresh experiment matches rows and decoys equally often, by coincidence. Reused rows match
    the real hashes more. Rows are hashed in several ways, so that one refreshed column does not
    hide them. The hashes are 32 bits wide and hold no row.
    """

    totals: list[str]  # of every sketched-from row in its place: see `placed_totals`
    column: int  # the feature with the most distinct values
    hashes: list[list[list[int]]]  # for each way of `_ways`: the rows, then the decoys

    @classmethod
    def of(cls, rows: Rows) -> "Sketch":
        few = rows.take(np.unique(np.linspace(0, len(rows) - 1, SKETCH_ROWS).astype(int)))
        column = int((np.diff(np.sort(few.X, axis=0), axis=0) > 0).sum(0).argmax())
        arms = few.arm, np.random.default_rng(0).permutation(few.arm)
        hashes = [[_short(keys, arm).tolist() for arm in arms] for keys in _ways(few, column)]
        return cls(placed_totals(rows), column, hashes)

    def was_made_from(self, rows: Rows) -> bool:
        return not set(self.totals).isdisjoint(placed_totals(rows))

    def overlap(self, batches: Iterable[Rows]) -> Overlap:
        sought = np.array(self.hashes, np.uint32)
        found = np.zeros(sought.shape, bool)
        for rows in batches:
            for way, keys in enumerate(_ways(rows, self.column)):
                found[way] |= _among(sought[way], _short(keys, rows.arm))
        units, *contents = (_recurs(*pair) for pair in found)
        return Overlap(units, any(contents), bool((found[1:, 1].mean(1) > _BLIND_SHARE).all()))

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Sketch":
        return cls(**stored)


def _ways(rows: Rows, column: int) -> list[np.ndarray]:
    """Keys of the unit, then of the whole row, of its outcome, and of one feature."""
    blank, feature = np.zeros(len(rows), np.uint64), np.fmin(rows.X[:, column], np.inf)
    whole = _mixed(rows.feature_keys, rows.y)
    return [_mixed(blank, rows.draw), whole, _mixed(blank, rows.y), _mixed(blank, feature)]


def placed_totals(rows: Rows) -> list[str]:
    """One stays the same if outcomes were updated, and the other if features were."""
    units = _mixed(np.zeros(len(rows), np.uint64), rows.arm, rows.draw)
    return [_total(_mixed(units ^ rows.feature_keys, rows.arm)), _total(_mixed(units, rows.y))]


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
