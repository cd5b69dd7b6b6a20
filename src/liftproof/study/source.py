"""What a study needs of its data, wherever the data lives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from liftproof.stored import plain_fields, with_tuples
from liftproof.study.costs import Price
from liftproof.table.columns import Feature
from liftproof.trees.flat import Branch, FlatTree, Leaf
from liftproof.trees.rules import Split

if TYPE_CHECKING:
    from liftproof.claims.moments import Moments
    from liftproof.study.identity import Overlap, Sketch
    from liftproof.study.measures import Measures

MAX_ARMS = 20

# Trees whose leaf values number their cells from 0. Several trees cross, the last varying fastest.
Partition = tuple[FlatTree, ...]


def cell_counts(partition: Partition) -> tuple[int, ...]:
    return tuple(int(tree.value.max()) + 1 for tree in partition)


def by_flag() -> FlatTree:
    """The tree whose cell is the value, 0 or 1, of a column named flag."""
    return FlatTree.build([Feature("flag")], Branch(Split("flag", 0.5), Leaf(0), Leaf(1)))


class Side(Enum):
    EVALUATION = "the rows that no hypothesis has seen"
    UNSAMPLED = "every row outside the training sample"
    ALL = "every row"


@dataclass(frozen=True)
class Design:
    """The shape of an experiment. Nothing here depends on an outcome's value."""

    arms: tuple[str, ...]  # the control first
    prices: tuple[Price, ...]
    features: tuple[Feature, ...]
    rows: int
    arm_rows: tuple[int, ...]
    arm_units: tuple[int, ...]  # clusters that have the arm, or else rows
    arm_kind: str = "text"  # or "number" or "boolean": what the treatment column holds
    clustered: bool = False  # some cluster or id has several rows
    mixed_clusters: bool = False  # some cluster has several arms
    varying: tuple[str, ...] = ()  # features that differ within some cluster
    weighted: bool = False
    weight_spread: float = 0.0  # the widest range of inverse propensities within an arm
    thinned: bool = False  # the sample holds only some rows of each training cluster

    @property
    def labels(self) -> tuple[Any, ...]:
        """The arms as the treatment column holds them."""
        return self.arms if self.arm_kind == "text" else tuple(map(json.loads, self.arms))

    @property
    def simple(self) -> bool:
        return not (self.clustered or self.weighted)

    @property
    def whole_clusters(self) -> bool:
        """Whether a cluster is what gets treated, so that a rule must not part its rows."""
        return self.clustered and not self.mixed_clusters

    @property
    def rule_columns(self) -> list[int]:
        barred = self.varying if self.whole_clusters else ()
        return [j for j, feature in enumerate(self.features) if feature.name not in barred]

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Design":
        values = with_tuples(stored)
        values["prices"] = tuple(Price(**price) for price in stored["prices"])
        values["features"] = tuple(map(Feature.from_dict, stored["features"]))
        return cls(**values)


@dataclass(frozen=True)
class Rows:
    """Rows in memory. `y` is turned so that more is better."""

    X: np.ndarray
    arm: np.ndarray
    y: np.ndarray
    paid: np.ndarray  # what the row's own arm cost, in outcome units
    draw: np.ndarray
    weight: np.ndarray | None  # one over the chance of the row's own arm
    cluster: np.ndarray | None  # codes from 0, without gaps

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "Rows":
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        if self.cluster is not None:
            taken["cluster"] = np.unique(taken["cluster"], return_inverse=True)[1]
        return replace(self, **taken)

    @cached_property
    def feature_keys(self) -> np.ndarray:
        """A 64-bit hash of each row's features."""
        odd = np.random.default_rng(0).integers(2**63, size=self.X.shape[1], dtype=np.uint64) | 1
        keys = []
        for start in range(0, len(self), 4096):
            # Adding zero turns -0.0 into 0.0, and fmin gives every NaN the same bits.
            bits = np.fmin(self.X[start : start + 4096] + 0.0, np.inf).view(np.uint64)
            keys.append((bits ^ (bits >> np.uint64(32))) @ odd)
        return np.concatenate(keys)

    def balancing_weights(self) -> np.ndarray:
        """Weights under which every arm stands for the whole population."""
        return (
            self.weight if self.weight is not None else len(self) / np.bincount(self.arm)[self.arm]
        )


class Source(Protocol):
    """An opened experiment. Only the training sample ever has to be held in memory."""

    design: Design
    notes: tuple[str, ...]
    searchable: bool  # `overlap` reads every row, not the sample alone

    def sample(self) -> Rows:
        """The bounded training sample, sorted by draw and then by outcome."""

    def probe(self) -> Rows:
        """Rows by which to recognise this data again: all of them, or else the sample."""

    def overlap(self, sketch: "Sketch") -> "Overlap":
        """`Sketch.overlap` with this data."""

    def tally(
        self, partitions: Sequence[Partition], measures: "Measures | None", side: Side
    ) -> list["Moments"]:
        """Moments per cell and arm, for each partition. Without measures, of the weights alone."""

    def fingerprint(self) -> str:
        """A digest of the columns in use, whatever the order of the rows."""

    def table_digest(self) -> str:
        """The same, of the features and arms alone."""

    def close(self) -> None:
        """Give up what an engine holds for this source."""
