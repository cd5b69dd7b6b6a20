"""How often the 95% intervals of `lp.curves` cover the truth, and how often verdicts are false.

Usage: python benchmarks/curves_coverage.py [experiments]
"""

import sys

import numpy as np

from liftproof import curves
from liftproof.scores import ipw_scores
from liftproof.wording import text_table

ROWS, TRUTH_ROWS = 2_000, 4_000_000


def figures(rng, rows, replicates):
    x = rng.random((3, rows))
    treated = rng.random(rows) < 0.5
    chance = 0.1 + 0.2 * x[1] + 0.5 * x[0] * treated
    y, rival = rng.random(rows) < chance, np.round(3 * x[0] + 3 * x[2])
    data = y, treated, x[0]
    scores = ipw_scores(y, treated, propensity=0.5)
    toc, other = (curves.toc(scores, p, 0.2, replicates) for p in (x[0], rival))
    arm = rng.integers(0, 3, rows)
    effects = np.column_stack([x[1], 1.5 * x[2]])
    outcome = x[0] + effects[:, 0] * (arm == 1) + effects[:, 1] * (arm == 2) + rng.normal(size=rows)
    by_arm = ipw_scores(outcome, arm, control=0, propensity=np.full(3, 1 / 3))
    budget = curves.budget_curve(effects, [0.2, 0.5], by_arm, replicates)
    area = curves.auuc(*data, over_random=True)
    return {
        "AUUC over random": area,
        "AUUC difference": area - curves.auuc(y, treated, rival, over_random=True),
        "Qini coefficient": curves.qini_coefficient(*data),
        "uplift at 30%": curves.uplift_at_k(*data, 0.3),
        "uplift at 30%, tied scores": curves.uplift_at_k(y, treated, rival, 0.3),
        "AUTOC": toc.autoc,
        "Qini-weighted RATE difference": toc.qini - other.qini,
        "TOC at 20%": toc.points[0],
        "gain at a spend": budget.gain(0.3),
        "gain over the baseline": budget.difference(budget.baseline(), 0.3),
        "area over one arm": budget.integrated_difference(budget.only(2), 0.3),
    }


def any_false_verdict(rng, rows, treated_share, buyers, cost):
    """Three useless scores, on skewed spend that treatment does not move."""
    spend = (rng.random(rows) < buyers) * rng.lognormal(4, 1, rows)
    data = {"arm": rng.random(rows) < treated_share, "spend": spend}
    data |= dict(zip("abc", rng.random((3, rows)), strict=True))
    found = curves.evaluate(data, treatment="arm", outcome="spend", score=list("abc"), cost=cost)
    groups = [*found.comparisons.values(), *([found.budget] if cost else [])]
    return any(contrast.beyond_noise for group in groups for contrast in group.contrasts)


def main(experiments):
    rng = np.random.default_rng(0)
    truth = {name: float(found) for name, found in figures(rng, TRUTH_ROWS, 0).items()}
    covered = dict.fromkeys(truth, 0)
    for _ in range(experiments):
        for name, found in figures(rng, ROWS, 200).items():
            low, high = found.interval()
            covered[name] += low <= truth[name] <= high
    rows = [(name, f"{count / experiments:.1%}") for name, count in covered.items()]
    print(text_table(("95% interval", "covers"), rows))
    rows = []
    for design in [
        (2_000, 0.5, 1, None),
        (2_000, 0.5, 1, 1),
        (10_000, 0.9, 0.01, None),
        (4_000, 0.9, 0.05, 1),
    ]:
        false = np.mean([any_false_verdict(rng, *design) for _ in range(experiments // 2)])
        rows.append((*design, f"{false:.1%}"))
    print(text_table(("rows", "treated", "buyers", "cost", "any false verdict"), rows, left=0))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000)
