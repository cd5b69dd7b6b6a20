import numpy as np
import pytest
from designs import assert_same
from experiments import analyze, experiment

pytestmark = pytest.mark.usefixtures("all_large")


def test_derived_and_many_way_splits_are_summed_in_the_engine(parquet):
    def effect(d):
        return 3.0 * (d["x"] < d["z"]) + 3 * (abs(d["z"]) < 0.7) + 2 * (d["city"] == "Oslo")

    data = experiment(effect=effect)
    data["x"][::11] = np.nan
    options = {"rules": ["per_category@0", "compare@1", "range@2"], "max_leaves": 12, "cost": 4}
    study = analyze(parquet(data), **options)
    assert study.plan.table_digest.startswith("duckdb") and study.plan.tree.links
    assert {type(column).__name__ for column in study.plan.tree.derived} == {"Formula", "Within"}
    assert_same(study, analyze(data, **options))
