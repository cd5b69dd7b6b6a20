"""XGBoost, from its JSON format."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from liftproof.errors import InputError
from liftproof.table.columns import MAX_LEVELS, Feature
from liftproof.trees.ensemble import Ensemble
from liftproof.trees.flat import FlatTree
from liftproof.trees.importers.assembly import (
    assemble,
    described,
    float32_at_most,
    float32_below,
    frame_categories,
    numbered,
    unsupported,
)
from liftproof.trees.importers.model import TreeModel

_LOGISTIC = ("binary:logistic", "reg:logistic")
_REGRESSIONS = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
)


def read(model: Any, data: Any) -> TreeModel:
    wrapped = hasattr(model, "get_booster")
    if wrapped and not model.__sklearn_is_fitted__():
        raise InputError(f"This {type(model).__name__} is not fitted yet. Call fit first.")
    booster = model.get_booster() if wrapped else model
    document = json.loads(booster.save_raw("json"))
    rounds = best_rounds(document) if wrapped else 0
    missing = float(model.missing) if wrapped and model.missing is not None else math.nan
    imported = read_json(document, data, rounds)
    if not math.isnan(missing):
        if any(feature.kind == "text" for feature in imported.features):
            raise unsupported(f"An XGBoost model with categories and missing={missing}", "Use NaN.")
        blank = np.array([missing], np.float32)
        low, high = np.nextafter(float32_below(blank), np.inf).item(), float32_at_most(blank).item()
        imported = replace(
            imported, blanks=tuple((j, low, high) for j in range(model.n_features_in_))
        )
    return attach(imported, booster, rounds, missing)


def best_rounds(document: Mapping[str, Any]) -> int:
    """The rounds that the scikit-learn wrapper predicts with after early stopping, or 0 for all."""
    return int(document["learner"]["attributes"].get("best_iteration", -1)) + 1


def attach(imported: TreeModel, booster: Any, rounds: int, missing: float = math.nan) -> TreeModel:
    def native(rows: np.ndarray, probability: bool) -> np.ndarray:
        kind = "value" if probability else "margin"
        return booster.inplace_predict(
            rows,
            iteration_range=(0, rounds),
            predict_type=kind,
            missing=missing,
            validate_features=False,
        )

    return replace(imported, _native=native)


def read_json(document: Mapping[str, Any], data: Any, rounds: int) -> TreeModel:
    learner = document["learner"]
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    if (booster := learner["gradient_booster"]["name"]) != "gbtree":
        raise unsupported(f"An XGBoost model with the booster {booster!r}", "Use gbtree.")
    if objective not in (*_LOGISTIC, *_REGRESSIONS) or int(settings.get("num_target", 1)) > 1:
        what = f"An XGBoost model with the objective {objective!r}, or with several outputs,"
        raise unsupported(what, "Only two classes and plain regression are supported.")
    model = learner["gradient_booster"]["model"]
    trees = model["trees"][: model["iteration_indptr"][rounds] if rounds else None]
    labels = _labels(model.get("cats", {}).get("enc", []), data)
    coded = [j for j, kind in enumerate(learner.get("feature_types", [])) if kind == "c"]
    names = learner.get("feature_names")
    # Before 3.1 a model stores no labels, and goes by the order of a frame's categories.
    framed = {str(data.columns[j]): found for j, found in frame_categories(data).items()}
    labels = {j: framed[names[j]] for j in coded if names and names[j] in framed} | labels
    codes = {j: range(_largest_code(trees, j) + 1) for j in coded if j not in labels}
    features = described(names or numbered(int(settings["num_feature"])), {**labels, **codes})
    base = float(np.float32(settings["base_score"].strip("[]")))
    base = math.log(base / (1 - base)) if objective in _LOGISTIC else base
    return TreeModel(
        Ensemble.of([_flat(tree, features) for tree in trees], base, features).checked(),
        "XGBoost",
        "logit" if objective in _LOGISTIC else "identity",
        named=bool(names),
        single_precision=True,
        unlabelled=tuple(codes),
    )


def _labels(encoders: list[Mapping[str, Any]], data: Any) -> dict[int, list[Any]]:
    labels = {j: encoder["values"] for j, encoder in enumerate(encoders) if encoder["values"]}
    for j in [j for j in labels if "offsets" in encoders[j]]:
        text = np.array(labels[j]).astype(np.uint8).tobytes()
        labels[j] = [
            text[a:b].decode(errors="replace") for a, b in pairwise(encoders[j]["offsets"])
        ]
        if not text.isascii():
            # XGBoost counts characters but stores bytes, which cuts such labels short.
            stored, labels[j] = labels[j], frame_categories(data).get(j, [])
            whole = "".join(map(str, labels[j])).encode()
            if len(stored) != len(labels[j]) or not whole.startswith(text):
                raise InputError(
                    f"XGBoost garbles the labels of column {j + 1}, which are not ASCII. Give rows "
                    "as a pandas frame with the columns and dtypes of training."
                )
    return labels


def _listed(tree: Mapping[str, Any]) -> dict[int, list[int]]:
    parts = (tree.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes"))
    return {node: tree["categories"][at : at + size] for node, at, size in zip(*parts, strict=True)}


def _largest_code(trees: Sequence[Mapping[str, Any]], column: int) -> int:
    sets = (
        c for t in trees for node, c in _listed(t).items() if t["split_indices"][node] == column
    )
    largest = max((max(codes, default=0) for codes in sets), default=0)
    if largest >= MAX_LEVELS:
        raise InputError(
            f"Column {column + 1} has category codes over the limit of {MAX_LEVELS:,}."
        )
    return largest


def _flat(tree: Mapping[str, Any], features: Sequence[Feature]) -> FlatTree:
    left, right = tree["left_children"], tree["right_children"]
    # Pruning leaves deleted nodes in the arrays, so the live ones are numbered afresh.
    order = [0]
    for node in order:
        order += [left[node], right[node]] if left[node] >= 0 else []
        if len(order) > len(left):
            raise ValueError("a tree has a cycle")
    number = np.full(len(left) + 1, -1)
    number[order] = np.arange(len(order))
    conditions = np.array(tree["split_conditions"], np.float32)[order]
    # XGBoost 2 writes NaN as the condition of a split on categories.
    conditions[np.isnan(conditions) & (np.take(left, order) >= 0)] = 0
    column = tree["split_indices"]
    return assemble(
        features,
        feature=np.take(column, order),
        threshold=float32_below(conditions),
        left=number[left][order],
        right=number[right][order],
        missing_left=np.take(tree["default_left"], order),
        value=conditions,
        sides={
            int(number[node]): ~np.isin(np.arange(len(features[column[node]].levels) + 1), codes)
            for node, codes in _listed(tree).items()
            if number[node] >= 0 and left[node] >= 0
        },
    )
