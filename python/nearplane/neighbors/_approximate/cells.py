"""Rows grouped into cells, the cells' means, and the nearest means to a point."""

from typing import NamedTuple, Self

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Doubles, Floats, Indices
from nearplane._validation.features import rows_per_block
from nearplane.neighbors._index import Index, Metric
from nearplane.neighbors._scan import plain_table, scan_over
from nearplane.neighbors._scan_codes import scaled_rows


class Cells(NamedTuple):
    """Cell c holds the rows `order[offsets[c]:offsets[c + 1]]`. None is empty."""

    order: Indices
    offsets: Indices

    @classmethod
    def from_labels(cls, labels: Indices) -> Self:
        sizes = np.bincount(labels)
        # NumPy sorts 16-bit keys by radix.
        order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")
        return cls(order.astype(np.int64, copy=False), np.r_[0, np.cumsum(sizes[sizes > 0])])

    @property
    def sizes(self) -> Indices:
        return np.diff(self.offsets)

    def labels(self) -> Indices:
        """The cell of each row."""
        labels = np.empty_like(self.order)
        labels[self.order] = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return labels

    def shares(self, weights: Doubles | None) -> Doubles:
        """Each row's share in the mean of its cell. Weights must be positive."""
        labels = self.labels()
        return (1 if weights is None else weights) / np.bincount(labels, weights)[labels]


class Points(NamedTuple):
    """Dense rows under the Euclidean metric, or under the cosine one as if of unit length."""

    rows: Floats
    metric: Metric
    scales: Doubles | None
    threads: int

    @classmethod
    def of(cls, rows: Floats, metric: Metric, threads: int) -> Self:
        return cls(rows, metric, plain_table(rows, metric, threads).scales, threads)

    def take(self, chosen: Indices) -> Self:
        scales = None if self.scales is None else self.scales[chosen]
        return self._replace(rows=self.rows[chosen], scales=scales)

    def read(self, chosen: Indices | slice) -> Floats:
        return scaled_rows(self.rows, self.scales, chosen)

    def assign(self, means: Floats) -> Indices:
        """The nearest of `means` to each row."""
        index = scan_over(means, self.metric, self.threads)
        return nearest_in(index, self.rows, 1, self.threads)[1].ravel()

    def means(self, cells: Cells, weights: Doubles | None = None) -> Floats:
        """In the precision of the rows, though summed in float64."""
        factors = cells.shares(weights) * (1 if self.scales is None else self.scales)
        means = get_backend().scan.cell_sums(self.rows, *cells, factors, self.threads)
        # Rounding can carry a mean of the largest floats past them.
        largest = np.finfo(self.rows.dtype).max
        return means.clip(-largest, largest, out=means).astype(self.rows.dtype, copy=False)


def nearest_in(index: Index, queries: Floats, k: int, threads: int) -> tuple[Doubles, Indices]:
    distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    step = rows_per_block(queries, 0)
    for begin in range(0, len(queries), step):
        block = slice(begin, begin + step)
        index.nearest(queries[block], distances[block], indices[block], threads)
    return distances, indices
