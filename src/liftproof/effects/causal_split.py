"""How a causal tree splits a node (Athey, Tibshirani and Wager 2019).

Each row is relabelled with its influence on the node's effects, and the split is the least-squares
one for those labels, among the splits that leave both children enough of every arm.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from liftproof.effects.draws import below
from liftproof.effects.local_fit import LocalFit, count_lane, solve
from liftproof.trees.binning import MISSING_BIN
from liftproof.trees.grower import Growth, chooser
from liftproof.trees.histogram import fill_histogram
from liftproof.trees.lanes import COUNT, GROUP, TARGET, helper, load, plus
from liftproof.trees.least_squares import squared_error_gains
from liftproof.trees.scan import Candidates, adopt, best_candidate, scan

SMALL_NODE = 512
COARSE_BINS = 16
_ONE = 1 << 16  # The unit of the fixed-point maps from fine bins to coarse ones.

# Ordering L levels by chance alone gains about 0.64 (L - 1) variances, and a column of numbers
# about 3. Without a charge, a text column of many levels would win every split.
FREE_LEVELS, CHARGE_PER_LEVEL = 4, 0.8


class Coarse(NamedTuple):
    """Fewer bins for small nodes, where scanning 255 would cost more than reading the rows.

    They span the range of the subtree's own rows, from a random offset, so that the forest as a
    whole still uses every cut. A bin is 1 + (code * scale + shift) // _ONE, kept within range.
    """

    codes: np.ndarray
    n_bins: np.ndarray
    histogram: np.ndarray
    scale: np.ndarray
    shift: np.ndarray
    span: np.ndarray  # The start and stop of the rows that `codes` is current for.


class CausalSplit(NamedTuple):
    moments: np.ndarray
    stats: np.ndarray  # After the targets, a lane for each treatment marks its rows.
    fit: LocalFit
    found: Candidates
    histogram: np.ndarray
    coarse: Coarse
    columns: np.ndarray
    tries: np.ndarray  # Equally likely numbers of columns to try.
    state: np.ndarray
    min_leaf: float
    alpha: float
    balanced: bool
    any_text: bool


@chooser(CausalSplit)
def _choose(criterion: Any, growth: Any, node: Any, level: Any, fresh: Any) -> Any:
    record, found, coarse = growth.nodes[node], criterion.found, criterion.coarse
    rows = growth.rows[record.start : record.stop]
    if len(rows) < (4 if criterion.balanced else 2) * criterion.min_leaf:
        return False
    _sum_moments(criterion.moments, rows, criterion.fit.sums)
    if not solve(criterion.fit):
        return False
    # A literal 1 compiles a second copy, in which the loops over lanes are unrolled.
    treatments = found.n_targets
    noise = (
        _relabel(criterion, rows, 1) if treatments == 1 else _relabel(criterion, rows, treatments)
    )
    codes, n_bins, histogram = growth.codes, growth.n_bins, criterion.histogram
    small = len(rows) <= SMALL_NODE
    if small:
        if record.start < coarse.span[0] or record.stop > coarse.span[1]:
            coarse.span[0], coarse.span[1] = record.start, record.stop
            _coarsen(coarse, growth, rows, criterion.state)
        codes, n_bins, histogram = coarse.codes, coarse.n_bins, coarse.histogram
    columns = criterion.columns[: _draw_columns(criterion)]
    fill_histogram(codes, criterion.stats, rows, columns, histogram)
    count = scan(histogram, columns, n_bins, growth.is_text, found)
    _score(criterion, count)
    if criterion.any_text:
        _charge_for_levels(found, count, columns, growth.is_text, noise)
    best = best_candidate(found, count, 1e-9 * noise)
    if best < 0:
        return False
    adopt(histogram, columns, n_bins, growth.is_text, found, best, growth.nodes, node)
    j, last = record.column, growth.n_bins[record.column] - 1
    if small and record.cut == n_bins[j] - 1:
        record.cut = last
    elif small and record.cut:
        record.cut = min((record.cut * _ONE - 1 - coarse.shift[j]) // coarse.scale[j], last)
    return True


@helper
def _sum_moments(moments: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    lanes = len(sums)
    for lane in range(0, lanes, GROUP):
        total = (0.0, 0.0, 0.0, 0.0)
        for row in rows:
            total = plus(total, load(moments, row * lanes + lane))
        sums[lane], sums[lane + 1], sums[lane + 2], sums[lane + 3] = total


@helper
def _relabel(criterion: CausalSplit, rows: np.ndarray, treatments: int) -> float:
    """Make each row's influence its target. Return the gain that chance gives a fixed split."""
    moments, stats, influence = criterion.moments, criterion.stats, criterion.fit.influence
    squares = 0.0
    for k in range(uint64(treatments)):
        for row in rows:
            label = 0.0
            for lane in range(uint64(count_lane(treatments))):
                label += influence[k, lane] * moments[row, lane]
            stats[row, uint64(TARGET) + k] = label
            squares += label * label
    return squares / criterion.fit.sums[0]


