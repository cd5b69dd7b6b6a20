"""Sum rows' statistics by bin, and divide a node's rows between its children.

A node's rows are a slice of one shared index array. Indices are unsigned, which spares Numba's
test for negative ones.
"""

import numpy as np
from numpy import uint64

from liftproof.trees.binning import MISSING_BIN
from liftproof.trees.lanes import GROUP, add_to, helper, load, tight_kernel

# A node in terms of bins. The bins 1 to `cut` go left, or for text (cut 0) the bits set in
# `members`. The left child is `child` (0 at a leaf), and the right child comes just after it.
NODE = np.dtype(
    [
        ("members", np.uint8, 32),
        ("column", np.uint32),
        ("child", np.uint32),
        ("start", np.uint32),
        ("stop", np.uint32),
        ("depth", np.uint32),
        ("cut", np.uint8),
        ("missing_left", np.bool_),
    ],
    align=True,
)


def empty_aligned(*shape: int) -> np.ndarray:
    """A float64 array in which no group of lanes straddles two cache lines."""
    size = int(np.prod(shape))
    raw = np.empty(size + 8)
    skip = -raw.__array_interface__["data"][0] % 64 // 8
    return raw[skip : skip + size].reshape(shape)


@tight_kernel
def fill_histogram(
    codes: np.ndarray,
    stats: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Set `histogram[j, b]` to the sum of `stats` over the `rows` whose `columns[j]` is in bin b."""
    lanes, stride = stats.shape[1], histogram.shape[1] * histogram.shape[2]
    count = len(columns)
    flat = histogram.flat
    for i in range(uint64(count * stride)):
        flat[i] = 0.0
    for lane in range(0, lanes, GROUP):
        # Two rows share each look-up of a column.
        for i in range(1, len(rows), 2):
            a, b = rows[uint64(i - 1)], rows[uint64(i)]
            first, second = load(stats, a * lanes + lane), load(stats, b * lanes + lane)
            offset = lane
            for column in columns:
                bin_a, bin_b = codes[a, column], codes[b, column]
                add_to(histogram, offset + bin_a * lanes, first)
                add_to(histogram, offset + bin_b * lanes, second)
                offset += stride
        if len(rows) % 2:
            last = load(stats, rows[-1] * lanes + lane)
            for j in range(count):
                add_to(histogram, lane + j * stride + codes[rows[-1], columns[j]] * lanes, last)


@helper
def subtract_histogram(whole: np.ndarray, part: np.ndarray) -> None:
    remaining, taken = whole.flat, part.flat
    for i in range(uint64(whole.size)):
        remaining[i] -= taken[i]


@helper
def is_member(members: np.ndarray, code: int) -> bool:
    return (members[code >> 3] >> (code & 7)) & 1 != 0


@tight_kernel
def partition(
    codes: np.ndarray, rows: np.ndarray, spare: np.ndarray, nodes: np.ndarray, node: int
) -> int:
    """Move the rows that go left at `node` to the front of `rows`, in order, and count them.

    Each row is written to both sides and only one cursor advances, so there is no branch to guess.
    """
    split = nodes[node]
    column, cut, missing_left, members = split.column, split.cut, split.missing_left, split.members
    left = right = uint64(0)
    for row in rows:
        code = codes[row, column]
        if cut:
            goes_left = (code <= cut) & (missing_left | (code != MISSING_BIN))
        else:
            goes_left = is_member(members, code)
        rows[left] = spare[right] = row
        left += uint64(goes_left)
        right += uint64(not goes_left)
    for i in range(right):
        rows[left + i] = spare[i]
    return np.int64(left)  # type: ignore[return-value]
