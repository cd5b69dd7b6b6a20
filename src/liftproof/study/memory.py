"""An experiment that is read into memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from liftproof.claims.moments import Moments
from liftproof.study import splitting
from liftproof.study.assignment import arm_kind, blank_arm, inverse_chances, ordered_arms
from liftproof.study.checks import check_missing_outcomes
from liftproof.study.costs import Price, check_cost_column, prices
from liftproof.study.identity import Overlap, Sketch, fingerprint, outcome_free_total
from liftproof.study.measures import Measures
from liftproof.study.question import Question, named_columns
from liftproof.study.source import Design, Partition, Rows, Side, by_flag
from liftproof.study.tally import RowTally
from liftproof.table import Feature, Table, group_codes, read_table
from liftproof.table.reading import needs_engine


def columns_in_use(question: Question, fitted: Sequence[Feature] = ()) -> dict[str, Any]:
    """Each column to read, with the kind that its role demands, if any."""
    kinds: dict[str, Any] = dict.fromkeys(filter(None, (*question.features, question.split)))
    if question.strata:
        kinds.setdefault(question.strata, "text")
    numbers = (question.outcome, *named_columns(question.cost), *named_columns(question.propensity))
    kinds |= dict.fromkeys(numbers, "number") | {question.treatment: "text"}
    kinds |= dict.fromkeys(filter(None, (question.id, question.cluster)), "id")
    return kinds | {feature.name: feature for feature in fitted}


class MemorySource:
    """A `Source` over a table. With `fitted`, features are coded as they were for a plan."""

    searchable = True

    def __init__(self, data: Any, question: Question, fitted: Sequence[Feature] = ()) -> None:
        kinds = columns_in_use(question, fitted)
        table = read_table(data, list(kinds), kinds={n: kind for n, kind in kinds.items() if kind})
        self.notes = table.notes
        self._question = question
        arms, arm = _arms(question, table)
        features, arm_prices = table.select(question.features), prices(question, arms)
        cluster = _clusters(question, table)
        y = table[question.outcome].values
        self._rows = Rows(
            X=features.matrix(),
            arm=arm,
            y=question.sign * np.nan_to_num(y),
            paid=_paid(question, table, arm_prices, arm, cluster) / question.value,
            draw=splitting.draws(
                table[question.unit] if question.unit else None, len(y), question.seed
            ),
            weight=inverse_chances(question, table, arms, arm),
            cluster=cluster,
        )
        self.design = _design(self._rows, arms, arm_prices, features.features)
        if arm_kind(arms) != "text" and not _holds_text(data, question.treatment):
            self.design = replace(self.design, arm_kind=arm_kind(arms))
        self._training = self._training_rows(table)
        self._sampled = self._training & self._sample_draws(table)
        self._settle_missing(np.isnan(y))
        self._tally = RowTally(self._rows, len(arms))
        self._predicted: tuple[Any, tuple[np.ndarray, np.ndarray]] | None = None

    def sample(self) -> Rows:
        chosen = np.flatnonzero(self._sampled)
        return self._rows.take(chosen[np.lexsort((self._rows.y[chosen], self._rows.draw[chosen]))])

    def probe(self) -> Rows:
        return self._rows

    def overlap(self, sketch: Sketch) -> Overlap:
        return sketch.overlap([self._rows])

    def close(self) -> None:
        pass

    def table_digest(self) -> str:
        return outcome_free_total(self._rows)

    def fingerprint(self) -> str:
        return fingerprint(self._rows, self.design)

    def tally(
        self, partitions: Sequence[Partition], measures: Measures | None, side: Side
    ) -> list[Moments]:
        kept = {Side.EVALUATION: ~self._training, Side.UNSAMPLED: ~self._sampled}.get(side)
        if measures is None:
            return self._tally.moments(partitions, kept=kept)
        if self._predicted is None or self._predicted[0] is not measures.adjustment:
            self._predicted = measures.adjustment, measures.adjustment.predict(self._rows.X)
        return measures.tally(self._tally, partitions, self._predicted[1], kept)

    def _training_rows(self, table: Table) -> np.ndarray:
        question, cluster = self._question, self._rows.cluster
        if not question.split:
            return self._rows.draw >= splitting.FIRST_TRAINING_DRAW
        training = splitting.marked_training(table[question.split])
        if cluster is not None and (parted := _differs(training, cluster)).any():
            raise splitting.cluster_parted(
                question, table[question.unit or ""].values[parted.argmax()]
            )
        return training

    def _sample_draws(self, table: Table) -> np.ndarray:
        question, draw = self._question, self._rows.draw
        cutoff = splitting.sample_cutoff(int(self._training.sum()))
        if splitting.is_thinned(self.design, cutoff):
            ids = table[question.id] if question.id and question.cluster else None
            draw = splitting.draws(ids, len(draw), question.seed, stream=1)
            self.design = replace(self.design, thinned=True)
        return draw % splitting.SAMPLE_STEPS < cutoff

    def _settle_missing(self, missing: np.ndarray) -> None:
        if not missing.any():
            return
        flags = replace(self._rows, X=missing[:, None].astype(float))
        [moments] = RowTally(flags, len(self.design.arms)).moments([(by_flag(),)])
        self.notes += (check_missing_outcomes(self._question, self.design, moments),)
        if self._question.missing == "drop":
            self._rows = self._rows.take(~missing)
            self._training, self._sampled = self._training[~missing], self._sampled[~missing]


def _arms(question: Question, table: Table) -> tuple[tuple[str, ...], np.ndarray]:
    column = table[question.treatment]
    if (blank := np.isnan(column.values)).any():
        raise blank_arm(question, int(blank.argmax()))
    codes, levels = column.values.astype(np.intp), column.feature.levels
    present = np.bincount(codes, minlength=len(levels)) > 0
    arms = ordered_arms(question, [level for level, on in zip(levels, present, strict=True) if on])
    return arms, np.array([arms.index(level) if level in arms else 0 for level in levels])[codes]


def _holds_text(data: Any, name: str) -> bool:
    """A file's cells have no type to keep, but a frame's do."""
    return not needs_engine(data) and read_table(data, [name])[name].feature.kind == "text"


def _clusters(question: Question, table: Table) -> np.ndarray | None:
    if not question.unit:
        return None
    cluster = group_codes(table[question.unit])
    if question.id and question.cluster:
        ids = table[question.id]
        if (spans := _differs(cluster, group_codes(ids))).any():
            raise splitting.id_spans_clusters(question, ids.values[spans.argmax()])
    return cluster if cluster.max() + 1 < len(cluster) else None


def _differs(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Which values differ from those of one chosen row of their group."""
    member = np.empty(group.max() + 1, np.intp)
    member[group] = np.arange(len(group))
    other = values[member[group]]
    return (values != other) & ((values == values) | (other == other))


