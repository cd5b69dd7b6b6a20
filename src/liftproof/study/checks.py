"""Checks that the arms were assigned as the question says. They read no outcome's value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from liftproof.claims.moments import Moments
from liftproof.errors import InputError, listing
from liftproof.study.axes import Axis
from liftproof.study.costs import per_arm
from liftproof.study.question import Question
from liftproof.study.source import Design, Side, Source
from liftproof.trees.flat import FlatTree

# With the two others below, a valid experiment is refused less than once in 1,000.
_BALANCE_LEVEL = 6e-4
_SHARES_LEVEL = 2e-4
_MISSING_LEVEL = 0.02


@dataclass(frozen=True)
class Check:
    """A check that passed. One that fails is an `InputError`."""

    name: str
    finding: str


def check_design(
    question: Question, source: Source, axes: Sequence[Axis], within: FlatTree | None = None
) -> tuple[Check, ...]:
    """With `within`, arms need be random only inside each of that tree's cells."""
    design = source.design
    outer = () if within is None else (within,)
    tallies = source.tally([(*outer, axis.tree) for axis in axes], None, Side.ALL)
    checks = []
    if question.shares is not None:
        checks.append(_check_shares(question, design))
    if question.propensity is not None:
        checks.append(_check_propensity(question, design, tallies[0]))
    if moved := predicted_by_arm(axes, tallies, design):
        raise InputError(
            f"The arm predicts {listing(moved)} far beyond chance, which cannot happen to a "
            "feature recorded before a fair randomization. If it was recorded after treatment, "
            "leave it out. If the chance of treatment varied with it, give propensity or "
            "strata. If groups were randomized together, give cluster."
        )
    balance = f"None of the {len(axes):,} features is predicted by the arm beyond chance."
    return (*checks, Check("Balance", balance))


def predicted_by_arm(axes: Sequence[Axis], tallies: Sequence[Moments], design: Design) -> list[str]:
    """The columns whose bins differ between the arms far beyond chance."""
    found = [_evidence_on(axis, tally, design) for axis, tally in zip(axes, tallies, strict=True)]
    limit = math.log(2 * max(1, sum(map(np.size, found))) / _BALANCE_LEVEL)
    return [axis.name for axis, e in zip(axes, found, strict=True) if e.max(initial=0) > limit]


def check_missing_outcomes(question: Question, design: Design, moments: Moments) -> str:
    """Refuse missing outcomes or say what is done with them. Cell 1 holds the missing rows."""
    counts = ", ".join(
        f"{int(missing):,} of {rows:,} in {arm!r}"
        for arm, missing, rows in zip(
            design.arms, moments.sums.rows[1], design.arm_rows, strict=True
        )
    )
    found = f"The outcome {question.outcome!r} is missing for {counts}"
    if question.missing == "refuse":
        raise InputError(
            f"{found}. Say what a blank means: --missing zero counts it as 0 and --missing drop "
            "leaves the row out (in Python, missing='zero' or 'drop')."
        )
    if question.missing == "zero":
        return f"{found}; counted as 0."
    evidence = _evidence(moments, _centred(np.array([[0, 1]]), moments.sums.rows.sum(1)), design)
    if evidence.max() > math.log(len(evidence) / _MISSING_LEVEL):
        raise InputError(
            f"{found}. The arms clearly differ in this, so dropping those rows would bias every "
            "effect. Recover the outcomes, or use --missing zero if a blank means 0."
        )
    return f"{found}; those rows were dropped, so claims are about rows with an outcome."


