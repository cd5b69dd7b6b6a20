"""CatBoost's symmetric trees on number columns, from its JSON export."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from liftproof.errors import InputError
from liftproof.table.columns import Feature
from liftproof.trees.ensemble import Ensemble
from liftproof.trees.flat import FlatTree
from liftproof.trees.importers.assembly import (
    assemble,
    described,
    float32_at_most,
    numbered,
    unsupported,
)
from liftproof.trees.importers.model import TreeModel

_LOGISTIC = ("Logloss", "CrossEntropy")
_REGRESSIONS = ("RMSE", "MAE", "Quantile", "MAPE", "Huber", "Lq", "Expectile", "LogCosh")


def read(model: Any) -> TreeModel:
    if not model.is_fitted():
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call fit first.")
    if model.get_cat_feature_indices() or model.get_text_feature_indices():
        raise _not_numbers()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return attach(read_json(json.loads(path.read_text(encoding="utf-8"))), model)


def attach(imported: TreeModel, model: Any) -> TreeModel:
    def native(rows: np.ndarray, probability: bool) -> np.ndarray:
        kind = "Probability" if probability else "RawFormulaVal"
        output = model.predict(rows, prediction_type=kind, thread_count=1)
        return output[:, 1] if probability else output

    return replace(imported, _native=native)


def _not_numbers() -> InputError:
    return unsupported("A CatBoost model with categorical or text columns", "Encode them first.")


def read_json(document: Mapping[str, Any]) -> TreeModel:
    if "oblivious_trees" not in document:
        raise unsupported("A CatBoost model that is not symmetric", "Use the default grow_policy.")
    if set(document["features_info"]) != {"float_features"}:
        raise _not_numbers()
    loss = document["model_info"]["params"]["loss_function"]["type"]
    if loss not in (*_LOGISTIC, *_REGRESSIONS):
        what = f"A CatBoost model with the loss {loss!r}"
        raise unsupported(what, "Only two classes and plain regression are supported.")
    columns = document["features_info"]["float_features"]
    names = [column.get("feature_id") or str(j) for j, column in enumerate(columns)]
    named = names != [str(j) for j in range(len(names))]
    features = described(names if named else numbered(len(names)), {})
    missing_left = np.array([column["nan_value_treatment"] != "AsTrue" for column in columns])
    scale, (bias,) = document["scale_and_bias"]
    trees = [_flat(tree, features, missing_left, scale) for tree in document["oblivious_trees"]]
    ensemble = Ensemble.of(trees, bias, features).checked()
    return TreeModel(
        ensemble, "CatBoost", "logit" if loss in _LOGISTIC else "identity", named=named
    )


def _flat(
    tree: Mapping[str, Any], features: Sequence[Feature], missing_left: np.ndarray, scale: float
) -> FlatTree:
    # The last split sets the highest bit of the leaf's index, so it becomes the root.
    splits, leaves = (tree["splits"] or [])[::-1], tree["leaf_values"]
    if len(leaves) != 2 ** len(splits):
        raise ValueError("a tree's leaves do not match its splits")
    per_level = 2 ** np.arange(len(splits) + 1)
    feature = np.repeat([*(split["float_feature_index"] for split in splits), 0], per_level)
    border = np.repeat(np.array([*(split["border"] for split in splits), 0], np.float32), per_level)
    node = np.arange(len(feature))
    left = np.where(node < len(leaves) - 1, 2 * node + 1, -1)
    return assemble(
        features,
        feature=feature,
        threshold=float32_at_most(border),
        left=left,
        right=left + 1,
        missing_left=missing_left[feature],
        value=np.concatenate([np.zeros(len(leaves) - 1), scale * np.array(leaves, float)]),
    )
