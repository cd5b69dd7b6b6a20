"""Random draws inside kernels. The state is an array of one uint64, which the caller seeds."""

import numpy as np
from numpy import uint64

from liftproof.compiled import helper, signed


@helper
def below(state: np.ndarray, bound: int) -> int:
    """A whole number from 0 to `bound` - 1, by SplitMix64 (Steele, Lea and Flood 2014)."""
    state[0] = z = state[0] + uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return signed((z >> uint64(32)) * uint64(bound) >> uint64(32))


@helper
def draw_to_front(state: np.ndarray, items: np.ndarray, count: int, spare: np.ndarray) -> None:
    """Move a simple random sample to the front. Both parts keep their order, which caches like."""
    if count == len(items):
        return
    taken = 0
    for i in range(len(items)):
        item = items[uint64(i)]
        items[uint64(taken)] = spare[uint64(i - taken)] = item
        taken += below(state, len(items) - i) < count - taken
    for i in range(uint64(len(items) - count)):
        items[uint64(count) + i] = spare[i]
