"""A plan, or the reason that there is none, and batches of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from liftproof import stored
from liftproof.errors import InputError
from liftproof.recourse import advice
from liftproof.recourse.search import Options
from liftproof.recourse.targets import Goal
from liftproof.wording import number, text_table

Status = Literal["optimal", "best_found", "infeasible", "unknown"]


class Question(NamedTuple):
    """What was asked: the encoded row, the goal, the options, and the columns frozen besides."""

    x: np.ndarray
    goal: Goal
    options: Options
    frozen: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Without a plan, `reason` says why and the plan's fields are None.

    `x_cf` is the changed row as the model's library takes it in an array, and `row` is the same by
    column name. `cost` is `distance` plus the sparsity term, and `lower_bound` bounds that.
    """

    status: Status
    _question: Question
    reason: str | None = None
    x_cf: np.ndarray | None = None
    row: dict[str, Any] | None = None
    changes: dict[str, tuple[Any, Any]] | None = None
    distance: float | None = None
    cost: float | None = None
    n_changed: int | None = None
    lower_bound: float = 0.0
    gap: float | None = None
    score_raw: float | None = None
    score_prob: float | None = None
    score_calibrated: float | None = None
    action: Any = None
    margin: float = 0.0
    nodes: int = 0
    id: Any = None
    band: str | None = None
    plan: int | str | None = None
    calibrator_fingerprint: str | None = None
    _advise: Callable[[], advice.Advice] | None = None

    @cached_property
    def _advice(self) -> advice.Advice:
        return self._advise() if self._advise else advice.Advice({}, {})

    @property
    def ranges(self) -> dict[str, tuple[Any, ...]]:
        """Per changed column: the (low, high) or the categories that work, the rest as planned."""
        return self._advice.ranges

    @property
    def rounded(self) -> dict[str, Any]:
        """The changed columns in round numbers, which together were checked with the real model."""
        return self._advice.rounded

    def sentence(self) -> str:
        """The plan in round numbers, or the reason that there is none."""
        return self.reason or advice.sentence(self.changes or {}, self.rounded)

    def to_dict(self) -> dict[str, Any]:
        more = {"ranges": self.ranges, "rounded": self.rounded, "sentence": self.sentence()}
        return stored.plain_fields(self) | stored.plain(more)

    def __repr__(self) -> str:
        if self.cost is None:
            return f"{self.status}: {self.reason}"
        facts = [self.status, f"cost {number(self.cost)}"]
        if self.status == "best_found":
            facts.append(f"at most {100 * (self.gap or 0):.2g}% to be saved")
        scores = {"action": self.action, "calibrated": self.score_calibrated}
        scores |= {"probability": self.score_prob, "score": self.score_raw}
        name, score = next((name, score) for name, score in scores.items() if score is not None)
        facts.append(f"{name} {score if name == 'action' else number(score, 4)}")
        lines = [f"{self.sentence()} ({', '.join(facts)})"]
        if self.ranges:
            rooms = [[name, advice.range_in_words(ends)] for name, ends in self.ranges.items()]
            lines += [
                f"  {line}" for line in text_table(["Column", "Works at"], rooms, 2).split("\n")
            ]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Batch(Sequence[Result]):
    """One result per row, band and plan, in that order. Rows without a plan are included."""

    results: tuple[Result, ...]

    def __getitem__(self, position: Any) -> Any:
        return self.results[position]

    def __len__(self) -> int:
        return len(self.results)

    def to_dict(self) -> dict[str, Any]:
        return stored.plain_fields(self)

    def to_json(self, path: stored.PathLike | None = None) -> str:
        text = stored.dumps(stored.seal("recourse-batch", 1, self.to_dict()))
        if path is not None:
            stored.write_text(path, text)
        return text

    def columns(self) -> dict[str, list[Any]]:
        """The batch as a flat table."""
        names = ["id", "band", "plan", "status", "distance", "n_changed", "lower_bound", "gap"]
        names += ["score_raw", "score_prob", "score_calibrated", "action", "calibrator_fingerprint"]
        table = {name: [getattr(result, name) for result in self] for name in names}
        return table | {"sentence": [result.sentence() for result in self]}

    def to_frame(self, backend: Any = "pandas") -> Any:
        """A pandas, polars or pyarrow frame of `columns`."""
        import narwhals as nw

        try:
            return nw.from_dict(self.columns(), backend=backend).to_native()
        except ImportError as error:
            raise InputError(f"{backend} is not installed. Use .columns() for a dict.") from error

    def __repr__(self) -> str:
        statuses, counts = np.unique([result.status for result in self], return_counts=True)
        tally = ", ".join(f"{n:,} {status}" for status, n in zip(statuses, counts, strict=True))
        return f"Batch of {len(self):,} results: {tally or 'none'}"