@helper
def _draw_columns(criterion: CausalSplit) -> int:
    columns, state = criterion.columns, criterion.state
    count = criterion.tries[below(state, len(criterion.tries))]
    for i in range(count):
        j = i + below(state, len(columns) - i)
        columns[i], columns[j] = columns[j], columns[i]
    return count


@helper
def _coarsen(coarse: Coarse, growth: Growth, rows: np.ndarray, state: np.ndarray) -> None:
    fine, codes, scale, shift = growth.codes, coarse.codes, coarse.scale, coarse.shift
    for j in range(uint64(len(scale))):
        scale[j], shift[j] = _ONE, -_ONE
        if coarse.n_bins[j] < growth.n_bins[j]:
            low, high = 255, 1
            for i in range(0, len(rows), len(rows) // 16 + 1):
                code = np.int64(fine[rows[uint64(i)], j])
                low, high = min(low, code if code else 255), max(high, code)
            low = max(min(low, high) - 1, 1)
            scale[j] = min(_ONE, (COARSE_BINS - 1) * _ONE // (high - low + 1))
            shift[j] = below(state, _ONE - scale[j] + 1) - low * scale[j]
    for row in rows:
        for j in range(uint64(len(scale))):
            code = fine[row, j]
            position = min(max((code * scale[j] + shift[j]) >> 16, 0), coarse.n_bins[j] - 2)
            codes[row, j] = MISSING_BIN if code == MISSING_BIN else position + 1


@helper
def _score(criterion: CausalSplit, count: int) -> None:
    found, least = criterion.found, criterion.min_leaf
    left, gain, rows = found.left, found.gain, found.total[COUNT]
    if not criterion.balanced:
        squared_error_gains(found, count, max(least, criterion.alpha * rows))
        return
    squared_error_gains(found, count, least)
    for lane in range(TARGET + found.n_targets, TARGET + 2 * found.n_targets):
        treated = found.total[lane]
        # Of n rows, t of them treated, the indicator's sum of squares is t (n - t) / n.
        share = criterion.alpha * treated * (rows - treated) / rows
        for c in range(uint64(count)):
            n, t = left[COUNT, c], left[uint64(lane), c]
            m, u = rows - n, treated - t
            allowed = (t >= least) & (n - t >= least) & (t * (n - t) >= share * n)
            allowed &= (u >= least) & (m - u >= least) & (u * (m - u) >= share * m)
            gain[c] *= allowed


@helper
def _charge_for_levels(
    found: Candidates, count: int, columns: np.ndarray, is_text: np.ndarray, noise: float
) -> None:
    start = 0
    for stop in range(1, count + 1):
        if stop == count or found.key[stop] >> 8 != found.key[start] >> 8:
            if is_text[columns[found.key[start] >> 32]]:
                charge = CHARGE_PER_LEVEL * max(stop - start - FREE_LEVELS, 0) * noise
                for c in range(start, stop):
                    found.gain[c] = max(found.gain[c] - charge / found.n_targets, 0.0)
            start = stop
