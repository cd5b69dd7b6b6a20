"""liftproof's own trees as imported models."""

from typing import Any

from liftproof.trees.ensemble import Ensemble
from liftproof.trees.flat import FlatTree
from liftproof.trees.importers.assembly import unsupported
from liftproof.trees.importers.model import TreeModel


def read(model: Any) -> TreeModel | None:
    name, trees = type(model).__name__, getattr(model, "tree_", model)
    if not isinstance(trees, FlatTree | Ensemble):
        return None
    classes = len(getattr(model, "classes_", ()))
    if trees.value.shape[1] != (2 if classes else 1):
        raise unsupported(f"A {name} with several outputs", "Fit one outcome or two classes.")
    if isinstance(trees, FlatTree):
        trees = Ensemble.of([trees.with_values(trees.value[:, -1])])
    # A tree that sends missing values down every branch predicts otherwise than its flat form.
    one_path = getattr(model, "missing", None) != "every"
    return TreeModel(
        trees, name, "probability" if classes else "identity", accepts_missing=one_path
    )
