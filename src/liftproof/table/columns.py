"""Typed, named columns: what every other package computes on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from liftproof.errors import InputError, suggestion

Kind = Literal["number", "boolean", "date", "text"]


@dataclass(frozen=True)
class Feature:
    """What a column holds. Its values are float64, with NaN for missing.

    A boolean is 0 or 1, a date counts days since 1970-01-01, and text is a position in `levels`.
    The code `len(levels)` stands for any level that was never seen.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Feature":
        return cls(stored["name"], stored["kind"], tuple(stored["levels"]))


@dataclass(frozen=True, eq=False)
class Column:
    feature: Feature
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, and `notes` that list each change made while reading them."""

    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    def __getitem__(self, name: str) -> Column:
        for column in self.columns:
            if column.feature.name == name:
                return column
        raise InputError(f"There is no column {name!r}. {suggestion(name, self.names)}")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.feature.name for column in self.columns)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(column.feature for column in self.columns)

    def select(self, names: Sequence[str]) -> "Table":
        return Table(tuple(self[name] for name in names), self.notes)

    def take(self, rows: np.ndarray) -> "Table":
        return Table(tuple(Column(c.feature, c.values[rows]) for c in self.columns), self.notes)

    def matrix(self) -> np.ndarray:
        """The values as a C-ordered (rows, columns) array."""
        return np.stack([column.values for column in self.columns], axis=1)
