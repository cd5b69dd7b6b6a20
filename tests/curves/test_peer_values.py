"""Agreement with stored values from scikit-uplift, grf and maq."""

import json

import numpy as np
import pytest

from liftproof import InputError, curves


def cases(shared, name):
    found = json.loads((shared / "reference" / "curves" / f"{name}.json").read_text())["cases"]
    assert len(found) >= 5
    return [(case["inputs"], case["expected"]) for case in found]


def same(actual, expected):
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=0, atol=1e-9)


def test_uplift_metrics(shared):
    for given, expected in cases(shared, "uplift_metrics"):
        data = given["y"], given["treatment"], given["score"]
        for name, (compute, wanted) in uplift_figures(data, given, expected).items():
            if wanted is not None:
                np.testing.assert_allclose(
                    np.asarray(compute(), float), wanted, 0, 1e-9, err_msg=name
                )
        if expected["qini_coefficient_no_harm"] is None:
            with pytest.raises(InputError):
                curves.qini_coefficient(*data, no_harm=True)
        if expected["bins"]:
            table = curves.uplift_bins(*data, given["bins"])
            for field, values in expected["bins"].items():
                same(getattr(table, "stderr" if field == "se" else field), values)
            same(table.weighted_average.estimate, expected["weighted_average_uplift"])


def uplift_figures(data, given, expected):
    gain, qini = curves.gain_curve(*data), curves.qini_curve(*data)
    ours = {
        "knots": lambda: gain.count,
        "cumulative_gain": lambda: gain.value,
        "qini": lambda: qini.value,
        "auuc_normalized": lambda: curves.auuc(*data, normalize=True),
        "qini_coefficient": lambda: curves.qini_coefficient(*data),
        "qini_coefficient_no_harm": lambda: curves.qini_coefficient(*data, no_harm=True),
        "uplift_at_k": lambda: [curves.uplift_at_k(*data, k) for k in given["k"]],
        "uplift_at_k_by_group": lambda: [
            curves.uplift_at_k(*data, k, by_group=True) for k in given["k"]
        ],
        "auuc": lambda: curves.auuc(*data),
        "qini_area": lambda: curves.qini_area(*data),
        "auuc_over_random": lambda: curves.auuc(*data, over_random=True),
        "qini_area_over_random": lambda: curves.qini_area(*data, over_random=True),
        "uplift_max": lambda: curves.uplift_max(*data),
        "uplift_max_count": lambda: curves.uplift_max(*data).count,
    }
    wanted = {**expected, **(expected["derived"] or {})}
    return {name: (compute, wanted.get(name)) for name, compute in ours.items()}


def test_rate_and_toc(shared):
    for given, expected in cases(shared, "rate"):
        options = {"weights": given["weights"], "clusters": given["clusters"], "n_bootstrap": 2000}
        a, b = (
            curves.toc(given["scores"], given[f"priority_{m}"], given["q"], **options) for m in "ab"
        )
        found = a, b, a - b
        same([curve.value for curve in found], expected["toc"])
        np.testing.assert_allclose([c.stderr for c in found], expected["toc_se"], 0.15, 1e-9)
        for weighting in ("autoc", "qini"):
            areas = [getattr(curve, weighting) for curve in found]
            same(areas, expected[weighting])
            errors = [area.stderr for area in areas]
            np.testing.assert_allclose(errors, expected[f"{weighting}_se"], 0.15, 1e-9)
            same(
                curves.rate(given["scores"], given["priority_a"], weighting, **options),
                areas[0].estimate,
            )


def test_budget_curves(shared):
    for given, expected in cases(shared, "maq"):
        arrays, spends = (given["reward"], given["cost"], given["scores"]), given["spends"]
        options = {"weights": given["weights"], "clusters": given["clusters"], "n_bootstrap": 1000}
        curve = curves.budget_curve(*arrays, ties="row", **options)
        same(curve.knots[0][1:], expected["path_spend"])
        same(curve.knots[1][1:], expected["path_gain"])
        assert curve.steps.unit.tolist() == expected["path_unit"]
        assert curve.steps.arm.tolist() == expected["path_arm"]
        same(curves.budget_curve(*arrays, **options).gains(spends), expected["gain_pooled"])
        baseline = curves.budget_curve(*arrays, use_covariates=False, **options)
        gains, flat = curve.gains(spends), baseline.gains(spends)
        last = curve.only(len(curve.arms)).gains(spends)
        for name, found in {
            "gain": gains,
            "baseline_gain": flat,
            "difference": [a - b for a, b in zip(gains, flat, strict=True)],
            "difference_last_arm": [a - b for a, b in zip(gains, last, strict=True)],
        }.items():
            same(found, expected[name])
            np.testing.assert_allclose([e.stderr for e in found], expected[f"{name}_se"], 0.2, 1e-9)
        same(
            [curve.integrated_difference(baseline, s) for s in spends], expected["area_difference"]
        )
        for spend, arms, part in zip(
            spends, expected["allocation"], expected["fractional"], strict=True
        ):
            assert curve.assignment(spend).tolist() == arms
            chances = np.eye(len(curve.arms) + 1)[arms]
            if part:
                chances[part["unit"], [part["from_arm"], part["to_arm"]]] = (
                    1 - part["share"],
                    part["share"],
                )
            same(curve.allocation(spend), chances[:, 1:])
