"""Choose a model's importer, fit it to the user's columns, and check it against the model."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from liftproof.errors import InputError, listing
from liftproof.table import Feature, column_names, read_table
from liftproof.trees.importers import catboost, lightgbm, ours, scikit, xgboost
from liftproof.trees.importers.assembly import unsupported
from liftproof.trees.importers.files import read_file
from liftproof.trees.importers.model import TreeModel

PROBES = 256


def from_model(model: Any, data: Any = None) -> TreeModel:
    """Import a fitted tree model, or a file that holds one, and check it against its library.

    `data` is a table of rows like those of training. It names the columns of a model that has no
    names, and it adds real rows to the check.
    """
    imported = _read(model, data)
    if not np.isfinite(imported.magnitude):
        raise InputError(f"The {imported.source} model has a leaf that is not finite. Refit it.")
    if data is not None:
        imported = _with_levels(_with_names(imported, data), data)
    if imported._native is not None:
        _check(imported, _probes(imported))
        if data is not None:
            _check(imported, imported.encode(data)[:PROBES])
    return imported


def _read(model: Any, data: Any) -> TreeModel:
    if isinstance(model, TreeModel):
        return model
    if isinstance(model, str | os.PathLike):
        return read_file(model, data)
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "lightgbm" in libraries:
        return lightgbm.read(model, data)
    if "xgboost" in libraries:
        return xgboost.read(model, data)
    if "catboost" in libraries:
        return catboost.read(model)
    found = ours.read(model) if "liftproof" in libraries else None
    found = found or (scikit.read(model) if "sklearn" in libraries else None)
    if found is None:
        raise unsupported(
            f"A {type(model).__name__}",
            "Give a fitted decision tree, forest or gradient booster of scikit-learn, XGBoost, "
            "LightGBM, CatBoost or liftproof. Of a pipeline or wrapper, give the model inside.",
        )
    return found


def _with_names(model: TreeModel, data: Any) -> TreeModel:
    own = [feature.name for feature in model.features]
    given = column_names(data, own if model.named else ())
    if model.named:
        # LightGBM writes the spaces in a name as underscores.
        spelt = {name.replace(" ", "_"): name for name in given if model.source == "LightGBM"}
        names = [name if name in given else spelt.get(name, name) for name in own]
    elif set(own) <= set(given):
        names = own
    elif len(given) == len(own):
        names = list(given)
    else:
        raise InputError(
            f"The model has {len(own)} columns without names, and the rows have {len(given)}: "
            f"{listing(given)}. Give exactly the model's columns, in the order of training."
        )
    renamed = (replace(f, name=name) for f, name in zip(model.features, names, strict=True))
    return model.with_features(tuple(renamed))


def _with_levels(model: TreeModel, data: Any) -> TreeModel:
    """Add the category codes that occur in `data` but that the model never lists."""
    features = list(model.features)
    for j in model.unlabelled:
        name, levels = features[j].name, features[j].levels
        codes = read_table(data, [name], kinds={name: "number"})[name].values
        whole = np.unique(codes[(codes >= 0) & (codes == np.floor(codes))])
        added = (label for label in (str(int(code)) for code in whole) if label not in levels)
        features[j] = Feature(name, "text", (*levels, *added))
    return model.with_features(tuple(features))


def _probes(model: TreeModel) -> np.ndarray:
    """Rows whose values lie on and just past the thresholds, where cheapest plans lie too."""
    trees, rng = model.ensemble, np.random.default_rng(0)
    rows = np.zeros((PROBES, len(model.features)))
    for j, feature in enumerate(model.features):
        cuts = trees.threshold[(trees.feature == j) & (abs(trees.threshold) < 1e38)]
        if feature.kind == "text":
            rows[:, j] = rng.integers(len(feature.levels) + 1, size=PROBES)
        elif len(cuts):
            cuts = rng.choice(cuts, PROBES)
            rows[:, j] = np.where(rng.random(PROBES) < 0.5, cuts, np.nextafter(cuts, np.inf))
    if model.accepts_missing:
        rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


def _check(model: TreeModel, rows: np.ndarray) -> None:
    if not len(rows):
        return
    raw = model.raw(rows)
    gaps = {"raw score": abs(model.own_output(rows, False) - raw) - 10 * model.rounding}
    if model.link != "identity":
        slack = 10 * model.rounding * model.kappa + (1e-6 if model.single_precision else 1e-12)
        gaps["probability"] = abs(model.own_output(rows, True) - model.linked(raw)) - slack
    for what, gap in gaps.items():
        if not (gap <= 0).all():
            raise InputError(
                f"The trees read from this {model.source} do not reproduce its {what} (off by "
                f"{gap.max():.3g}), so no answer about it could be trusted. It uses an option that "
                "is not supported, or a subclass changes its predictions."
            )
