"""A `Source` whose rows stay in their engine, all but the training sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sqlglot import exp

from liftproof.claims.moments import Moments
from liftproof.errors import InputError
from liftproof.stored import digest
from liftproof.study import splitting
from liftproof.study.checks import check_missing_outcomes
from liftproof.study.identity import Overlap, Sketch
from liftproof.study.measures import Measures
from liftproof.study.queried.census import Census
from liftproof.study.queried.tally import QueryTally
from liftproof.study.question import Question
from liftproof.study.source import Partition, Rows, Side, by_flag
from liftproof.table import group_codes
from liftproof.table.database import POSITION, Database

CHECKED_UNITS = 2_000_000
MOST_SAMPLED_ROWS = 2_000_000
_SEARCHED_CELLS = 4_000_000


class QuerySource:
    def __init__(self, database: Database, question: Question) -> None:
        self._database, self._question = database, question
        self._census = census = Census(database, question)
        self.design, self.notes, self.searchable = census.design, database.notes, database.local
        self._rows = census.rows
        self._sampled = exp.and_(census.training, self._sample_draws())
        self._tally = QueryTally(database, self.design, census.columns)
        if census.missing_outcomes:
            self._settle_missing()

    def close(self) -> None:
        self._database.close()

    def sample(self) -> Rows:
        return self._sample

    def probe(self) -> Rows:
        return self._sample

    def overlap(self, sketch: Sketch) -> Overlap:
        return sketch.overlap(self._batches() if self.searchable else [self._sample])

    def table_digest(self) -> str:
        return self._census.digests[0]

    def fingerprint(self) -> str:
        return digest([self.design, self._census.digests[1]])

    def tally(
        self, partitions: Sequence[Partition], measures: Measures | None, side: Side
    ) -> list[Moments]:
        rows, units = self._rows, sum(self.design.arm_units)
        if side is not Side.ALL:
            seen = self._census.training if side is Side.EVALUATION else self._sampled
            rows = rows.where(exp.not_(seen))
        elif measures is None and units > 2 * CHECKED_UNITS:
            rows = rows.where(_below("draw", splitting.SAMPLE_STEPS * CHECKED_UNITS // units))
        return self._tally.moments(rows, partitions, measures)

    @cached_property
    def _sample(self) -> Rows:
        rows = self._fetch(self._rows.where(self._sampled).limit(MOST_SAMPLED_ROWS + 1))
        if len(rows) > MOST_SAMPLED_ROWS:
            raise InputError(
                f"A few values of {self._question.unit!r} have over {MOST_SAMPLED_ROWS:,} rows, "
                "the limit where most have few. Leave out any that stands for unknown units."
            )
        return rows.take(np.lexsort((rows.y, rows.draw)))

    def _batches(self) -> Iterator[Rows]:
        size = max(1, _SEARCHED_CELLS // (len(self.design.features) + 4))
        for start in range(0, self.design.rows, size):
            span = exp.column(POSITION).between(start, start + size - 1)
            if len(rows := self._fetch(self._rows.where(span), whole=False)):
                yield rows

    def _fetch(self, rows: exp.Select, whole: bool = True) -> Rows:
        """Rows in the table's order. Unless `whole`, with only what a sketch reads."""
        design = self.design
        features = [self._census.columns[feature.name].name for feature in design.features]
        names = [*features, "arm", "y", "draw", POSITION]
        names += (["paid"] + ["weight"] * design.weighted + ["unit"] * design.clustered) * whole
        found = self._database.arrays(exp.select(*names).from_(rows.subquery("r")))
        order = np.argsort(found[POSITION], kind="stable")
        found = {name: values[order] for name, values in found.items()}
        return Rows(
            X=np.stack([found[name] for name in features], axis=1, dtype=float),
            arm=found["arm"].astype(np.intp),
            y=found["y"],
            paid=found.get("paid", np.zeros(len(order))),
            draw=found["draw"].astype(np.uint32),
            weight=found.get("weight"),
            cluster=group_codes(found["unit"]) if "unit" in found else None,
        )

    def _sample_draws(self) -> Any:
        question, database = self._question, self._database
        cutoff = splitting.sample_cutoff(self._census.training_rows)
        if not splitting.is_thinned(self.design, cutoff):
            return _below("draw", cutoff)
        self.design = replace(self.design, thinned=True)
        if question.id and question.cluster:
            ids = self._census.columns[question.id]
            return _below(database.id_hashes(ids, splitting.salt(question.seed, 1)), cutoff)
        if not database.local:
            raise InputError(
                f"Each {question.unit!r} has many rows, so training takes some rows of each, and "
                f"on Spark rows have no fixed order to pick them by. Give {question.unit!r} as "
                "cluster, and a column that identifies each row as id."
            )
        blocks = splitting.draw_blocks(self.design.rows, question.seed, stream=1)
        table = self._census.table
        again = database.stage(exp.select(f"* EXCEPT ({POSITION})").from_(table), ("lot", blocks))
        self._rows = self._rows.from_(f"{again} AS {table}")
        return _below("lot", cutoff)

    def _settle_missing(self) -> None:
        missing = self._census.columns[self._question.outcome].is_(exp.null())
        flag = {"flag": exp.cast(missing, "int")}
        tally = QueryTally(self._database, replace(self.design, features=()), flag)
        [moments] = tally.moments(self._rows, [(by_flag(),)], None)
        self.notes += (check_missing_outcomes(self._question, self.design, moments),)
        if self._question.missing == "drop":
            self._rows = self._rows.where(exp.not_(missing))


def _below(draw: Any, cutoff: int) -> Any:
    return exp.condition(draw) % splitting.SAMPLE_STEPS < cutoff