def _paid(
    question: Question,
    table: Table,
    arm_prices: Sequence[Price],
    arm: np.ndarray,
    cluster: np.ndarray | None,
) -> np.ndarray:
    columns = {name: table[name].values for name in named_columns(question.cost)}
    for name, values in columns.items():
        check_cost_column(name, values)
    sharing: Any = 1
    if question.cost_per == "cluster" and cluster is not None:
        sharing = np.bincount(cluster)[cluster]
    spent = np.nan_to_num(table[question.outcome].values).clip(0)
    paid = np.zeros(len(arm))
    for k, price in enumerate(arm_prices[1:], 1):
        due = 0 if price.known else price.due(spent > 0, spent)
        np.copyto(paid, price.upfront(columns) / sharing + due, where=arm == k)
    return paid


def _design(
    rows: Rows, arms: tuple[str, ...], arm_prices: tuple[Price, ...], features: tuple[Feature, ...]
) -> Design:
    counts = tuple(np.bincount(rows.arm).tolist())
    design = Design(arms, arm_prices, features, len(rows), counts, counts)
    if rows.weight is not None:
        spread = max(float(np.ptp(rows.weight[rows.arm == k])) for k in range(len(arms)))
        design = replace(design, weighted=True, weight_spread=spread)
    if rows.cluster is None:
        return design
    varies = np.atleast_1d(_differs(rows.X, rows.cluster).any(0))
    units = (np.count_nonzero(np.bincount(rows.cluster[rows.arm == k])) for k in range(len(arms)))
    return replace(
        design,
        arm_units=tuple(map(int, units)),
        clustered=True,
        mixed_clusters=bool(_differs(rows.arm, rows.cluster).any()),
        varying=tuple(f.name for f, differs in zip(features, varies, strict=True) if differs),
    )
