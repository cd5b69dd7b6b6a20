"""The checked training rows of an effect model, and what all such models share."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from liftproof.errors import InputError, check_whole
from liftproof.scores import Arms, arm_codes, per_row, propensities
from liftproof.table import Feature, encode, group_codes, read_table

MIN_ARM_ROWS = 5
FEW_ROWS = 20_000  # Up to here, more folds and shorter steps make predictions more accurate.


@dataclass(frozen=True, eq=False)
class Experiment:
    """`units` numbers each row's cluster, or the row itself. `chances` is None when unknown."""

    X: np.ndarray
    features: tuple[Feature, ...]
    y: np.ndarray
    arms: Arms
    chances: np.ndarray | None
    weights: np.ndarray | None
    units: np.ndarray

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        treatment: Any,
        control: Any,
        propensity: Any,
        sample_weight: Any,
        clusters: Any,
    ) -> "Experiment":
        matrix, features = read_features(X)
        n, arms = len(matrix), arm_codes(treatment, control)
        per_row(arms.codes, "treatment", n)
        weights = read_weights(sample_weight, n)
        counts = np.bincount(arms.codes, None if weights is None else weights > 0)
        if counts.min() < MIN_ARM_ROWS:
            raise InputError(
                f"Arm {str(arms.labels[counts.argmin()])!r} has only {counts.min():.0f} rows"
                f"{'' if weights is None else ' of positive weight'}. Each arm needs at least "
                f"{MIN_ARM_ROWS}: merge it with another, or leave it out."
            )
        chances = None if propensity is None else propensities(propensity, arms)
        outcome = per_row(y, "y", n)
        return cls(matrix, features, outcome, arms, chances, weights, _units(clusters, n))

    @property
    def n_arms(self) -> int:
        return len(self.arms.labels)

    def rows_of(self, *arms: int) -> np.ndarray:
        return np.flatnonzero(np.isin(np.arange(self.n_arms), arms).take(self.arms.codes))


def read_features(X: Any) -> tuple[np.ndarray, tuple[Feature, ...]]:
    table = read_table(X)
    if not len(table):
        raise InputError("X is empty. Give at least one column and some rows.")
    return table.matrix(), table.features


def read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = per_row(sample_weight, "sample_weight", rows)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must be 0 or more in every row, and not zero in all.")
    return weights


def _units(clusters: Any, rows: int) -> np.ndarray:
    if clusters is None:
        return np.arange(rows)
    units = group_codes(clusters)
    per_row(units, "clusters", rows)
    return units


def check_share(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} is {value!r}. Give a number from {low:g} to {high:g}.")


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_whole("random_state", random_state, 0)
    return np.random.default_rng(random_state)


class TableEstimator(BaseEstimator):
    """An estimator that remembers its columns and matches later tables to them."""

    def _remember(self, features: tuple[Feature, ...]) -> None:
        self.features_, self.n_features_in_ = features, len(features)
        self.feature_names_in_ = np.array([feature.name for feature in features], object)

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return encode(X, self.features_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags
