"""Tree models of other libraries as flat trees, routed bit for bit as their library routes."""

from liftproof.trees.importers.loading import from_model
from liftproof.trees.importers.model import TreeModel
from liftproof.trees.importers.scikit import flat_tree

__all__ = ["TreeModel", "flat_tree", "from_model"]
