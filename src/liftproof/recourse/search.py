"""Runs the compiled search within its limits."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from liftproof.errors import InputError
from liftproof.recourse import branching
from liftproof.recourse.bounds import empty_box, empty_live
from liftproof.recourse.layout import Conditions, Trees
from liftproof.recourse.walks import empty_walk

T = TypeVar("T")
PRECISION = 1e-9
MOST_STORED = 2**27  # Leaves and conditions on one search's stack, at 12 bytes each.


@dataclass(frozen=True)
class Options:
    """How one plan is searched for. Setting `_stop` ends every search that shares it."""

    sparsity_weight: float = 0.0
    time_limit: float = 10.0
    node_limit: int | None = None
    gap: float = 0.0
    _stop: threading.Event = field(default_factory=threading.Event, compare=False)

    def __post_init__(self) -> None:
        checks = {
            "sparsity_weight": (0 <= self.sparsity_weight < math.inf, "a finite number from 0 up"),
            "time_limit": (self.time_limit > 0, "a number of seconds above 0"),
            "node_limit": (self.node_limit is None or self.node_limit >= 1, "1 or more"),
            "gap": (0 <= self.gap < 1, "a share from 0 to below 1"),
        }
        for name, (fine, wanted) in checks.items():
            if not fine:
                raise InputError(f"{name} is {getattr(self, name)}. Give {wanted}.")


class Found(NamedTuple):
    """The best plan so far, and a bound that no plan undercuts: infinite if there is none."""

    plan: np.ndarray | None
    cost: float
    bound: float
    nodes: int = 0


IMPOSSIBLE = Found(None, math.inf, math.inf)


def cheapest(
    trees: Trees,
    conditions: Conditions,
    cost: np.ndarray,
    interval: tuple[float, float],
    tolerance: float,
    options: Options,
    deadline: float,
) -> Found:
    """The cheapest cell of each axis that together score within the interval."""
    starts, finite = trees.axis_start[:-1], np.isfinite(cost)
    if interval[0] > interval[1] or not np.logical_or.reduceat(finite, starts).all():
        return IMPOSSIBLE
    keep = 1 - max(options.gap, PRECISION)
    beyond = (1.001 * np.maximum.reduceat(np.where(finite, cost, 0), starts).sum() + 1e-300) / keep
    most_nodes = options.node_limit or math.inf
    stack = _root(trees, conditions, [1, 0, beyond, *interval, keep, tolerance, most_nodes])
    state, box, live = stack.state, empty_box(trees), empty_live(trees, conditions)
    while True:
        branching.advance(trees, conditions, cost, stack, box, live)
        waiting, nodes = int(state[branching.OPEN]), int(state[branching.VISITED])
        stopped = time.monotonic() > deadline or options._stop.is_set()
        if not waiting or nodes >= most_nodes or stopped:
            break
        stack = _with_room(stack, waiting)
        if len(stack.ids) > MOST_STORED:
            break
    least = float(state[branching.LEAST])
    bound = float(stack.records[:waiting, branching.BOUND].min(initial=math.inf))
    if least == beyond:
        return Found(None, math.inf, bound, nodes)
    unavoidable = float(np.minimum.reduceat(cost, starts).sum())
    return Found(stack.best, least, max(min(bound, least * keep), unavoidable), nodes)


def _root(trees: Trees, conditions: Conditions, state: list[float]) -> branching.Stack:
    leaves, count, axes = len(trees.value), len(conditions.leaf), len(trees.axis_start) - 1
    ids, boxes = np.empty(4 * (leaves + count), np.uint32), np.empty((64, 2, axes), np.int32)
    ids[:leaves], ids[leaves : leaves + count] = np.arange(leaves), np.arange(count)
    boxes[0] = trees.axis_start[:-1], trees.axis_start[1:]
    records = np.zeros((len(boxes), 7))
    records[0, [branching.LEAVES, branching.CONDITIONS]] = leaves, count
    best, prices = np.empty(axes, np.int32), np.zeros(len(ids))
    scratch = np.empty(records.shape[1]), np.empty((3, 2)), empty_walk(trees)
    return branching.Stack(np.array(state, float), best, boxes, records, ids, prices, *scratch)


def _with_room(stack: branching.Stack, waiting: int) -> branching.Stack:
    def doubled(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.empty_like(array)])

    start, leaves, count = stack.records[waiting - 1, : branching.SIGN]
    if start + 2 * (leaves + count) > len(stack.ids):
        stack = stack._replace(ids=doubled(stack.ids), prices=doubled(stack.prices))
    if waiting == len(stack.records):
        stack = stack._replace(boxes=doubled(stack.boxes), records=doubled(stack.records))
    return stack


def interruptible(work: Callable[[], T], stop: threading.Event) -> T:
    """Run `work` in a thread of its own, so that Ctrl-C is felt at once, and then sets `stop`."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not wait([outcome], 0.1).done:  # On Windows only a timed wait feels Ctrl-C.
            pass
        return outcome.result()
    except BaseException:
        stop.set()
        raise
