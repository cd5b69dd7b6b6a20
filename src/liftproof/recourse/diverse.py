"""Several plans for one row that differ in which columns they change."""

import heapq
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from liftproof.recourse.results import Result

# Gives the cheapest plan with these columns frozen.
Solve = Callable[[frozenset[str]], Result]


def distinct(solve: Solve, k: int, deadline: float) -> list[Result]:
    """The k cheapest plans of which none changes all the columns that an earlier one changes.

    Any other plan leaves out a column of each earlier one, so freezing those in turn finds it.
    """
    plans: list[Result] = []
    first, order, seen = solve(frozenset()), count(1), set()
    queue: list[tuple[float, int, frozenset[str], Result | None]] = [(0, 0, frozenset(), first)]
    unproved = float("inf")  # No plan that an unfinished search missed costs less than this.
    while queue and len(plans) < k:
        _, _, frozen, result = heapq.heappop(queue)
        if result is None:
            if time.monotonic() > deadline:
                return [*plans, _out_of_time(first)]
            result = solve(frozen)
            if result.status in ("best_found", "unknown"):
                unproved = min(unproved, result.lower_bound)
            if result.cost is not None:
                heapq.heappush(queue, (result.cost, -next(order), frozen, result))
            continue
        if result.cost is None or result.changes is None:
            return [result]
        used = result.changes.keys()
        earlier = next((p.changes for p in plans if p.changes and p.changes.keys() <= used), None)
        if earlier is None:
            gap = 1 - unproved / result.cost if unproved < result.cost else 0
            doubtful = replace(result, status="best_found", lower_bound=unproved, gap=gap)
            plans.append(doubtful if gap else result)
        for child in (frozen | {name} for name in earlier or used):
            if child not in seen:
                seen.add(child)
                heapq.heappush(queue, (result.cost, next(order), child, None))
    return [*plans, _out_of_time(first)] if len(plans) < k and unproved < float("inf") else plans


def disjoint(solve: Solve, k: int) -> list[Result]:
    """Up to k plans, each the cheapest that touches no column of an earlier one."""
    plans, used = [solve(frozenset())], frozenset[str]()
    while len(plans) < k and plans[-1].changes:
        used |= plans[-1].changes.keys()
        plans.append(solve(used))
    return plans[:-1] if len(plans) > 1 and plans[-1].status == "infeasible" else plans


def _out_of_time(first: Result) -> Result:
    reason = "No further plan was found within the limits. One may exist."
    known = {"band": first.band, "calibrator_fingerprint": first.calibrator_fingerprint}
    return Result("unknown", first._question, reason, **known)  # type: ignore[arg-type]
