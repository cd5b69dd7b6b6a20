"""The gift-box tree, with every figure that the published recipe gives on it."""

import json

import pytest

from liftproof import claims as c


def node(stored):
    arms = c.ArmSummary(**stored["treated"]), c.ArmSummary(**stored["control"])
    children = [node(child) for child in stored.get("children", [])]
    return c.UpliftNode(stored["name"], *arms, stored["tau_train"], children)


def names(tree):
    return [tree.name, *(name for child in tree.children for name in names(child))]


@pytest.mark.parametrize(("case", "count"), [("delta=3", 12), ("delta=0", 16)])
def test_every_figure_matches(shared, case, count):
    reference = json.loads((shared / "reference/claims/giftbox_tree.json").read_text())
    root, expected = node(reference["tree"]), reference["expected"][case]
    delta = expected["delta"]
    result = c.interweaved_hierarchy(root, delta=delta).test()
    others = {
        "bonferroni": c.bonferroni_rejections(result.claims, 0.05),
        "hierarchical_bonferroni": c.hierarchical_bonferroni_rejections(result.claims, 0.05),
        "fixed_hierarchy": c.fixed_hierarchy_rejections(result.claims, 0.05),
        "two_sided": c.interweaved_hierarchy(root, delta=delta, two_sided=True).test(),
        "size_weighted": c.interweaved_hierarchy(root, delta=delta, weights="size").test(),
        "leaf_recycling": c.interweaved_hierarchy(root, delta=delta).test(recycle=True),
    }
    rejected = {name: {(x.node, x.kind) for x in xs.certified()} for name, xs in others.items()}
    assert len(result.claims) == 43
    assert len(result.certified()) == count
    for claim, row in zip(result.claims, expected["hypotheses"], strict=True):
        for field in ("node", "kind", "depth", "alternative", "threshold", "rejected"):
            assert getattr(claim, field) == row[field]
        ours = (claim.estimate, claim.stderr, claim.df, claim.pvalue, claim.level)
        theirs = (row["estimate"], row["se"], row["df"], row["p"], row["level"])
        assert ours == pytest.approx(theirs, rel=1e-6, abs=0)
        assert (claim.raw_endpoint, claim.bound) == pytest.approx(
            (row["raw_endpoint"], row["bound"])
        )
        by = {name for name, keys in rejected.items() if (claim.node, claim.kind) in keys}
        assert by == set(row["rejected_by"])
    assert names(c.prune(root, result.claims)) == expected["pruned_report_nodes"]
