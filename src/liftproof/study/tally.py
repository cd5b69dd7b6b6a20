"""Moments of rows that are in memory."""

from collections.abc import Callable, Sequence

import numpy as np

from liftproof.claims.moments import Layout, Moments, Sums
from liftproof.compiled import kernel
from liftproof.study.source import Partition, Rows, cell_counts
from liftproof.trees.flat import FlatTree


class RowTally:
    """Adds up `measure(name)` by cell and arm. Routes and terms are kept for later calls."""

    def __init__(self, rows: Rows, arms: int) -> None:
        self.rows, self.arms = rows, arms
        self._routes: dict[FlatTree, np.ndarray] = {}
        self._arm = rows.arm.astype(np.int32)
        if rows.cluster is not None:
            self._member = np.empty(rows.cluster.max(initial=-1) + 1, np.intp)
            self._member[rows.cluster] = np.arange(len(rows))

    def moments(
        self,
        partitions: Sequence[Partition],
        names: tuple[str, ...],
        measure: Callable[[str], np.ndarray],
        kept: np.ndarray | None = None,
    ) -> list[Moments]:
        """`kept` picks rows, and keeps or drops each cluster whole."""
        rows, cluster = self.rows, self.rows.cluster
        layout = Layout(names, simple=rows.weight is None and cluster is None)
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        quantities = [np.ones(len(rows)), weight, *(weight * measure(name) for name in names)]
        kept = np.ones(len(rows), bool) if kept is None else kept
        terms = _terms(layout, quantities, cluster)
        results = []
        for partition in partitions:
            cell, count = self._cells(partition)
            if cluster is None:
                results.append(Moments(self._sums(layout, cell, kept, terms, count)))
            elif (cell[self._member][cluster] == cell).all():
                sums = self._sums(layout, cell[self._member], kept[self._member], terms, count)
                results.append(Moments(sums))
            else:
                chosen = [quantity[kept] for quantity in quantities]
                results.append(self._spanning(layout, cluster[kept], cell[kept], chosen, count))
        return results

    def _cells(self, partition: Partition) -> tuple[np.ndarray, int]:
        cell, count = self._arm, self.arms
        for tree, size in reversed(list(zip(partition, cell_counts(partition), strict=True))):
            if tree not in self._routes:
                numbers = tree.value[:, 0].astype(np.min_scalar_type(size))
                self._routes[tree] = numbers[tree.apply(self.rows.X)]
            cell, count = cell + self._routes[tree] * np.int32(count), count * size
        return cell, count

    def _sums(
        self, layout: Layout, cell: np.ndarray, kept: np.ndarray, terms: np.ndarray, count: int
    ) -> Sums:
        sums = np.zeros((count, terms.shape[1]))
        add_by_cell(cell, kept, terms, sums)
        return Sums(sums.reshape(-1, self.arms, terms.shape[1]), layout)

    def _spanning(
        self, layout: Layout, cluster: np.ndarray, cell: np.ndarray, quantities: list, count: int
    ) -> Moments:
        """Where clusters span cells, each piece is a unit and products join a cluster's pieces."""
        pieces, piece = np.unique(cluster * count + cell, return_inverse=True)
        owner, cell = pieces // count, (pieces % count).astype(np.int32)
        totals = [np.bincount(piece, quantity, len(pieces)) for quantity in quantities]
        sums = self._sums(layout, cell, owner >= 0, _terms(layout, totals, None), count)
        width = len(totals) - 1
        products = np.zeros((count, width, count, width))
        _add_products(owner, cell, np.stack(totals[1:], axis=1), products)
        return Moments(
            sums, products.reshape((-1, self.arms, width, count // self.arms, self.arms, width))
        )


def _terms(layout: Layout, quantities: list[np.ndarray], cluster: np.ndarray | None) -> np.ndarray:
    if cluster is not None:
        quantities = [np.bincount(cluster, quantity) for quantity in quantities]
    return np.stack(layout.terms(quantities[0], quantities[1], quantities[2:]), axis=1)


@kernel
def add_by_cell(cell: np.ndarray, kept: np.ndarray, terms: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(cell)):
        if kept[row]:
            into, added = sums[cell[row]], terms[row]
            for j in range(len(added)):
                into[j] += added[j]


@kernel
def _add_products(
    owner: np.ndarray, cell: np.ndarray, totals: np.ndarray, products: np.ndarray
) -> None:
    start = 0
    for stop in range(1, len(owner) + 1):
        if stop == len(owner) or owner[stop] != owner[start]:
            for a in range(start, stop):
                for b in range(start, stop):
                    for i in range(totals.shape[1]):
                        for j in range(totals.shape[1]):
                            products[cell[a], i, cell[b], j] += totals[a, i] * totals[b, j]
            start = stop