def _check_shares(question: Question, design: Design) -> Check:
    named = per_arm(question.shares, "shares", design.arms)
    if not all(isinstance(share, int | float) and share > 0 for share in named.values()):
        raise InputError(f"shares is {question.shares!r}. Give each arm a positive share.")
    named.setdefault(design.arms[0], 1 - sum(named.values()))
    planned = np.array([named[arm] for arm in design.arms], float)
    if planned.min() <= 0:
        raise InputError(f"shares leaves nothing for the control {design.arms[0]!r}. Name it too.")
    planned /= planned.sum()
    counts = np.array(design.arm_rows if design.mixed_clusters else design.arm_units)
    total = int(counts.sum())
    found = ", ".join(
        f"{arm!r} has {count / total:.1%} (planned {share:.1%})"
        for arm, count, share in zip(design.arms, counts, planned, strict=True)
    )
    tails = np.minimum(
        scipy.special.bdtr(counts, total, planned), scipy.special.bdtrc(counts - 1, total, planned)
    )
    if 2 * len(counts) * tails.min() < _SHARES_LEVEL:
        raise InputError(
            f"The arms do not fit the planned shares: {found}. Rows were probably lost, filtered "
            "or repeated after assignment. Export every randomized row, or correct the shares."
        )
    return Check("Arm sizes", f"{found}: within chance.")


def _check_propensity(question: Question, design: Design, moments: Moments) -> Check:
    """Weighted by its inverse chance, each arm must add up to the same population."""
    evidence = _evidence(moments, np.ones((1, len(moments.sums.array))), design)
    if evidence.max() > math.log(2 * evidence.size / _SHARES_LEVEL):
        raise InputError(
            f"The arms' sizes do not fit the propensity {question.propensity!r}. With two arms it "
            "must be each row's chance of treatment; with more, its chance of the arm it received."
        )
    return Check("Propensity", "The arms' sizes fit the stated chances of assignment.")


def _evidence_on(axis: Axis, moments: Moments, design: Design) -> np.ndarray:
    """Evidence that some bin, or some run of the lowest bins, is commoner in one arm."""
    sets = np.eye(axis.size)
    if axis.ordered:
        sets = np.vstack([sets, np.tri(axis.size)[2:-2]])
    blocks = np.eye(len(moments.sums.array) // axis.size)
    rows = moments.sums.rows.reshape(len(blocks), axis.size, -1)
    found = [
        _evidence(moments, np.kron(block, _centred(sets, counts.sum(1))), design)
        for block, counts in zip(blocks, rows, strict=True)
    ]
    return np.hstack(found)


def _centred(sets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return sets - (sets @ rows / max(rows.sum(), 1))[:, None]


def _evidence(moments: Moments, scores: np.ndarray, design: Design) -> np.ndarray:
    """Minus the log of a Chernoff bound on the chance of each gap: (treated arms, scores).

    A gap is the weighted total of a score of the cells in one arm, less that in the control. Its
    variance is the larger of what was seen and what swapping the two arms would give, since a
    small arm that misses a small group shows too little.
    """
    sums = moments.sums
    arm_rows = (scores != 0).any(0) @ sums.rows
    per_row = np.ones(len(arm_rows)) if design.weighted else 1 / arm_rows.clip(1)
    totals = scores @ sums.weight * per_row
    if moments.products is None:
        own = scores**2 @ (sums.weight**2 / sums.units.clip(1e-300)) * per_row**2
        shared = np.zeros_like(own)
    else:
        joint = np.einsum(
            "sl,lamb,sm->sab", scores, moments.products[:, :, 0, :, :, 0], scores, optimize=True
        )
        own = np.einsum("saa->sa", joint) * per_row**2
        shared = joint[:, 0] * per_row * per_row[0]
    gap = np.abs(totals[:, 1:] - totals[:, :1])
    ratio = arm_rows[1:].clip(1) / max(arm_rows[0], 1)
    variance = np.maximum(own[:, 1:] + own[:, :1], own[:, 1:] * ratio + own[:, :1] / ratio)
    unequal_weights = design.weight_spread * design.rows / sum(design.arm_units) * gap / 2
    variance = variance - 2 * shared[:, 1:] + unequal_weights
    compared = (
        (arm_rows[1:] > 0) & (arm_rows[0] > 0) & (gap > 1e-9 * (sums.weight.sum(0) * per_row)[0])
    )
    return np.where(compared, gap**2 / (2 * variance.clip(1e-300)), 0).T
