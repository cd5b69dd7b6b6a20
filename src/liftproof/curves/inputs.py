"""Checks on the arrays that curves are made from."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from liftproof.errors import InputError
from liftproof.scores import finite, per_row
from liftproof.table import group_codes, read_table


def vector(values: Any, name: str) -> np.ndarray:
    """One finite number per row, for at least one row."""
    array = finite(values, name)
    if array.ndim == 0 or not len(array):
        raise InputError(f"{name} has no rows. Give one value per row.")
    return per_row(array, name, len(array))


def named_matrix(values: Any, name: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """A finite (rows, columns) matrix, and its column names if it came as a frame or a dict."""
    names = None
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        table = read_table(values)
        names = table.names
        values = read_table(table, kinds=dict.fromkeys(names, "number")).matrix()
    matrix = finite(values, name)
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise InputError(f"{name} has shape {matrix.shape}. Give a row for each unit.")
    return np.ascontiguousarray(matrix.reshape(len(matrix), -1)), names


def positive_weights(weights: Any, rows: int) -> np.ndarray:
    if weights is None:
        return np.ones(rows)
    array = np.ascontiguousarray(per_row(weights, "weights", rows))
    if array.min() <= 0:
        row = int(array.argmin())
        raise InputError(f"weights is {array[row]:g} in row {row + 1:,}. Give weights above 0.")
    return array


def cluster_codes(clusters: Any, rows: int) -> np.ndarray | None:
    if clusters is None:
        return None
    codes = group_codes(clusters)
    if codes.shape != (rows,):
        raise InputError(f"clusters has {len(codes):,} rows, not {rows:,}. Give one id per row.")
    if codes.max() < 3:
        raise InputError(f"There are {codes.max() + 1} clusters. Errors need at least 4.")
    return codes


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}. Give a whole number from {least:,} to {most:,}.")
    return int(value)


def descending(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of falling keys, and where each run of equal keys ends. Runs are in no order."""
    order = np.argsort(-keys)
    ranked = keys[order]
    return order, np.flatnonzero(np.append(ranked[1:] != ranked[:-1], len(keys) > 0)) + 1


def in_row_order(order: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """`order` as a stable sort would give it, at less cost."""
    if len(ends) == len(order):
        return order
    run = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
    return np.sort(run * len(order) + order) % len(order)
