"""Everything that the analyst decides before outcomes are read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from liftproof.errors import InputError, listing, suggestion
from liftproof.stored import plain, plain_fields
from liftproof.table.labels import fold_name, label_of
from liftproof.trees.readable.steering import as_names, first_split_of, rules_of
from liftproof.trees.rules import Labels, check_labels

PRESENTATION = ("labels", "currency", "population")
STEERABLE = ("UpliftTree", "ReadableTreeClassifier", "ReadableTreeRegressor")
_CHOICES = {
    "cost_per": ("row", "cluster"),
    "missing": ("refuse", "drop", "zero"),
    "method": ("rules", "tree"),
    "test": ("guarded", "welch"),
}
_PER_ARM = ("cost", "cost_on_purchase", "threshold", "propensity", "shares")


@dataclass(frozen=True, kw_only=True)
class Question:
    """The options of `analyze` and `explore`, as plain data. docs/analyze.md explains each."""

    treatment: str = ""
    control: str | None = None
    outcome: str = ""
    features: tuple[str, ...] = ()

    cost: Any = 0.0
    cost_on_purchase: Any = 0.0
    cost_per: str = "row"
    value: float = 1.0
    threshold: Any = None
    lower_is_better: bool = False
    budget: float | None = None

    id: str | None = None
    cluster: str | None = None
    propensity: Any = None
    strata: str | None = None
    shares: Mapping[str, float] | None = None
    split: str | None = None
    missing: str = "refuse"
    earlier_arms: Sequence[str] | None = None  # in a confirmation: arms that costs may still name

    alpha: float = 0.05
    seed: int = 0
    learner: str | None = None  # a description, so that another learner is another question
    method: str = "rules"
    test: str = "guarded"
    adjust: bool = True
    max_depth: int | None = None
    min_share: float = 0.05
    max_leaves: int | None = None
    rules: Any = None
    first_split: Any = None
    banned: tuple[str, ...] = ()
    effect_stake: float = 0.5
    heterogeneity_stake: float = 0.5
    two_sided: bool = False

    labels: Labels | None = None
    currency: str = ""
    population: int | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Question":
        """A checked question from keyword arguments or from `to_dict`."""
        known = [field.name for field in fields(cls)]
        for name in options:
            if name not in known:
                raise InputError(f"There is no option {name!r}. {suggestion(name, known)}")
        given = {name: value for name, value in options.items() if value is not None}
        if "control" in given:
            given["control"] = label_of(given["control"])
        features = given.pop("features", ())
        features = (features,) if isinstance(features, str) else tuple(map(str, features))
        if not isinstance(given.get("labels", {}), Mapping):
            raise InputError("labels must map each column's name to its wording.")
        banned = _among_features(given.pop("banned", ()), features)
        for name, read in (("rules", rules_of), ("first_split", first_split_of)):
            if name in given:
                given[name] = read(given[name])
        for name, value in given.items():
            if name in _PER_ARM and isinstance(value, Mapping):
                value = {label_of(arm): item for arm, item in value.items()}
            try:
                given[name] = plain(value)
            except TypeError as error:
                raise InputError(f"{name} is of a kind that it cannot take: {error}.") from None
        return cls(features=tuple(dict.fromkeys(features)), banned=banned, **given)

    def __post_init__(self) -> None:
        self._check_columns()
        self._check_numbers()
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}. Give {listing(choices)}.")
        for name in ("lower_is_better", "adjust", "two_sided"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} is {getattr(self, name)!r}. Give True or False.")
        has_cost = self.cost != 0 or self.cost_on_purchase != 0
        clashes = {
            "Give a cost or a threshold, not both.": self.threshold is not None and has_cost,
            "A budget needs a cost: say what a treatment costs.": (
                self.budget is not None and not has_cost
            ),
            "cost_on_purchase falls due when the outcome is above 0, so it cannot go with "
            "lower_is_better. Give the wanted event, such as staying, as the outcome.": (
                self.lower_is_better and self.cost_on_purchase != 0
            ),
            "Give propensity or strata, not both.": self.propensity and self.strata,
            "rules, first_split and max_leaves grow a tree of their own. Leave out the learner, "
            "or give them to it, as in learner=UpliftTree(max_leaves=4).": (
                self.learner and self._steers_by_option
            ),
            "cost_per='cluster' needs the cluster column.": (
                self.cost_per == "cluster" and not self.unit
            ),
        }
        for message, clash in clashes.items():
            if clash:
                raise InputError(message)
        check_labels(self.labels, (*self.features, self.outcome, self.treatment))

    def _check_columns(self) -> None:
        for role in ("treatment", "outcome", "id", "cluster", "strata", "split"):
            name, required = getattr(self, role), role in ("treatment", "outcome")
            if not (isinstance(name, str) and name) and (required or name is not None):
                raise InputError(f"{role} must be the name of a column.")
        if fold_name(self.treatment) == fold_name(self.outcome):
            raise InputError(f"{self.outcome!r} is both treatment and outcome. Name two columns.")
        design = [self.id, self.cluster, self.strata, self.split]
        for name in filter(
            None, [*design, *named_columns(self.cost), *named_columns(self.propensity)]
        ):
            if fold_name(name) in map(fold_name, (self.treatment, self.outcome)):
                raise InputError(
                    f"{name!r} is the treatment or the outcome, so it cannot also be an id, "
                    "cluster, stratum, split, cost or propensity. Name another column."
                )
        features = {fold_name(name): name for name in self.features}
        for role in ("treatment", "outcome", "id", "cluster"):
            if name := features.get(fold_name(getattr(self, role) or "")):
                raise InputError(
                    f"{name!r} is the {role}, so it cannot be a feature too. Features describe "
                    "a unit before treatment; leave it out of them."
                )

    def _check_numbers(self) -> None:
        ranges = {
            "alpha": (lambda x: 0 < x < 1, "an error rate between 0 and 1, such as 0.05"),
            "value": (lambda x: 0 < x < math.inf, "the positive worth of one unit of outcome"),
            "budget": (lambda x: 0 <= x < math.inf, "the average spend per row, 0 or more"),
            "min_share": (lambda x: 0.005 <= x <= 0.5, "a share of rows from 0.005 to 0.5"),
            "effect_stake": (lambda x: 0 <= x <= 1, "a share from 0 to 1"),
            "heterogeneity_stake": (lambda x: 0 <= x <= 1, "a share from 0 to 1"),
            "seed": (lambda x: isinstance(x, int) and x >= 0, "a whole number, 0 or more"),
            "max_depth": (lambda x: isinstance(x, int) and x >= 0, "a whole number"),
            "max_leaves": (lambda x: isinstance(x, int) and 1 <= x <= 512, "a count up to 512"),
            "population": (lambda x: 1 <= x < math.inf, "a number of rows, 1 or more"),
        }
        for name, (allowed, remedy) in ranges.items():
            given = getattr(self, name)
            if given is not None and not (isinstance(given, int | float) and allowed(given)):
                raise InputError(f"{name} is {given!r}. Give {remedy}.")

    @property
    def unit(self) -> str | None:
        """The column whose values are randomized, split and treated together."""
        return self.cluster or self.id

    @property
    def steered(self) -> bool:
        """Whether a person has shaped the tree, so that no rule from outside it may be offered."""
        return self._steers_by_option or (self.learner or "").partition("(")[0] in STEERABLE

    @property
    def _steers_by_option(self) -> bool:
        return any(given is not None for given in (self.rules, self.first_split, self.max_leaves))

    @property
    def sign(self) -> int:
        """What the outcome is multiplied by, so that more is better."""
        return -1 if self.lower_is_better else 1

    def differences(self, other: "Question") -> list[str]:
        """The options, other than wording, in which two questions differ."""
        ours, theirs = self.to_dict(), other.to_dict()
        return [name for name in ours if name not in PRESENTATION and ours[name] != theirs[name]]

    def to_dict(self) -> dict[str, Any]:
        return plain_fields(self)


def _among_features(names: Any, features: tuple[str, ...]) -> tuple[str, ...]:
    known = {fold_name(name): name for name in features}
    for name in map(str, as_names(names)):
        if fold_name(name) not in known:
            raise InputError(
                f"banned names {name!r}, which is no feature. {suggestion(name, features)}"
            )
    return tuple(sorted({known[fold_name(str(name))] for name in as_names(names)}))


def named_columns(setting: Any) -> list[str]:
    """The columns that an option of numbers or column names refers to."""
    items = setting.values() if isinstance(setting, Mapping) else [setting]
    return [item for item in items if isinstance(item, str)]
