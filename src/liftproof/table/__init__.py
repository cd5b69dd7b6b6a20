"""Files and frames in; typed, named columns out."""

from liftproof.table.columns import Column, Feature, Table

__all__ = ["Column", "Feature", "Table"]
