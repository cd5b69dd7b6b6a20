"""The error-rate and power tables of Wilson (2026), beside the published values.

    python benchmarks/paper.py [RUNS]

The tolerance is 0.12 on counts of true claims, and at most 0.06 for an error rate.
"""

import sys

import numpy as np

import liftproof as lp
from liftproof import claims as c

PROCEDURES = ("Bonferroni", "hierarchical Bonferroni", "fixed", "trickle down", "two-sided")
# True claims of 10, for (harmed, helped) by scale, in the order of PROCEDURES.
PUBLISHED = {
    0.10: ((0.13, 0.12, 0.11, 0.15, 0.12), (0.13, 0.13, 0.15, 0.16, 0.13)),
    0.15: ((0.24, 0.23, 0.20, 0.28, 0.22), (0.24, 0.26, 0.29, 0.32, 0.25)),
    0.20: ((0.43, 0.39, 0.35, 0.49, 0.37), (0.44, 0.46, 0.48, 0.57, 0.42)),
    0.30: ((1.11, 0.96, 0.84, 1.25, 0.93), (1.13, 1.06, 0.96, 1.34, 1.05)),
    0.45: ((2.86, 2.36, 1.90, 3.15, 2.53), (2.69, 2.19, 1.65, 2.86, 2.42)),
    1.00: ((7.45, 6.68, 3.60, 7.58, 7.36), (6.42, 5.91, 4.65, 6.84, 6.45)),
}
PUBLISHED_BY_DEPTH = (
    ((0.77, 1.06, 1.02), (1.13, 0.88, 0.36), (1.30, 0.56, 0.03), (1.20, 1.04, 0.90),
     (0.99, 0.86, 0.68)),
    ((0.86, 0.90, 0.93), (1.07, 0.78, 0.34), (1.28, 0.36, 0.02), (1.14, 0.94, 0.79),
     (1.02, 0.79, 0.61)),
)  # fmt: skip


def rejections(claims, two_sided):
    others = (
        c.bonferroni_rejections,
        c.hierarchical_bonferroni_rejections,
        c.fixed_hierarchy_rejections,
    )
    return [*(other(claims) for other in others), claims.certified(), two_sided.certified()]


def fixed_tree(trial):
    """Split on x2 and then x3. A node is named by the cells, 0 to 3, that it holds."""
    data = trial.data
    key = ((2 * data["x2"] + data["x3"]) * 2 + data["training"]) * 2 + trial.treatment
    sums = np.array([np.bincount(key, trial.y**power, 16).reshape(4, 2, 2) for power in range(3)])

    def node(name):
        n, total, squares = sums[:, list(map(int, name))].sum(1)
        mean = total / n
        variance = (squares - n * mean**2) / (n - 1)
        arms = (c.ArmSummary(n[0, arm], mean[0, arm], variance[0, arm]) for arm in (1, 0))
        halves = (name[: len(name) // 2], name[len(name) // 2 :]) if len(name) > 1 else ()
        return c.UpliftNode(name, *arms, mean[1, 1] - mean[1, 0], list(map(node, halves)))

    root = node("0123")
    return rejections(
        *(c.interweaved_hierarchy(root, two_sided=both).test() for both in (False, True))
    )


def fitted_tree(trial):
    options = {"treatment": "treated", "outcome": "outcome", "features": trial.features}
    options |= {"split": "training", "method": "tree", "test": "welch", "adjust": False}
    claims = lp.analyze(trial.data, max_depth=3, min_share=0.01, learner="t", **options).claims
    hierarchy = {claim.tier: None for claim in claims}
    for claim in reversed(claims):  # The same hierarchy, rebuilt with two-sided p-values.
        children = hierarchy.get(claim.tier + 1) or []
        pvalue = min(1, 2 * min(claim.pvalue, 1 - claim.pvalue))
        hierarchy[claim.tier + 1] = None
        hierarchy[claim.tier] = [
            c.Hypothesis(claim.node, pvalue, children),
            *(hierarchy[claim.tier] or []),
        ]
    return rejections(claims, c.Hierarchy(hierarchy[1]).test())


def true_claims(scale, harmed, runs):
    """Mean true claims, by procedure and depth."""
    effects = scale * np.array([-1.0 if harmed else 0.3, 1.2, 2.0, 1.5])
    counts = np.zeros((len(PROCEDURES), 3))

    def effect(name):
        return effects[list(map(int, name))].mean()

    for seed in range(runs):
        trial = lp.datasets.four_groups(seed=seed, scale=scale, harmed=harmed)
        for row, rejected in zip(counts, fixed_tree(trial), strict=True):
            for claim in rejected:
                truth = (
                    effect(claim.right) - effect(claim.left) if claim.left else effect(claim.node)
                )
                row[claim.depth] += claim.alternative in (
                    "two-sided",
                    "greater" if truth > 0 else "less",
                )
    return counts / runs


def main(runs="4000"):
    runs = int(runs)
    print(*PROCEDURES, sep=", ")
    for tree, count in ((fixed_tree, runs), (fitted_tree, runs // 2)):
        trials = (lp.datasets.four_groups(seed=seed, scale=0) for seed in range(count))
        rates = np.mean([list(map(bool, tree(trial))) for trial in trials], axis=0)
        print(f"error rate, {tree.__name__}, {count} runs:", rates.round(3), flush=True)
    worst = 0.0
    for scale, published in PUBLISHED.items():
        for helped in (False, True):
            counts = true_claims(scale, not helped, runs)
            worst = max(worst, np.abs(counts.sum(1) - published[helped]).max())
            if scale == 0.45:
                worst = max(worst, np.abs(counts - PUBLISHED_BY_DEPTH[helped]).max())
            label = f"scale {scale:.2f}, {'helped' if helped else 'harmed'}:"
            print(label, counts.sum(1).round(2), "published", published[helped], flush=True)
    print(f"Largest gap from a published count: {worst:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
