"""The shape of an experiment, and the checks on its columns, by aggregate queries."""

from dataclasses import replace
from typing import Any

import numpy as np
from sqlglot import exp

from liftproof.errors import InputError
from liftproof.study import splitting
from liftproof.study.assignment import (
    arm_kind,
    blank_arm,
    blank_stratum,
    impossible_chance,
    ordered_arms,
    own_chances,
    stratum_lacks_arm,
)
from liftproof.study.costs import bad_cost, prices
from liftproof.study.queried.tally import positive
from liftproof.study.question import Question, named_columns
from liftproof.study.source import Design
from liftproof.study.splitting import cluster_parted, id_spans_clusters
from liftproof.table.columns import MAX_LEVELS, Column
from liftproof.table.database import Database
from liftproof.trees.sql import literal


class Census:
    """Stages the columns in use with each row's arm and draw, so that ids are hashed only once.

    `rows` selects them with y, paid, weight and unit, as `Rows` describes these. `digests` stand
    for the features and arms, and for everything but ids, whatever the order of the rows.
    """

    def __init__(self, database: Database, question: Question) -> None:
        self._database, self._question = database, question
        self.columns = {f.name: database.column(f.name) for f in database.features}
        arms = ordered_arms(question, database.feature(question.treatment).levels)
        arm_prices = prices(question, arms)
        self.table = self._stage(arms)
        self.training = self._training()
        counts = self._count_rows()
        features = tuple(map(database.feature, question.features))
        kind = "text" if database.holds_text(question.treatment) else arm_kind(arms)
        self.design = Design(arms, arm_prices, features, sum(counts), counts, counts, kind)
        self._count_clusters()
        self.rows = self._with_weights(self._with_outcomes())

    def _stage(self, arms: tuple[str, ...]) -> str:
        database, question = self._database, self._question
        levels, code = database.feature(question.treatment).levels, self.columns[question.treatment]
        arm = exp.case(code)
        for j, level in enumerate(levels):
            arm = arm.when(str(j), str(arms.index(level)))
        staged = exp.select("*", arm.as_("arm")).from_(database.table)
        if question.unit:
            salt = splitting.salt(question.seed)
            draw = database.id_hashes(self.columns[question.unit], salt)
            return database.stage(staged.select(exp.alias_(draw, "draw")))
        if not database.local:
            raise InputError(
                "On Spark, rows have no fixed order to split them by. Name a column that "
                "identifies each unit as id, or the randomized groups as cluster."
            )
        [(rows,)] = database.rows(exp.select("count(*)").from_(database.table))
        return database.stage(staged, ("draw", splitting.draw_blocks(rows, question.seed)))

    def _training(self) -> Any:
        name = self._question.split
        if not name:
            return exp.column("draw") >= splitting.FIRST_TRAINING_DRAW
        distinct = self._select(self.columns[name]).distinct().limit(MAX_LEVELS + 2)
        values = np.array(self._database.rows(distinct), float).ravel()
        marks = values[splitting.marked_training(Column(self._database.feature(name), values))]
        return self.columns[name].isin(-1, *map(int, marks))

    def _count_rows(self) -> tuple[int, ...]:
        question, columns = self._question, self.columns
        unhashed = {question.id, question.cluster, question.split} - set(question.features)
        keyed = self._hash(*(columns[name] for name in question.features), exp.column("arm"))
        whole = self._hash(keyed, *(c for name, c in columns.items() if name not in unhashed))
        counts = (
            "count(*)",
            exp.func("count_if", self.training),
            f"count(*) - count({columns[question.outcome]})",
            *(exp.Sum(this=digest % (2**31 - 1)) for digest in (keyed, whole)),
        )
        by_arm = {r[0]: r[1:] for r in self._rows(self._select("arm", *counts).group_by("arm"))}
        if None in by_arm and (blank := self._database.first(self.table, "arm IS NULL")):
            raise blank_arm(question, blank[0])
        rows, training, missing, *digests = zip(*map(by_arm.get, sorted(by_arm)), strict=True)
        self.training_rows, self.missing_outcomes = sum(training), sum(missing)
        self.digests = [f"{self._database.dialect}:{sum(rows)}:{sum(d)}" for d in digests]
        return rows

    def _count_clusters(self) -> None:
        question, design, columns = self._question, self.design, self.columns
        if not question.unit:
            return
        unit = columns[question.unit]
        ids_repeat = question.id and self._database.repeats(
            self.table, columns[question.id], design.rows
        )
        if not (ids_repeat or question.cluster):
            return
        if question.id and question.cluster and ids_repeat:
            self._refuse_parted(columns[question.id], unit, id_spans_clusters)
        if question.split:
            self._refuse_parted(unit, exp.cast(self.training, "int"), cluster_parted)
        watched = [exp.column("arm"), *(columns[name] for name in question.features)]
        flags = [f"min({x}) <> max({x}) OR count({x}) NOT IN (0, count(*))" for x in watched]
        flags += [f"count_if(arm = {k}) > 0" for k in range(len(design.arms))]
        by_unit = self._select(*(f"{flag} AS f{j}" for j, flag in enumerate(flags))).group_by(unit)
        counts = exp.select("count(*)", *(f"count_if(f{j})" for j in range(len(flags))))
        [(units, mixed, *found)] = self._rows(counts.from_(by_unit.subquery("u")))
        if units < design.rows:
            self.design = replace(
                design,
                arm_units=tuple(found[len(question.features) :]),
                clustered=True,
                mixed_clusters=bool(mixed),
                varying=tuple(n for n, on in zip(question.features, found, strict=False) if on),
            )

    def _refuse_parted(self, group: Any, value: Any, refusal: Any) -> None:
        parted = exp.Min(this=value.copy()) < exp.Max(this=value.copy())
        for (label,) in self._rows(self._select(group).group_by(group).having(parted).limit(1)):
            raise refusal(self._question, label)

    def _with_outcomes(self) -> exp.Select:
        question, columns = self._question, self.columns
        for name in named_columns(question.cost):
            cost = columns[name]
            if bad := self._database.first(self.table, f"coalesce({cost}, -1) < 0", cost):
                raise bad_cost(name, bad[0], np.nan if bad[1] is None else bad[1])
        outcome: Any = exp.func("coalesce", columns[question.outcome], literal(0.0))
        rows = self._select(f"{self.table}.*", (outcome * question.sign).as_("y"))
        sharing: Any = 1
        if self.design.clustered:
            unit = columns[question.unit or ""]
            rows = rows.select(unit.as_("unit"))
            if question.cost_per == "cluster":
                sizes = self._select(unit.as_("owner"), "count(*) AS members").group_by(unit)
                rows = rows.join(sizes.subquery("sizes"), on=f"owner = {unit}")
                sharing = exp.column("members")
        purchased = exp.case().when(outcome > 0, "1").else_("0")
        paid = [
            literal(price.upfront(columns)) / sharing
            + (0 if price.known else price.due(purchased, positive(outcome)))
            for price in self.design.prices
        ]
        return rows.select((_by_arm(paid) / float(question.value)).as_("paid"))

    def _with_weights(self, rows: exp.Select) -> exp.Select:
        question = self._question
        if question.strata:
            stratum = self.columns[question.strata]
            on = f"stratum = {stratum} AND own = arm"
            rows = rows.join(self._strata(question.strata).subquery("strata"), on=on)
            rows = rows.select("inverse AS weight")
        elif question.propensity is not None:
            rows = rows.select((1 / _by_arm(self._chances())).as_("weight"))
        else:
            return rows
        spreads = exp.select("max(weight) - min(weight)").from_(rows.subquery("r")).group_by("arm")
        spread = float(max(self._rows(spreads))[0])
        self.design = replace(self.design, weighted=True, weight_spread=spread)
        return rows

    def _chances(self) -> list[Any]:
        arms = self.design.arms
        chances = own_chances(self._question.propensity, arms, self.columns)
        fine = exp.and_(*(exp.and_(chance > 0, chance < 1) for chance in chances))
        unfit = exp.not_(exp.func("coalesce", fine, exp.false()))
        if bad := self._database.first(self.table, unfit, *chances):
            raise impossible_chance(self._question, arms, bad[0], np.array(bad[1:], float))
        return chances

    def _strata(self, name: str) -> exp.Select:
        """One over each arm's share of each stratum."""
        stratum, arms = self.columns[name], self.design.arms
        if blank := self._database.first(self.table, f"{stratum} IS NULL"):
            raise blank_stratum(name, blank[0])
        counts = self._select(stratum, *(f"count_if(arm = {k})" for k in range(len(arms))))
        lacking = counts.group_by(stratum).having(f"count(DISTINCT arm) < {len(arms)}")
        for value, *rows in self._rows(lacking.order_by(stratum).limit(1)):
            [label] = Column(self._database.feature(name), np.array([value])).decoded()
            raise stratum_lacks_arm(name, label, arms[rows.index(0)])
        cells = self._select(f"{stratum} AS stratum", "arm AS own", "count(*) AS n")
        inverse = "CAST(sum(n) OVER (PARTITION BY stratum) AS DOUBLE) / n AS inverse"
        cells = cells.group_by(stratum, "arm")
        return exp.select("stratum", "own", inverse).from_(cells.subquery("cells"))

    def _hash(self, *values: Any) -> Any:
        copies = [value.copy() for value in values]
        return exp.Anonymous(this=self._database.hash_function, expressions=copies)

    def _select(self, *values: Any) -> exp.Select:
        return exp.select(*map(_own, values)).from_(self.table)

    def _rows(self, query: exp.Select) -> list[tuple[Any, ...]]:
        return self._database.rows(query)


def _own(value: Any) -> Any:
    return value if isinstance(value, str) else value.copy()


def _by_arm(values: list[Any]) -> Any:
    chosen = exp.case("arm")
    for arm, value in enumerate(values):
        chosen = chosen.when(str(arm), value)
    return chosen
